// Tells a collection's idle consumers when to claim again. A change stream is only a hint: a lease or a delay that ends
// writes nothing, and a broken stream is not resumed. So it also polls, with the same two queries for any number of queues.
import type { ChangeStream, Document } from 'mongodb';
import type { Timer } from '../../clock.ts';
import { isPattern, matcher } from '../../pipeline/routing-keys.ts';
import type { Semaphore } from '../../pipeline/semaphore.ts';
import { ignore } from '../../waiting.ts';
import { DUE, NO_DATE } from './document.ts';
import type { Store } from './store.ts';

const WATCHED_POLL_MS = 1000;
const POLL_MS = 100;
/** Each worker is sent every event, so above this many a second it is cheaper to poll, and to do so often. */
const MOST_EVENTS = 200;
const BUSY_POLL_MS = 20;
/** How long to poll before opening another stream. */
const REOPEN_MS = 5000;

/** A document's queue, or null for a list or any other value. */
const nameIn = (field: string) => ({ $cond: [{ $eq: [{ $type: field }, 'string'] }, field, null] });

export interface Subscriber {
  /** A queue's name, or a pattern. */
  readonly queue: string;
  readonly store: Store;
  /** It found nothing to claim, and has not been notified since. */
  readonly idle: boolean;
  notify(): void;
}

export class InsertWatcher {
  readonly #subscribers = new Map<Subscriber, (queue: string) => boolean>();
  readonly #streamSlots: Semaphore;
  #stream: ChangeStream<Document, Document> | undefined;
  #reopen = { at: 0, pollMs: POLL_MS };
  #timer: Timer | undefined;
  #polling = false;

  /** A stream occupies one of its client's connections, so it is opened only if there is a slot for it. */
  constructor(streamSlots: Semaphore) {
    this.#streamSlots = streamSlots;
  }

  subscribe(subscriber: Subscriber): void {
    const { queue: entry } = subscriber;
    this.#subscribers.set(subscriber, isPattern(entry) ? matcher([entry]) : (queue) => queue === entry);
    // Its filter lacks this queue.
    void this.#stream?.close().catch(ignore);
  }

  unsubscribe(subscriber: Subscriber): void {
    this.#subscribers.delete(subscriber);
    if (this.#subscribers.size > 0) return;
    this.#timer?.cancel();
    this.#timer = undefined;
    void this.#stream?.close().catch(ignore);
  }

  /** Called by a subscriber that has become idle. */
  wait(store: Store): void {
    const { clock } = store;
    const delayed = clock.monotonic() < this.#reopen.at;
    // A standalone server has no change streams, and mongos holds events back for seconds.
    if (store.topology === 'replica set' && !delayed && !this.#stream) void this.#watch(store);
    const pollMs = this.#stream ? WATCHED_POLL_MS : delayed ? this.#reopen.pollMs : POLL_MS;
    if (!this.#polling) this.#timer ??= clock.after(pollMs, () => this.#poll());
  }

  #idle(): Subscriber[] {
    return [...this.#subscribers.keys()].filter(({ idle }) => idle);
  }

  #notify(queue: string | null, among: Iterable<Subscriber> = this.#subscribers.keys()): void {
    for (const each of among) if (queue === null || this.#subscribers.get(each)?.(queue)) each.notify();
  }

  async #poll(): Promise<void> {
    this.#timer?.cancel();
    this.#timer = undefined;
    if (this.#polling) return;
    this.#polling = true;
    const idle = this.#idle();
    // A lone consumer may as well try to claim. So may all of them after a failure, which each then reports.
    const queues = idle.length > 1 ? await this.#dueQueues(idle).catch(() => [null]) : [null];
    for (const queue of queues) this.#notify(queue, idle);
    this.#polling = false;
    const [waiting] = this.#idle();
    if (waiting) this.wait(waiting.store);
  }

  async #dueQueues(idle: Subscriber[]): Promise<(string | null)[]> {
    const { store } = idle[0] as Subscriber;
    const queue = { $in: await store.names(idle.map((each) => each.queue)) };
    const options = { hint: store.index.name, enableUtf8Validation: false };
    const queries = [DUE, NO_DATE].map((due) =>
      store.messages
        .aggregate([{ $match: { queue, ...due } }, { $group: { _id: nameIn('$queue') } }], options)
        .toArray(),
    );
    return (await Promise.all(queries)).flat().map(({ _id }) => _id);
  }

  async #watch({ messages, clock }: Store): Promise<void> {
    const release = this.#streamSlots.free >= 1 && this.#streamSlots.tryTake(1);
    if (!release) return;
    const entries = [...this.#subscribers.keys()].map((each) => each.queue);
    const ours = entries.some(isPattern) ? {} : { 'fullDocument.queue': { $in: entries } };
    const stages = [
      { $match: { operationType: 'insert', ...ours } },
      { $project: { queue: nameIn('$fullDocument.queue') } },
    ];
    const stream = messages.watch<Document, Document>(stages, { readConcern: 'majority', enableUtf8Validation: false });
    this.#stream = stream;
    stream.once('resumeTokenChanged', () => this.#catchUp());
    let pollMs = POLL_MS;
    let second = { began: 0, events: 0 };
    try {
      for await (const { queue = null } of stream) {
        this.#notify(queue);
        if (clock.monotonic() - second.began > 1000) second = { began: clock.monotonic(), events: 0 };
        if (++second.events < MOST_EVENTS) continue;
        pollMs = BUSY_POLL_MS;
        break;
      }
    } catch {
      // Polling goes on, and reports any fault that matters.
    }
    release();
    this.#stream = undefined;
    this.#reopen = { at: clock.monotonic() + REOPEN_MS, pollMs };
    this.#catchUp();
  }

  /** For inserts that came while a stream was opening or closing. */
  #catchUp(): void {
    for (const each of this.#subscribers.keys()) if (!each.idle) each.notify();
    void this.#poll();
  }
}
