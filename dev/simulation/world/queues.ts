// RabbitMQ 4.2's classic and quorum queues.
import type { Envelope, Process, Run } from '../run.ts';
import { type Arguments, type Consumer, type Entry, hasCredit } from './consumer.ts';

const DEFAULT_DELIVERY_LIMIT = 20;

export class Queue {
  readonly name: string;
  readonly type: string;
  readonly arguments: Arguments;
  readonly #run: Run;
  /** What waits to be delivered. */
  readonly #entries: Entry[] = [];
  /** A quorum queue delivers these first, in the order in which they came back. */
  readonly #returned: Entry[] = [];
  #consumers: Consumer[] = [];
  #cancelled: Consumer[] = [];
  /** Consumers whose node is down. */
  #suspected = 0;
  #nextIndex = 0;
  #turn = 0;
  #isDeleted = false;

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
    return { messageCount, consumerCount: this.#active.length + this.#cancelled.length + this.#suspected };
  }

  publish(envelope: Envelope, by?: Process): void {
    this.#entries.push({ envelope, index: this.#nextIndex++, returns: 0 });
    this.#run.emit('enqueued', this.name, envelope, by, undefined);
    this.dispatch();
  }

  subscribe(consumer: Consumer): void {
    this.#consumers.push(consumer);
  }

  /** Its unacked messages stay with its channel, and a standby takes over at once. */
  cancel(consumer: Consumer): void {
    this.#consumers = this.#consumers.filter((other) => other !== consumer);
    if (consumer.unacked > 0) this.#cancelled.push(consumer);
  }

  /** Its node may yet come back, so a quorum queue goes on counting it, unless it can make it a standby. */
  suspect(consumer: Consumer): void {
    this.cancel(consumer);
    if (!this.#isSingleActive) this.#suspected++;
  }

  forgetSuspects(): void {
    this.#suspected = 0;
  }

  remove({ envelope }: Entry, by: Process | undefined): void {
    this.#run.emit('removed', this.name, envelope, by);
  }

  /** After a nack, or the end of a channel. Both count towards a delivery limit. */
  requeue(entry: Entry): void {
    entry.returns++;
    const limit = Number(this.arguments['x-delivery-limit'] ?? DEFAULT_DELIVERY_LIMIT);
    if (this.#isDeleted) this.remove(entry, undefined);
    // A classic queue puts it back where it was.
    else if (this.type === 'classic')
      this.#entries.splice(this.#entries.findLastIndex(({ index }) => index < entry.index) + 1, 0, entry);
    else if (limit >= 0 && entry.returns > limit) this.remove(entry, undefined);
    else this.#returned.push(entry);
  }

  delete(by: Process): void {
    this.#isDeleted = true;
    for (const consumer of this.#consumers.splice(0)) consumer.cancelled();
    for (const entry of [...this.#returned.splice(0), ...this.#entries.splice(0)]) this.remove(entry, by);
  }

  get #active(): Consumer[] {
    return this.#isSingleActive ? this.#consumers.slice(0, 1) : this.#consumers;
  }

  dispatch(): void {
    for (;;) {
      const willing = this.#active.filter(hasCredit);
      const consumer = willing[this.#turn % willing.length];
      const entry = consumer && (this.#returned.shift() ?? this.#entries.shift());
      if (!entry) return;
      this.#turn++;
      consumer.deliver(entry, this.type === 'quorum' && entry.returns > 0 ? { 'x-delivery-count': entry.returns } : {});
    }
  }
}
