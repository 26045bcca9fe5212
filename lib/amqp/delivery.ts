import type { ConsumeMessage } from 'amqplib';
import { describe } from '../errors.ts';
import type { Message } from '../message.ts';
import { queueDeliveryId } from '../sources/delivery-id.ts';
import { type Needs, needsOf, type Recipients, type SinkName } from '../sources/needs.ts';
import type { Delivery, Parking } from '../sources/source.ts';
import type { CopyPublisher } from './copy-publisher.ts';
import type { PrefetchWindow } from './prefetch-controller.ts';
import { readCopy, writeCopy } from './stored-format.ts';
import type { Subscription } from './subscription.ts';
import { type Original, toMessage } from './to-message.ts';

/** What all the deliveries from one queue have in common. */
export interface DeliveryContext {
  /** The source queue, also for what comes from its retry queue. */
  readonly queue: string;
  /** Whether the messages are in the stored format. */
  readonly copies: boolean;
  readonly sinks: readonly SinkName[];
  readonly subscription: Subscription;
  readonly parked: CopyPublisher;
}

export class RabbitDelivery implements Delivery {
  readonly message: Message;
  readonly replay: Recipients | undefined;
  readonly needs: Needs;
  readonly fault: Delivery['fault'];

  /** Told when it is no longer held, and whether the queue is rid of it. */
  onRelease: ((settled: boolean) => void) | undefined;

  readonly #original: Original;
  readonly #tag: number;
  readonly #from: PrefetchWindow;
  readonly #context: DeliveryContext;
  #settled = false;

  constructor(raw: ConsumeMessage, from: PrefetchWindow, context: DeliveryContext) {
    const now = from.channel.clock.now();
    const deliveryId = queueDeliveryId(from.channel.id, raw.fields.deliveryTag);
    this.#original = raw;
    try {
      if (context.copies) this.#original = readCopy(raw);
      this.message = toMessage(this.#original, context.queue, now, deliveryId);
    } catch (error) {
      // The parked copy is made from the original, and so still has the properties and headers.
      const { content, fields, id } = this.#original;
      this.message = toMessage({ content, fields, id, properties: {} }, context.queue, now, deliveryId);
      this.fault = { reason: 'unreadable', detail: `Its properties or headers cannot be read (${describe(error)}).` };
    }
    const { sinks, storedIn, wasParked } = this.#original;
    this.replay = wasParked || sinks || storedIn ? { sinks: sinks ?? [], storedIn } : undefined;
    this.needs = needsOf(this.replay, context.sinks);
    this.#tag = raw.fields.deliveryTag;
    this.#from = from;
    this.#context = context;
  }

  get revoked(): boolean {
    return this.#from.channel.ended.aborted;
  }

  ack(): void {
    if (this.#settled) return;
    this.#settled = true;
    this.#from.channel.acks.finish(this.#tag);
    this.#release();
  }

  async park(parking: Parking): Promise<boolean> {
    if (this.#settled) return false;
    this.#settled = true;
    const { channel } = this.#from;
    const note = { ...parking, parkedAt: new Date(channel.clock.now()).toISOString() };
    const copy = (frameMax: number) => writeCopy(this.#original, this.message, frameMax, note);
    const stored = await this.#context.parked.publishUntilConfirmed(copy, channel.ended);
    if (stored) channel.acks.finish(this.#tag);
    this.#release();
    return stored;
  }

  #release(): void {
    this.#from.settled(this.#tag, this.#from.channel.clock.now() - this.message.receivedAt);
    this.onRelease?.(!this.revoked);
    this.#context.subscription.release();
  }
}
