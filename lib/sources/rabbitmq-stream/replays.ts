// The replayed messages of one partition, for one worker's time as its owner. Only the owner can write them to a table with
// `exactly_once`, since its journal says which of them the table still lacks.
import type { RabbitDelivery } from '../../amqp/delivery.ts';
import { ignore } from '../../waiting.ts';
import type { Journal, ParkedRecord, PartitionRef, Position } from '../checkpoint.ts';
import type { Delivery } from '../source.ts';
import type { PartitionView } from './partition-view.ts';

export interface Table {
  name: string;
  journal: Journal;
  parked: ParkedRecord;
}

export class Replays {
  readonly #partition: PartitionRef;
  readonly #view: PartitionView;
  readonly #held = new Set<RabbitDelivery>();
  readonly #drained = Promise.withResolvers<void>();
  /** Set once the journals have been taken over. */
  #tables: readonly Table[] | undefined;
  #stopped = false;
  /** How many have been looked up, and where the stream ended once so many had arrived. */
  #lookups = 0;
  #end = { offset: 0, lookups: 0 };
  #peeking: Promise<unknown> = Promise.resolve();

  /** When `over` fires, the replays in hand go back to their queue, for the next owner. */
  constructor(partition: PartitionRef, view: PartitionView, over: AbortSignal) {
    this.#partition = partition;
    this.#view = view;
    over.addEventListener('abort', () => {
      for (const delivery of this.#held) delivery.revoke();
    });
  }

  start(tables: readonly Table[]): void {
    this.#tables = tables;
  }

  /** Changes each time that a table is rewound because the stream has been recreated. */
  get incarnation(): number {
    return Math.max(0, ...(this.#tables ?? []).map(({ journal }) => journal.checkpoint.parked?.incarnation ?? 0));
  }

  /** Has `take` called, unless it is too early or too late for this owner to write it. */
  async offer(delivery: RabbitDelivery, offset: number, take: (delivery: Delivery) => void): Promise<boolean> {
    if (!this.#tables || this.#stopped) return false;
    const needing = this.#tables.filter(({ name }) => delivery.needs(name));
    const lacking = needing.filter(({ parked }) => parked.has(offset));
    // A successor would read it from the stream again, so it has to wait for the checkpoint to pass it.
    if (lacking.some(({ journal }) => journal.checkpoint.next <= offset)) return false;
    // A copy may be all that is left of a stream that has been recreated, and the journals say nothing of that one.
    const isOrphan =
      delivery.incarnation < this.incarnation ||
      (needing.length > 0 && lacking.length === 0 && (await this.#hasOther(offset, delivery.message.body)));
    if (this.#stopped) return false;
    const position: Position = { partition: this.#partition, offset: { next: offset + 1 }, isReplay: true };
    const { onRelease } = delivery;
    this.#held.add(delivery);
    delivery.onRelease = (isAcked) => {
      onRelease?.(isAcked);
      this.#held.delete(delivery);
      if (this.#stopped && this.#held.size === 0) this.#drained.resolve();
    };
    take(isOrphan ? delivery : Object.assign(delivery, { position }));
    return true;
  }

  /** Keeps purged messages from staying in the journals for ever. `areGone` says whether no parked copy is left. */
  async forgetIf(areGone: () => Promise<boolean>): Promise<void> {
    const large = (this.#tables ?? []).filter(({ parked }) => parked.isLarge);
    if (large.length === 0 || !(await areGone()) || this.#held.size > 0) return;
    for (const { parked } of large) parked.forget();
  }

  /** No delivery follows. Resolves when those that are held are settled. */
  stop(): Promise<void> {
    this.#stopped = true;
    if (this.#held.size === 0) this.#drained.resolve();
    return this.#drained.promise;
  }

  /** Whether the stream has another message at this offset, or does not reach it. One at a time, since each takes a channel. */
  #hasOther(offset: number, body: Buffer): Promise<boolean> {
    const lookup = ++this.#lookups;
    const answer = this.#peeking.then(async () => {
      if (this.#stopped) return false;
      if (offset >= this.#end.offset && lookup > this.#end.lookups)
        this.#end = { lookups: this.#lookups, offset: (await this.#view.extent(undefined, offset + 1)).end };
      if (offset >= this.#end.offset) return true;
      const found = await this.#view.messageAt(offset);
      return typeof found === 'object' && !found.content.equals(body);
    });
    this.#peeking = answer.catch(ignore);
    return answer;
  }
}
