// RabbitMQ 4.2's three types of queue.
import type { Envelope, Process, Run } from '../run.ts';

export type Arguments = Record<string, unknown>;

const DEFAULT_DELIVERY_LIMIT = 20;

export interface Entry {
  readonly envelope: Envelope;
  /** Its place in the order of publishing. In a stream, its offset. */
  readonly index: number;
  /** How often it has been returned to the queue. */
  returns: number;
}

export interface Consumer {
  readonly queue: Queue;
  /** Zero is no limit. */
  readonly prefetch: number;
  unacked: number;
  /** In a stream, where it reads next. */
  cursor: number;
  deliver(entry: Entry, headers: Arguments): void;
}

const hasCredit = ({ prefetch, unacked }: Consumer) => prefetch === 0 || unacked < prefetch;

export class Queue {
  readonly name: string;
  readonly type: string;
  readonly arguments: Arguments;
  readonly #run: Run;
  /** What waits to be delivered. A stream keeps everything here. */
  readonly #entries: Entry[] = [];
  /** A quorum queue delivers these first, in the order in which they came back. */
  readonly #returned: Entry[] = [];
  #consumers: Consumer[] = [];
  #cancelled: Consumer[] = [];
  #nextIndex = 0;
  #turn = 0;

  constructor(run: Run, name: string, args: Arguments) {
    this.#run = run;
    this.name = name;
    this.type = String(args['x-queue-type'] ?? 'classic');
    this.arguments = args;
  }

  get #isSingleActive(): boolean {
    return this.arguments['x-single-active-consumer'] === true;
  }

  /** What a passive declare answers. */
  counts(): { messageCount: number; consumerCount: number } {
    const messageCount = this.#entries.length + this.#returned.length;
    if (this.type !== 'quorum') return { messageCount, consumerCount: this.#consumers.length };
    // It does not count standbys, and goes on counting a cancelled consumer until its messages are settled.
    this.#cancelled = this.#cancelled.filter(({ unacked }) => unacked > 0);
    return { messageCount, consumerCount: this.#active.length + this.#cancelled.length };
  }

  publish(envelope: Envelope, by?: Process): void {
    const isStream = this.type === 'stream';
    // Other clients' stored offsets take numbers too.
    if (isStream && !by && this.#nextIndex > 0 && this.#run.random.chance(0.05)) this.#nextIndex++;
    const index = this.#nextIndex++;
    this.#entries.push({ envelope, index, returns: 0 });
    this.#run.emit('enqueued', this.name, envelope, by, isStream ? index : undefined);
    this.dispatch();
  }

  /** `from` is the `x-stream-offset` of a stream's consumer. Here each chunk has one message. */
  subscribe(consumer: Consumer, from: unknown): void {
    const named: Record<string, number> = { first: 0, last: this.#entries.at(-1)?.index ?? 0 };
    consumer.cursor = typeof from === 'number' ? from : (named[String(from)] ?? this.#nextIndex);
    this.#consumers.push(consumer);
  }

  /** Its unacked messages stay with its channel, and a standby takes over at once. */
  cancel(consumer: Consumer): void {
    this.#consumers = this.#consumers.filter((other) => other !== consumer);
    if (consumer.unacked > 0) this.#cancelled.push(consumer);
  }

  remove({ envelope }: Entry, by: Process | undefined): void {
    if (this.type !== 'stream') this.#run.emit('removed', this.name, envelope, by);
  }

  /** After a nack, or the end of a channel. Both count towards a delivery limit. */
  requeue(entry: Entry): void {
    if (this.type === 'stream') return;
    entry.returns++;
    const limit = Number(this.arguments['x-delivery-limit'] ?? DEFAULT_DELIVERY_LIMIT);
    // A classic queue puts it back where it was.
    if (this.type === 'classic')
      this.#entries.splice(this.#entries.findLastIndex(({ index }) => index < entry.index) + 1, 0, entry);
    else if (limit >= 0 && entry.returns > limit) this.remove(entry, undefined);
    else this.#returned.push(entry);
  }

  get #active(): Consumer[] {
    return this.#isSingleActive ? this.#consumers.slice(0, 1) : this.#consumers;
  }

  dispatch(): void {
    if (this.type === 'stream') {
      for (const consumer of this.#consumers) this.#read(consumer);
      return;
    }
    for (;;) {
      const willing = this.#active.filter(hasCredit);
      const consumer = willing[this.#turn % willing.length];
      const entry = consumer && (this.#returned.shift() ?? this.#entries.shift());
      if (!entry) return;
      this.#turn++;
      consumer.deliver(entry, this.type === 'quorum' && entry.returns > 0 ? { 'x-delivery-count': entry.returns } : {});
    }
  }

  #read(consumer: Consumer): void {
    const unread = this.#entries.slice(this.#entries.findLastIndex(({ index }) => index < consumer.cursor) + 1);
    for (const entry of unread) {
      if (!hasCredit(consumer)) return;
      consumer.cursor = entry.index + 1;
      consumer.deliver(entry, { 'x-stream-offset': entry.index });
    }
  }
}
