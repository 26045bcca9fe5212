// Takes messages from one queue, or from all that match one pattern: claim what there is room for, deliver it, repeat.
import { randomUUID } from 'node:crypto';
import { supervise } from '../../backoff.ts';
import type { Release } from '../../pipeline/semaphore.ts';
import type { Log } from '../../telemetry/log.ts';
import { type Warn, warner } from '../../telemetry/warner.ts';
import { ignore } from '../../waiting.ts';
import { PrefetchSizer } from '../prefetch-sizer.ts';
import type { Consumer, ConsumerState, DeliveryHandler } from '../source.ts';
import { type Candidate, costOf, type Reserved, releaseMemory } from './choice.ts';
import { Claimer } from './claimer.ts';
import { Dispatcher } from './dispatcher.ts';
import { explain, serverCode } from './driver.ts';
import type { InsertWatcher, Subscriber } from './insert-watcher.ts';
import { LeaseSet } from './lease-set.ts';
import type { Store } from './store.ts';
import { Unclaimable } from './unclaimable.ts';
import { Wakeup } from './wakeup.ts';
import type { WorkerHeartbeat } from './worker-heartbeat.ts';

/** Claims per window, so that one batch is claimed while others are written and deleted. */
const BATCHES = 3;
const LEAST_BATCH = 64;
/** How long to wait for room for a whole batch, before taking a part of one. */
const ROOM_MS = 100;
const STOP_MS = 1000;
/** How often to try again while documents are being skipped. */
const SKIPPING_POLL_MS = 1000;

export interface ConsumerParts {
  store: Store;
  queue: string;
  handler: DeliveryHandler;
  watcher: InsertWatcher;
  heartbeat: Pick<WorkerHeartbeat, 'settled'>;
  log: Log;
}

export class MongoConsumer implements Consumer, Subscriber {
  readonly queue: string;
  readonly store: Store;
  idle = false;
  readonly #parts: ConsumerParts;
  readonly #claimer: Claimer;
  readonly #leases: LeaseSet;
  readonly #unclaimable: Unclaimable;
  readonly #dispatcher: Dispatcher;
  readonly #wakeup: Wakeup;
  readonly #window: PrefetchSizer;
  readonly #warnOnce: Warn;
  readonly #stopped = new AbortController();
  #running = Promise.resolve();
  #closing: Promise<void> | undefined;
  /** The claim of a message that is larger than the share. It goes on beside the rounds, and has a place in the window. */
  #borrowing: Promise<void> | undefined;
  #notified = false;
  #problem: string | undefined = 'Connecting to MongoDB.';
  /** Why the last claim won nothing, if the server refused its documents. */
  #refusal: string | undefined;
  #warned = false;

  constructor(parts: ConsumerParts) {
    const { store, queue, handler, heartbeat } = parts;
    this.queue = queue;
    this.store = store;
    this.#parts = parts;
    this.#warnOnce = warner(parts.log, store.clock);
    this.#claimer = new Claimer(store, queue);
    this.#unclaimable = new Unclaimable(store, handler, (key, text) => this.#warn(key, text));
    // The sizer keeps half of its cap free, since AMQP opens a new window beside the old one. Claims do not, so it gets
    // twice the cap, and `#size` applies the real one. It needs no limit on bytes, which are reserved before each claim.
    this.#window = new PrefetchSizer({ count: 2 * store.config.prefetch, bytes: Number.POSITIVE_INFINITY });
    this.#leases = new LeaseSet(store, {
      settled: (count) => {
        heartbeat.settled += count;
        this.#wakeup.check();
      },
      failed: (doing, error) => this.#warn(`${doing} ${serverCode(error)}`, `Cannot ${doing} yet. ${explain(error)}`),
    });
    const { clock } = store;
    this.#wakeup = new Wakeup(clock, this.#stopped.signal);
    this.#dispatcher = new Dispatcher({
      handler,
      leases: this.#leases,
      window: this.#window,
      wakeup: this.#wakeup,
      clock,
      isFull: () => !this.#hasRoomFor(this.#batch),
    });
  }

  start(): void {
    this.#parts.watcher.subscribe(this);
    this.#leases.start();
    const [{ clock }, { signal }] = [this.store, this.#stopped];
    this.#running = supervise(() => this.#round(), { clock, signal, failed: this.#failed });
  }

  state(): ConsumerState {
    const { index } = this.store;
    return {
      problem:
        this.#problem && index.building ? 'Creating the index that claims need.' : (this.#problem ?? this.#refusal),
      warning: index.warning,
      blocked: this.#leases.blocked,
      held: this.#dispatcher.held,
    };
  }

  notify(): void {
    this.#notified = true;
    this.idle = false;
    this.#wakeup.check();
  }

  widen(): void {
    const { count } = this.#leases;
    if (count >= this.#size) this.#window.widen({ count: 1, bytes: 0 });
    this.#dispatcher.widen();
    this.#wakeup.check();
  }

  async stop(): Promise<void> {
    this.#stopped.abort();
    this.#parts.watcher.unsubscribe(this);
    this.#wakeup.check();
    // A claim that is under way is released when it returns.
    await this.store.clock.within(STOP_MS, Promise.all([this.#running, this.#borrowing?.catch(ignore)]));
  }

  close(): Promise<void> {
    this.#closing ??= this.store.clock.within(STOP_MS / 4, this.stop()).then(() => this.#leases.close());
    return this.#closing;
  }

  /** Claims once, and waits until it is worth claiming again. */
  async #round(): Promise<void> {
    const { store } = this;
    const { memory } = this.#parts.handler;
    const unclaimable = this.#unclaimable;
    if (this.#problem) {
      await store.prepare();
      if (store.index.warning) this.#warn('index', store.index.warning);
    }
    unclaimable.retryIfDue();
    if (unclaimable.tooMany || !this.#hasRoomFor(1)) {
      this.#recovered();
      return this.#wakeup.until(() => !unclaimable.tooMany && this.#hasRoomFor(this.#batch), ROOM_MS);
    }

    this.#notified = false;
    const count = Math.min(this.#batch, this.#room);
    const { knownSizes } = this.#dispatcher;
    const choice = await this.#claimer.choose({ count, memory, skipped: unclaimable, knownSizes });
    const { chosen, next, large, full, isEmpty } = choice;
    await unclaimable.found(choice.unclaimable);
    if (large) this.#borrow(large);
    await this.#claim(chosen);
    if (full) this.#window.review({ count: 1, bytes: 0 });

    if (next) (await this.#waitForMemory(next))?.();
    // The watcher's poll would find the large message over and over.
    else if (large && chosen.length === 0)
      return Promise.race([this.#borrowing, this.#wakeup.until(() => this.#notified, SKIPPING_POLL_MS)]);
    if (isEmpty) await this.#waitForMessages();
    else await this.#wakeup.until(() => this.#hasRoomFor(this.#batch), ROOM_MS);
  }

  /** Loans are granted in order, so the message cannot starve. */
  #borrow(candidate: Candidate): void {
    if (this.#borrowing) return;
    this.#borrowing = this.#waitForMemory(candidate)
      .then((loan) => loan && this.#claim([{ ...candidate, memory: [loan] }]))
      .finally(() => (this.#borrowing = undefined));
    this.#borrowing.then(() => this.notify(), this.#failed);
  }

  /** Undefined if the consumer stops first. */
  #waitForMemory(candidate: Candidate): Promise<Release | undefined> {
    return this.#parts.handler.memory.take(costOf(candidate), this.#stopped.signal).catch(() => undefined);
  }

  async #claim(chosen: Reserved[]): Promise<void> {
    const lease = randomUUID();
    const undelivered = new Set(chosen.map((each) => ({ ...each, lease })));
    if (chosen.length === 0 || this.#stopped.signal.aborted) {
      chosen.forEach(releaseMemory);
      if (!this.#unclaimable.skipping) this.#refusal = undefined;
      return this.#recovered();
    }
    try {
      const { won, refused } = await this.#claimer.claim([...undelivered], lease);
      this.#recovered();
      for (const each of undelivered) {
        if (won.has(each)) this.#leases.add(each);
        else if (undelivered.delete(each)) releaseMemory(each);
      }
      const refusal = await this.#unclaimable.refused(refused);
      this.#refusal = won.size > 0 ? undefined : refusal;
      await this.#dispatcher.dispatch(won, undelivered);
    } finally {
      this.#leases.release([...undelivered]);
    }
  }

  get #size(): number {
    return Math.min(this.#window.size, this.store.config.prefetch);
  }

  get #batch(): number {
    return Math.min(this.#size, Math.max(LEAST_BATCH, Math.floor(this.#size / BATCHES)));
  }

  get #room(): number {
    return this.#size - this.#leases.count - (this.#borrowing ? 1 : 0);
  }

  #hasRoomFor(count: number): boolean {
    return count <= this.#room;
  }

  async #waitForMessages(): Promise<void> {
    if (this.#notified || this.#stopped.signal.aborted) return;
    // The watcher's poll would find the refused documents, and there may be millions of them.
    if (this.#unclaimable.skipping) return this.#wakeup.until(() => this.#notified, SKIPPING_POLL_MS);
    this.idle = true;
    this.#parts.watcher.wait(this.store);
    await this.#wakeup.until(() => this.#notified);
  }

  readonly #failed = (error: unknown) => {
    this.#problem = explain(error);
    this.#warned = this.#warn(`claim ${serverCode(error)}`, this.#problem) || this.#warned;
  };

  #recovered(): void {
    if (this.#warned) this.#parts.log.info(`${this.queue}: Consuming ${this.queue} again.`);
    this.#problem = undefined;
    this.#warned = false;
  }

  #warn(key: string, text: string): boolean {
    return !this.#stopped.signal.aborted && this.#warnOnce(key, `${this.queue}: ${text}`);
  }
}
