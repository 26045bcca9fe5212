// The messages that one consumer has on lease, from the claim until the server has been told what became of each.
//
//   held ──ack──► deleted        held ──park──► copied to the parking place ──► deleted        held ──revoke, close──► released
//
// Every write names the claim's token, so it does nothing to a message that another worker has taken over, and it can
// safely be sent again.
import { supervise } from '../../backoff.ts';
import { ignore } from '../../waiting.ts';
import type { Parking } from '../source.ts';
import { type Reserved, releaseMemory } from './choice.ts';
import { endOfLease, type Id } from './document.ts';
import { jsonText } from './json.ts';
import { copyToParked } from './parking.ts';
import { BY_ID, type Store } from './store.ts';
import { WriteBatcher } from './write-batcher.ts';

export interface LeasedMessage extends Pick<Reserved, '_id' | 'queue' | 'memory'> {
  readonly lease: string;
}

interface ToPark {
  leased: LeasedMessage;
  parking: Parking;
  done(stored: boolean): void;
}

const PARK_BATCH = 200;
/** So that at least two thirds of a lease are left for a renewal that has to wait for an election. */
const ROUNDS_PER_LEASE = 6;
const LAST_WRITES_MS = 1000;

/** One filter for each claim and queue. Some shard keys let two queues have the same `_id`. */
function filtersOf(messages: Iterable<LeasedMessage>) {
  const filters = new Map<string, { _id: { $in: Id[] }; queue: string; lease: string }>();
  for (const { _id, queue, lease } of messages) {
    const key = lease + jsonText(queue);
    const filter = filters.get(key) ?? { _id: { $in: [] }, queue, lease };
    filter._id.$in.push(_id);
    filters.set(key, filter);
  }
  return [...filters.values()];
}

export interface LeaseSetEvents {
  /** These are gone from the queue, or are another worker's now. */
  settled(count: number): void;
  failed(doing: string, error: unknown): void;
}

export class LeaseSet {
  readonly #store: Store;
  readonly #events: LeaseSetEvents;
  readonly #held = new Set<LeasedMessage>();
  readonly #closed = new AbortController();
  readonly #toDelete: WriteBatcher<LeasedMessage>;
  readonly #toPark: WriteBatcher<ToPark>;
  readonly #toRelease: WriteBatcher<LeasedMessage>;

  constructor(store: Store, events: LeaseSetEvents) {
    this.#store = store;
    this.#events = events;
    const retries = (doing: string) => ({
      clock: store.clock,
      signal: this.#closed.signal,
      failed: (error: unknown) => events.failed(doing, error),
    });
    this.#toDelete = new WriteBatcher((messages) => this.#delete(messages), retries('delete delivered messages'));
    this.#toPark = new WriteBatcher((batch) => this.#park(batch), retries('park messages'), PARK_BATCH);
    this.#toRelease = new WriteBatcher((messages) => this.#release(messages), retries('release messages'));
  }

  /** Renews leases until it is closed. */
  start(): void {
    const { clock, config } = this.#store;
    const { signal } = this.#closed;
    const periodMs = (1000 * config.lease_seconds) / ROUNDS_PER_LEASE;
    const extend = { $set: { visibleAt: endOfLease(config.lease_seconds) } };
    const failed = (error: unknown) => this.#events.failed('extend leases', error);
    // Only what was also held a round ago, so that a worker that keeps up renews nothing.
    let before: LeasedMessage[] = [];
    const renew = async () => {
      const due = before.filter((leased) => this.#held.has(leased));
      before = [...this.#held];
      const [refused] = await this.#store.update(due, filtersOf, extend);
      if (refused) failed(refused.error);
      await clock.pause(periodMs, signal);
    };
    void supervise(renew, { clock, signal, failed, longestMs: periodMs });
  }

  get count(): number {
    return this.#held.size;
  }

  /** Whether parking is failing. */
  get blocked(): boolean {
    return this.#toPark.failing;
  }

  add(leased: LeasedMessage): void {
    this.#held.add(leased);
  }

  ack(leased: LeasedMessage): void {
    releaseMemory(leased);
    this.#toDelete.add(leased);
  }

  park(leased: LeasedMessage, parking: Parking): Promise<boolean> {
    if (this.#closed.signal.aborted) return Promise.resolve(false);
    return new Promise((done) => this.#toPark.add({ leased, parking, done }));
  }

  /** Releases the message if it waits to be parked. A copy that is already on its way may be stored all the same. */
  giveUpParking(leased: LeasedMessage): void {
    const waiting = [...this.#toPark.items].find((each) => each.leased === leased);
    if (!waiting) return;
    this.#toPark.items.delete(waiting);
    this.release([leased]);
    waiting.done(false);
  }

  /** For messages that were revoked, and those that may have been claimed and were never delivered. */
  release(messages: LeasedMessage[]): void {
    for (const leased of messages) {
      this.#forget(leased);
      // A user who may not write fails every claim and every release, so these would pile up. A lease ends by itself.
      if (!this.#toRelease.failing) this.#toRelease.add(leased);
    }
  }

  /** Whatever cannot be written in time comes back when its lease ends. */
  async close(): Promise<void> {
    const { clock } = this.#store;
    const orderly = async () => {
      await clock.within(LAST_WRITES_MS / 4, Promise.resolve(this.#toPark.sending));
      const deleting = this.#toDelete.items;
      for (const leased of this.#held) if (!deleting.has(leased)) this.#toRelease.add(leased);
      await Promise.all([this.#toDelete.sending, this.#toRelease.sending]);
    };
    await clock.within(LAST_WRITES_MS, orderly().catch(ignore));
    this.#closed.abort();
    for (const leased of this.#held) releaseMemory(leased);
    for (const { done } of this.#toPark.items) done(false);
  }

  async #delete(messages: LeasedMessage[]): Promise<void> {
    const deletes = filtersOf(messages).map((filter) => ({ deleteMany: { filter, ...BY_ID } }));
    await this.#store.messages.bulkWrite(deletes, { ordered: false });
    this.#settled(messages);
  }

  async #park(batch: ToPark[]): Promise<void> {
    const stored = await copyToParked(this.#store, batch);
    this.#settled(batch.flatMap(({ leased }) => (stored.has(leased) ? [] : [leased])));
    for (const { leased, done } of batch) {
      if (stored.has(leased)) this.ack(leased);
      done(stored.has(leased));
    }
  }

  /** With no `visibleAt`, a message has its old place in the queue. One that is refused waits for its lease to end. */
  async #release(messages: LeasedMessage[]): Promise<void> {
    await this.#store.update(messages, filtersOf, { $unset: ['lease', 'visibleAt'] });
  }

  #settled(messages: LeasedMessage[]): void {
    for (const leased of messages) this.#forget(leased);
    this.#events.settled(messages.length);
  }

  #forget(leased: LeasedMessage): void {
    releaseMemory(leased);
    this.#held.delete(leased);
  }
}
