// A message from a queue, a retry queue or a stream, as its pipeline sees it.
import { compact } from '../compact.ts';
import { describe } from '../errors.ts';
import type { Message } from '../message.ts';
import { queueDeliveryId, streamDeliveryId } from '../sources/delivery-id.ts';
import { destinationsOf, type Needs, needsOf, type Recipients, renamed, type SinkName } from '../sources/needs.ts';
import type { Delivery, ExactProperties, Parking } from '../sources/source.ts';
import type { CopyPublisher, CreateCopy } from './copy-publisher.ts';
import { exactProperties } from './exact-properties.ts';
import { copyParked, readParked } from './parked/copies.ts';
import { readCopy, writeCopy } from './stored-format.ts';
import { type Original, type StreamPlace, toMessage } from './to-message.ts';
import type { Held } from './window.ts';

/** What all the deliveries from one queue have in common. */
export interface DeliveryContext {
  /** The source queue, also for what comes from its retry queue. */
  readonly queue: string;
  /** Whether the messages are in the stored format. */
  readonly copies: boolean;
  readonly sinks: readonly SinkName[];
  readonly parked: CopyPublisher;
  /** Only for a stream. It goes into the copies of the messages that are read from it. */
  readonly incarnation?: number;
}

export class RabbitDelivery implements Delivery {
  readonly message: Message;
  readonly replay: Recipients | undefined;
  readonly fault: Delivery['fault'];

  /** Told when it is no longer held, and whether the queue is rid of it. */
  onRelease: ((isAcked: boolean) => void) | undefined;

  readonly #original: Original;
  readonly #held: Held;
  readonly #context: DeliveryContext;
  readonly #needs: Needs;
  #state: 'open' | 'parking' | 'released' = 'open';
  #parking: AbortController | undefined;

  constructor(held: Held, context: DeliveryContext, stream?: StreamPlace) {
    const { queue, copies, sinks: all } = context;
    const { raw, channel } = held;
    const now = channel.clock.now();
    const deliveryId = stream
      ? streamDeliveryId(queue, stream.offset)
      : queueDeliveryId(channel.id, raw.fields.deliveryTag);
    // At once, since a stored copy may wait for long outside its pipeline, on its way to a partition's owner.
    if (copies) raw.content = compact(raw.content);
    this.#original = raw;
    if (stream) this.#original.stream = stream;
    try {
      if (copies) this.#original = readCopy(raw);
      this.message = toMessage(this.#original, queue, now, deliveryId);
    } catch (error) {
      // The parked copy is made from the original, and so still has the properties and headers.
      const { content, fields, id, stream } = this.#original;
      this.message = toMessage({ content, fields, id, stream, properties: {} }, queue, now, deliveryId);
      this.fault = { reason: 'unreadable', detail: `Its properties or headers cannot be read (${describe(error)}).` };
    }
    const { sinks, storedIn, destinations, wasParked } = this.#original;
    const replay = wasParked || sinks || storedIn ? { sinks: sinks ?? [], storedIn } : undefined;
    this.replay = replay && this.#original.stream ? renamed(replay, destinations, all) : replay;
    this.#needs = needsOf(this.replay, all);
    this.#held = held;
    this.#context = context;
  }

  /** Of the stream, when the message was read from it. */
  get incarnation(): number {
    return this.#original.incarnation ?? this.#context.incarnation ?? 0;
  }

  get revoked(): boolean {
    return this.#held.isRevoked || this.#held.window.ended.aborted;
  }

  get isBorrowed(): boolean {
    return this.#held.room.isLoan === true;
  }

  get fillsWindow(): boolean {
    return this.revoked || this.#held.window.awaitsAcks;
  }

  properties(): ExactProperties {
    return exactProperties(this.#original.properties);
  }

  needs(sink: string): boolean {
    return this.#needs(sink);
  }

  revoke(): boolean {
    if (this.#state === 'released' || this.revoked) return true;
    if (!this.#held.window.revoke(this.#held)) return false;
    this.#parking?.abort();
    return true;
  }

  compact(): void {
    if (!this.#context.copies) this.message.body = this.#original.content = compact(this.message.body);
  }

  ack(): void {
    if (this.#state === 'open') this.#release(true);
  }

  park(parking: Parking): Promise<boolean> {
    const { sinks, parked } = this.#context;
    const note = {
      ...parking,
      parkedAt: new Date(this.#held.channel.clock.now()).toISOString(),
      ...(this.#original.stream && { destinations: destinationsOf(sinks), incarnation: this.incarnation }),
    };
    return this.#move(parked, (frameMax) => writeCopy(this.#original, this.message, frameMax, note));
  }

  /** In place of `ack` or `park`, for a stored copy that no sink has been given: moves it as it is. */
  passOn(to: CopyPublisher): Promise<boolean> {
    const { raw } = this.#held;
    return this.#move(to, (frameMax) => copyParked(raw, readParked(raw, this.#context.queue), frameMax));
  }

  async #move(to: CopyPublisher, copy: CreateCopy): Promise<boolean> {
    if (this.#state !== 'open') return false;
    this.#state = 'parking';
    const stored = !this.revoked && (await this.#store(to, copy));
    this.#release(stored);
    return stored;
  }

  async #store(to: CopyPublisher, copy: CreateCopy): Promise<boolean> {
    const { window } = this.#held;
    this.#parking = new AbortController();
    const giveUp = () => this.#parking?.abort();
    window.ended.addEventListener('abort', giveUp);
    const stored = await to.publishUntilConfirmed(copy, this.#parking.signal);
    window.ended.removeEventListener('abort', giveUp);
    return stored;
  }

  #release(isDone: boolean): void {
    const held = this.#held;
    this.#state = 'released';
    if (isDone) held.window.ack(held, held.channel.clock.now() - this.message.receivedAt);
    else held.window.release(held);
    this.onRelease?.(isDone && !held.window.ended.aborted);
  }
}
