// Keeps one channel's prefetch window at the right size. RabbitMQ cannot limit prefetch by bytes, and cannot change a
// consumer's prefetch, so each change of size is a new consumer.
//
// A quorum queue takes back what is on its way to a cancelled consumer, and counts that as a delivery. So a change is
// made at a moment when the window is full, and acks wait until it is done: nothing can then be on its way.
//
// An overflow cannot wait for such a moment. Bodies past the budget are dropped as they arrive, and once the wide
// consumer is gone they are requeued, to come again through a window of one.
//
// That window cannot be narrowed further. Nor can any on a single-active-consumer queue, where cancelling a consumer
// hands the queue to a standby. There a dropped message stays unacked, and so fills the window, until it has room.
import type { ConsumeMessage } from 'amqplib';
import type { Account } from '../pipeline/budget.ts';
import { PrefetchSizer } from '../sources/prefetch-sizer.ts';
import { type Arrival, BodyBudget } from './body-budget.ts';
import type { ConsumerChannel } from './consumer-channel.ts';
import { tableBytes } from './encoded-size.ts';
import { brokerSays } from './errors.ts';

/** A prefetch that cannot change: enough for some 15,000 messages a second when the sinks take 50 ms. */
export const SINGLE_ACTIVE_PREFETCH = 1000;
/** How long to keep a consumer after a second one got nothing. The broker may only have been slow. */
const KEEP_MS = 30_000;

/** How a queue shares its messages among consumers. */
export type Sharing = 'competing' | 'single-active' | 'unknown';

export interface PrefetchPlan {
  maxPrefetch: number;
  memory: Account;
  /** Whether a message has deliveries to spare. One that has none is kept, whatever memory that takes. */
  mayRequeue(message: ConsumeMessage): boolean;
  /** Each message must be passed to `settled` or `release` in the end, even if the channel has closed. */
  receive(message: ConsumeMessage, from: PrefetchWindow): void;
}

export type PrefetchWindow = Pick<PrefetchController, 'channel' | 'start' | 'cancel' | 'settled' | 'release' | 'widen'>;

export class PrefetchController {
  readonly channel: ConsumerChannel;
  readonly #plan: PrefetchPlan;
  readonly #sharing: Sharing;
  readonly #sizer: PrefetchSizer;
  readonly #bodies: BodyBudget;
  /** Dropped messages, to be requeued when the consumer has been replaced. */
  readonly #overflow: Arrival[] = [];
  /** The prefetch of the newest consumer. */
  #prefetch = 0;
  /** Until when, by the monotonic clock, the consumer is not to be replaced. */
  #keepUntil = 0;
  #changing = false;
  #settledSinceWiden = false;

  constructor(channel: ConsumerChannel, plan: PrefetchPlan, sharing: Sharing = 'competing') {
    this.channel = channel;
    this.#plan = plan;
    this.#sharing = sharing;
    this.#sizer = new PrefetchSizer({ count: plan.maxPrefetch, bytes: plan.memory.share });
    this.#bodies = new BodyBudget(channel, plan.memory);
    if (sharing !== 'single-active') return;
    this.#sizer.size = Math.min(plan.maxPrefetch, SINGLE_ACTIVE_PREFETCH);
    this.#keepUntil = Number.POSITIVE_INFINITY;
  }

  /** Starts a consumer, in place of the last one if there was one. */
  async start(): Promise<void> {
    const [before, prefetch] = [this.#prefetch, this.#sizer.size];
    this.#prefetch = prefetch;
    const arrive = (message: ConsumeMessage) => this.#arrive(message, prefetch);
    if (await this.channel.consume(prefetch, arrive, { mayBeStandby: this.#sharing === 'unknown' })) return;
    this.#prefetch = this.#sizer.size = before;
    this.#keepUntil = this.channel.clock.monotonic() + KEEP_MS;
  }

  cancel(): Promise<void> {
    return this.channel.cancel();
  }

  /** A message has been written or parked, this long after it was taken. */
  settled(tag: number, ms: number): void {
    this.#sizer.settled(ms);
    this.#settledSinceWiden = true;
    this.release(tag);
  }

  /** A message's body is no longer held. */
  release(tag: number): void {
    this.#bodies.release(tag);
  }

  /** Opens a new window beside one that is stuck. One through which messages still pass grows by itself. */
  widen(): void {
    const { acks } = this.channel;
    const moving = this.#settledSinceWiden;
    this.#settledSinceWiden = false;
    if (moving || this.#kept || !this.#full || this.#bodies.exhausted || acks.unacked >= this.#plan.maxPrefetch) return;
    // With no room for another of the usual size, the next one may still be small, or be able to borrow.
    if (!this.#sizer.widen({ count: acks.unacked, bytes: acks.bytes })) this.#sizer.size = 1;
    void this.#change({ evenIfSameSize: true });
  }

  get #kept(): boolean {
    return this.#keepUntil > 0 && this.channel.clock.monotonic() < this.#keepUntil;
  }

  get #full(): boolean {
    return !this.#changing && this.channel.acks.ofNewestConsumer >= this.#prefetch;
  }

  #arrive(message: ConsumeMessage, prefetch: number): void {
    if (this.channel.ended.aborted) return;
    const { acks } = this.channel;
    const { deliveryTag: tag, redelivered } = message.fields;
    const { headers } = message.properties;
    const bytes = message.content.length + (headers ? tableBytes(headers) : 0);
    const arrival = { tag, bytes, redelivered, alone: prefetch === 1 };
    if (!this.#bodies.admit(arrival)) {
      if (this.#plan.mayRequeue(message)) {
        this.#drop(arrival);
        return;
      }
      acks.open(tag, bytes);
    }
    if (this.#full && !this.#kept && this.#sizer.review({ count: acks.unacked, bytes: acks.bytes }))
      void this.#change();
    this.#plan.receive(message, this);
  }

  #drop(arrival: Arrival): void {
    this.channel.acks.open(arrival.tag, 0);
    if (arrival.alone || this.#kept) this.#bodies.requeueWithRoom(arrival);
    else {
      this.#overflow.push(arrival);
      this.#sizer.overflowed(arrival.bytes);
      void this.#change();
    }
  }

  async #change({ evenIfSameSize = false } = {}): Promise<void> {
    if (this.#changing) return;
    this.#changing = true;
    const { channel } = this;
    channel.acks.pause();
    try {
      if (evenIfSameSize && channel.taking) await this.start();
      while (this.#sizer.size !== this.#prefetch && channel.taking) await this.start();
      for (const arrival of this.#overflow.splice(0)) {
        if (this.#kept) this.#bodies.requeueWithRoom(arrival);
        else this.#bodies.requeue(arrival);
      }
    } catch (error) {
      channel.end(`The prefetch could not be changed (${brokerSays(error)}).`);
    }
    this.#changing = false;
    channel.acks.resume();
  }
}
