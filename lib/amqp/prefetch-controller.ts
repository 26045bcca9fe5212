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
// A wait for a loan depends on other pipelines, so a new window of one is opened beside it for the messages behind.
import type { ConsumeMessage } from 'amqplib';
import { fitting, PrefetchSizer } from '../sources/prefetch-sizer.ts';
import { BodyBudget, type Dropped } from './body-budget.ts';
import type { ConsumerChannel } from './consumer-channel.ts';
import { brokerSays } from './errors.ts';
import { costOf, type Held, type PrefetchWindow, SINGLE_ACTIVE_PREFETCH, type WindowPlan } from './window.ts';

/** How long to keep a consumer after a second one got nothing. The broker may only have been slow. */
const KEEP_MS = 30_000;
/** How long a message that waits for a loan may keep out those behind it. */
const PASS_MS = 250;
/** Each message that waits spends a delivery and is kept from other workers, so a queue of large ones is not emptied. */
const MOST_WAITING = 64;

/** How a queue shares its messages among consumers. */
export type Sharing = 'competing' | 'single-active' | 'unknown';

export interface PrefetchPlan extends WindowPlan {
  /** Whether a message has deliveries to spare. One that has none is kept, whatever memory that takes. */
  mayRequeue(message: ConsumeMessage): boolean;
}

export class PrefetchController implements PrefetchWindow {
  readonly channel: ConsumerChannel;
  readonly ended: AbortSignal;
  readonly #plan: PrefetchPlan;
  readonly #sharing: Sharing;
  readonly #sizer: PrefetchSizer;
  readonly #bodies: BodyBudget;
  /** Dropped messages, to be requeued when the consumer has been replaced. */
  readonly #overflow: Dropped[] = [];
  /** The prefetch of the newest consumer. */
  #prefetch = 0;
  /** Until when, by the monotonic clock, the consumer is not to be replaced. */
  #keepUntil = 0;
  #changing = false;
  #settledSinceWiden = false;

  constructor(channel: ConsumerChannel, plan: PrefetchPlan, sharing: Sharing = 'competing') {
    this.channel = channel;
    this.ended = channel.ended;
    this.#plan = plan;
    this.#sharing = sharing;
    this.#sizer = new PrefetchSizer({ count: plan.maxPrefetch, bytes: plan.memory.share });
    this.#bodies = new BodyBudget(channel, plan.memory);
    if (sharing !== 'single-active') return;
    this.#sizer.size = fitting({ count: Math.min(plan.maxPrefetch, SINGLE_ACTIVE_PREFETCH), bytes: plan.memory.share });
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

  ack(held: Held, heldMs?: number): void {
    this.channel.acks.finish(held.raw.fields.deliveryTag);
    if (heldMs !== undefined) {
      this.#sizer.settled(heldMs);
      this.#settledSinceWiden = true;
    }
    this.#bodies.release(held, true);
  }

  release(held: Held): void {
    this.#bodies.release(held, false);
    if (held.isRevoked && !this.ended.aborted)
      this.#waitForRoom({ tag: held.raw.fields.deliveryTag, bytes: held.bytes });
  }

  revoke(held: Held): boolean {
    this.#bodies.keepNothing();
    held.isRevoked = this.#plan.mayRequeue(held.raw);
    return held.isRevoked;
  }

  /** Opens a new window beside one that is stuck. One through which messages still pass grows by itself. */
  widen(): void {
    const { acks } = this.channel;
    const moving = this.#settledSinceWiden;
    this.#settledSinceWiden = false;
    if (moving || !this.#mayOpenAnother) return;
    // With no room for another of the usual size, the next one may still be small, or be able to borrow.
    if (!this.#sizer.widen({ count: acks.unacked, bytes: acks.bytes })) this.#sizer.size = 1;
    void this.#change({ evenIfSameSize: true });
  }

  get awaitsAcks(): boolean {
    return this.#full;
  }

  get #kept(): boolean {
    return this.#keepUntil > 0 && this.channel.clock.monotonic() < this.#keepUntil;
  }

  get #full(): boolean {
    return !this.#changing && this.channel.acks.ofNewestConsumer >= this.#prefetch;
  }

  get #mayOpenAnother(): boolean {
    const { forShare, forLoan } = this.#bodies.waiting;
    const hasRoom = forShare.size === 0 && forLoan.size < MOST_WAITING;
    return hasRoom && this.#full && !this.#kept && this.channel.acks.unacked < this.#plan.maxPrefetch;
  }

  #arrive(raw: ConsumeMessage, prefetch: number): void {
    if (this.ended.aborted) return;
    const { channel } = this;
    const { acks } = channel;
    const { deliveryTag: tag, redelivered } = raw.fields;
    const bytes = costOf(raw, this.#plan.copies);
    let room = this.#bodies.admit(bytes, redelivered, prefetch === 1);
    if (!room && this.#plan.mayRequeue(raw)) {
      this.#drop({ tag, bytes }, prefetch === 1);
      return;
    }
    room ??= this.#bodies.overdraw(bytes);
    // A loan takes nothing from the share, by which the window is sized.
    acks.open(tag, room.isLoan ? 0 : bytes);
    if (this.#full && !this.#kept && this.#sizer.review({ count: acks.unacked, bytes: acks.bytes }))
      void this.#change();
    this.#plan.receive({ raw, channel, window: this, bytes, room, isRevoked: false });
  }

  #drop(dropped: Dropped, isAlone: boolean): void {
    this.channel.acks.open(dropped.tag, 0);
    if (isAlone || this.#kept) this.#waitForRoom(dropped);
    else {
      this.#overflow.push(dropped);
      this.#sizer.overflowed(dropped.bytes);
      void this.#change();
    }
  }

  #waitForRoom(dropped: Dropped): void {
    void this.#bodies.requeueWithRoom(dropped);
    if (this.#sharing !== 'single-active') void this.#letOthersPass(dropped.tag);
  }

  async #letOthersPass(tag: number): Promise<void> {
    const { forLoan } = this.#bodies.waiting;
    while (forLoan.has(tag) && this.#prefetch === 1 && !this.ended.aborted) {
      await this.channel.clock.pause(PASS_MS, this.ended);
      if (!forLoan.has(tag) || this.#prefetch > 1 || !this.#mayOpenAnother) continue;
      await this.#change({ evenIfSameSize: true });
      if (!this.#kept) return;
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
      for (const dropped of this.#overflow.splice(0)) {
        if (this.#kept) this.#waitForRoom(dropped);
        else this.#bodies.requeue(dropped);
      }
    } catch (error) {
      channel.end(`The prefetch could not be changed (${brokerSays(error)}).`);
    }
    this.#changing = false;
    channel.acks.resume();
  }
}
