// A prefetch window that never lets a message pass another, for a queue with a single active consumer.
//
// A requeued message comes again behind those that followed it, and a cancelled consumer's come behind a standby's first.
// Only closing the channel returns them all in order. So to stop, to change the prefetch, or when a message finds no room,
// this one leaves that message and all later ones unacked, lets those before it settle, and then closes the channel.
//
// A quorum queue puts what is returned behind whatever was returned before. So its order survives a close only if each
// consumer takes all that the last one left, and there the window is never narrowed: what finds no room is sent again.
import type { ConsumeMessage } from 'amqplib';
import type { Release } from '../pipeline/semaphore.ts';
import type { ConsumerChannel } from './consumer-channel.ts';
import { tableBytes } from './encoded-size.ts';
import { type PrefetchPlan, type PrefetchWindow, SINGLE_ACTIVE_PREFETCH } from './prefetch-controller.ts';

/** A narrowed window is opened again after this many messages in a row that would fit one twice as wide. */
const SMALL_RUN = 50;
const NO_RUN = { length: 0, fitting: Infinity };

export class OrderedWindow implements PrefetchWindow {
  readonly channel: ConsumerChannel;
  /** The prefetch for the next channel, if this one is closing by choice. */
  next: number | undefined;
  tookAny = false;
  readonly #plan: PrefetchPlan;
  readonly #full: number;
  readonly #mayNarrow: boolean;
  readonly #prefetch: number;
  readonly #held = new Map<number, Release>();
  #taking = true;
  #run = NO_RUN;

  constructor(
    channel: ConsumerChannel,
    plan: PrefetchPlan,
    { mayNarrow, prefetch }: { mayNarrow: boolean; prefetch: number | undefined },
  ) {
    this.#mayNarrow = mayNarrow;
    this.channel = channel;
    this.#plan = plan;
    this.#full = Math.min(plan.maxPrefetch, SINGLE_ACTIVE_PREFETCH);
    this.#prefetch = (mayNarrow && prefetch) || this.#full;
  }

  async start(): Promise<void> {
    await this.channel.consume(this.#prefetch, (message) => this.#arrive(message));
  }

  async cancel(): Promise<void> {
    this.#taking = false;
  }

  settled(tag: number): void {
    this.release(tag);
  }

  release(tag: number): void {
    this.#held.get(tag)?.();
    this.#held.delete(tag);
    this.#closeIfDone();
  }

  /** What waits behind a stuck window has to wait. */
  widen(): void {}

  #arrive(message: ConsumeMessage): void {
    if (!this.#taking || this.channel.ended.aborted) return;
    const { memory, receive } = this.#plan;
    const bytes = message.content.length + tableBytes(message.properties.headers ?? {});
    const fitting = Math.max(1, Math.floor(memory.share / 2 / Math.max(1, bytes)));
    const release = memory.tryTake(bytes);
    if (!release) {
      this.#reopen(this.#mayNarrow ? Math.min(fitting, Math.ceil(this.#prefetch / 2)) : this.#full);
      return;
    }
    this.tookAny = true;
    this.#held.set(message.fields.deliveryTag, release);
    this.channel.acks.open(message.fields.deliveryTag, bytes);
    const wider = Math.min(this.#run.fitting, fitting, this.#full);
    const isWorthwhile = wider >= Math.min(this.#full, 2 * this.#prefetch) && wider > this.#prefetch;
    this.#run = isWorthwhile ? { length: this.#run.length + 1, fitting: wider } : NO_RUN;
    if (this.#run.length >= SMALL_RUN) this.#reopen(wider);
    receive(message, this);
  }

  #reopen(prefetch: number): void {
    this.#taking = false;
    this.next = prefetch;
    this.#closeIfDone();
  }

  #closeIfDone(): void {
    if (this.next !== undefined && this.#held.size === 0) void this.channel.close();
  }
}
