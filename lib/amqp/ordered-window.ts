// A prefetch window that never lets a message pass another, for a stream or a queue with a single active consumer.
//
// A requeued message comes again behind those that followed it, and a cancelled consumer's come behind a standby's first.
// Only closing the channel returns them all in order. So to change the prefetch, or when a message finds no room, this one
// ignores that message and all later ones, closes the channel, waits for room, and opens another:
//
//   a stream         forgets nothing, so its channel closes at once, and the next starts at an offset
//   a classic queue  would deliver the held messages again, so its channel stays open until they are settled
//   a quorum queue   does the same, and puts what is returned behind whatever was returned before. Its order survives
//                    only if each consumer takes all that the last one left, so its window never changes
import { setMaxListeners } from 'node:events';
import type { ConsumeMessage } from 'amqplib';
import { fitting, PrefetchSizer } from '../sources/prefetch-sizer.ts';
import { unlessAborted } from '../waiting.ts';
import type { SharedConnection } from './connection.ts';
import { ConsumerChannel, type ConsumingChannel } from './consumer-channel.ts';
import { BrokerError } from './errors.ts';
import { bytesToReserve, Reservations } from './reservation.ts';
import { costOf, type Held, type PrefetchWindow, SINGLE_ACTIVE_PREFETCH, type WindowPlan } from './window.ts';

const GAVE_BACK =
  'A message that could be neither written nor parked held memory that another pipeline needs. It was given back with ' +
  'the messages around it, and they will be read again in order.';

export interface OrderedPlan extends WindowPlan {
  connection: SharedConnection;
  queue: string;
  type: 'stream' | 'classic' | 'quorum';
  /** Ends the window, and is aborted with the cause if the window fails. */
  over: AbortController;
  /** How many windows share the memory. */
  among?(): number;
  /** A stream's. It may be called just before a message is received, so it must not yet choose its offset. */
  openChannel?(): ConsumingChannel;
  overflowed?(): void;
}

export class OrderedWindow implements PrefetchWindow {
  channel: ConsumerChannel | undefined;
  readonly ended: AbortSignal;
  readonly #plan: OrderedPlan;
  readonly #sizer: PrefetchSizer;
  readonly #held = { count: 0, bytes: 0 };
  /** The channel whose messages are wanted. */
  #taking: ConsumerChannel | undefined;
  readonly #cancelled = new AbortController();
  readonly #unwanted: AbortSignal;
  #onEmpty: (() => void) | undefined;

  constructor(plan: OrderedPlan) {
    const { type, maxPrefetch, memory, among, over } = plan;
    this.#plan = plan;
    this.ended = over.signal;
    this.#unwanted = AbortSignal.any([this.ended, this.#cancelled.signal]);
    const count = type === 'stream' ? maxPrefetch : Math.min(maxPrefetch, SINGLE_ACTIVE_PREFETCH);
    const limits = {
      count,
      get bytes() {
        return memory.share / Math.max(1, among?.() ?? 1);
      },
    };
    this.#sizer = new PrefetchSizer(limits, type === 'stream');
    // Reopening hands a queue to a standby, so a queue's window does not start small.
    if (type !== 'stream') this.#sizer.size = type === 'quorum' ? count : fitting(limits);
    // Every message that waits to be parked listens.
    setMaxListeners(0, this.ended);
    this.ended.addEventListener('abort', () => this.channel?.end());
  }

  start(): Promise<void> {
    return this.#open(0);
  }

  async cancel(): Promise<void> {
    this.#cancelled.abort();
    this.#taking = undefined;
    if (this.#plan.type === 'stream') this.channel?.end();
  }

  /** In a queue, what waits behind a stuck window has to wait. */
  widen(): void {
    const { type, maxPrefetch } = this.#plan;
    if (type !== 'stream' || !this.#isFull || this.#held.count >= maxPrefetch) return;
    if (!this.#sizer.widen(this.#held)) this.#sizer.size = 1;
    void this.#reopen();
  }

  ack(held: Held, heldMs?: number): void {
    held.channel.acks.finish(held.raw.fields.deliveryTag);
    if (heldMs !== undefined) this.#sizer.settled(heldMs);
    this.release(held);
  }

  release({ room, bytes }: Held): void {
    room();
    this.#held.bytes -= bytes;
    if (--this.#held.count === 0) this.#onEmpty?.();
  }

  revoke(): boolean {
    this.channel?.acks.flush();
    this.#plan.over.abort(new BrokerError('channel_closed', GAVE_BACK));
    return true;
  }

  /** A handover waits for the held messages too, and so does a queue's next channel. */
  get awaitsAcks(): boolean {
    return !this.#taking || this.#isFull;
  }

  get #isFull(): boolean {
    return this.#held.count > 0 && (this.#taking?.acks.unacked ?? 0) >= this.#sizer.size;
  }

  /** `bytes` is the size of a message that found no room, and is the next to come. */
  async #reopen(bytes = 0): Promise<void> {
    const { channel } = this;
    this.#taking = undefined;
    if (this.#plan.type !== 'stream') {
      // Room is reserved only afterwards, since a failing sink could make this last, and a reservation cannot be revoked.
      if (this.#held.count > 0) await new Promise<void>((resolve) => (this.#onEmpty = resolve));
      this.channel = undefined;
      await channel?.close();
    }
    this.channel = undefined;
    channel?.end();
    await this.#open(bytes && bytesToReserve(bytes, this.#plan.memory));
  }

  async #open(bytes: number): Promise<void> {
    const { connection, queue, memory, over, openChannel } = this.#plan;
    let release = bytes > 0 ? await memory.take(bytes, this.#unwanted).catch(() => undefined) : undefined;
    let channel: ConsumerChannel | undefined;
    try {
      if (this.#unwanted.aborted) return;
      const opened = new ConsumerChannel(openChannel?.() ?? (await connection.channel()), queue, connection.clock);
      if (this.#unwanted.aborted) return opened.end();
      this.channel = this.#taking = channel = opened;
      const reservations = new Reservations(opened, memory);
      if (release) reservations.add({ bytes, release });
      release = undefined;
      opened.ended.addEventListener('abort', () => {
        // A stream's held messages outlive their channel, so cancelling takes nothing back.
        if (this.channel !== opened || (this.#cancelled.signal.aborted && this.#plan.type === 'stream')) return;
        over.abort(new BrokerError('channel_closed', opened.cause ?? 'Lost the connection to RabbitMQ.'));
      });
      const arrive = (raw: ConsumeMessage) => this.#arrive(raw, opened, reservations);
      await unlessAborted(opened.ended, opened.consume(this.#sizer.size, arrive));
    } catch (error) {
      if (!this.#cancelled.signal.aborted && this.channel === channel) over.abort(error);
    } finally {
      release?.();
    }
  }

  #arrive(raw: ConsumeMessage, channel: ConsumerChannel, reservations: Reservations): void {
    if (this.#taking !== channel || channel.ended.aborted) return;
    const { type, memory, receive, overflowed } = this.#plan;
    const bytes = costOf(raw, this.#plan.copies);
    const room = reservations.claim(bytes)?.release ?? memory.tryTake(bytes);
    if (!room) {
      if (type !== 'quorum') this.#sizer.overflowed(bytes);
      overflowed?.();
      void this.#reopen(bytes);
      return;
    }
    this.#held.count++;
    this.#held.bytes += bytes;
    channel.acks.open(raw.fields.deliveryTag, bytes);
    if (type !== 'quorum' && this.#isFull && this.#resize()) void this.#reopen();
    receive({ raw, channel, window: this, bytes, room, isRevoked: false });
  }

  #resize(): boolean {
    const [sizer, held] = [this.#sizer, this.#held];
    if (this.#plan.type === 'stream') return sizer.review(held);
    // A queue's next window opens with nothing held, and is worth a handover only if it is wider.
    const before = sizer.size;
    sizer.review({ count: 1, bytes: held.bytes / held.count });
    sizer.size = Math.max(before, sizer.size);
    return sizer.size > before;
  }
}
