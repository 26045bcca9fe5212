// A message from a queue, a retry queue or a stream, as its pipeline sees it.
import { describe } from '../errors.ts';
import type { Message } from '../message.ts';
import { queueDeliveryId, streamDeliveryId } from '../sources/delivery-id.ts';
import { type Needs, needsOf, type Recipients, type SinkName } from '../sources/needs.ts';
import type { Delivery, Parking } from '../sources/source.ts';
import type { CopyPublisher } from './copy-publisher.ts';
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
}

export class RabbitDelivery implements Delivery {
  readonly message: Message;
  readonly replay: Recipients | undefined;
  readonly fault: Delivery['fault'];

  /** Told when it is no longer held, and whether the queue is rid of it. */
  onRelease: ((isAcked: boolean) => void) | undefined;

  readonly #original: Original;
  readonly #held: Held;
  readonly #parked: CopyPublisher;
  readonly #needs: Needs;
  #state: 'open' | 'parking' | 'released' = 'open';
  #parking: AbortController | undefined;

  constructor(held: Held, { queue, copies, sinks: all, parked }: DeliveryContext, stream?: StreamPlace) {
    const { raw, channel } = held;
    const now = channel.clock.now();
    const deliveryId = stream
      ? streamDeliveryId(queue, stream.offset)
      : queueDeliveryId(channel.id, raw.fields.deliveryTag);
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
    const { sinks, storedIn, wasParked } = this.#original;
    this.replay = wasParked || sinks || storedIn ? { sinks: sinks ?? [], storedIn } : undefined;
    this.#needs = needsOf(this.replay, all);
    this.#held = held;
    this.#parked = parked;
  }

  get revoked(): boolean {
    return this.#held.isRevoked || this.#held.window.ended.aborted;
  }

  get isBorrowed(): boolean {
    return this.#held.room.isLoan === true;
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

  ack(): void {
    if (this.#state === 'open') this.#release(true);
  }

  async park(parking: Parking): Promise<boolean> {
    if (this.#state !== 'open') return false;
    this.#state = 'parking';
    const stored = !this.revoked && (await this.#store(parking));
    this.#release(stored);
    return stored;
  }

  async #store(parking: Parking): Promise<boolean> {
    const { channel, window } = this.#held;
    const note = { ...parking, parkedAt: new Date(channel.clock.now()).toISOString() };
    const copy = (frameMax: number) => writeCopy(this.#original, this.message, frameMax, note);
    this.#parking = new AbortController();
    const giveUp = () => this.#parking?.abort();
    window.ended.addEventListener('abort', giveUp);
    const stored = await this.#parked.publishUntilConfirmed(copy, this.#parking.signal);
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
