// A worker's memory, as accounts. Each account is sure of its share, whatever the others hold, so a pipeline whose sink
// is down cannot starve its neighbours. Beyond its share it borrows from a pool that all of them have in common. So
// however many accounts there are, together they hold no more than their shares and the pool.
//
// Half of the pool is kept for things that are larger than a whole share, which may have no other way through. An account
// has a loan for one of those at a time, and a pipeline that cannot move gives its loans back (see watchdog.ts).
import type { Clock } from '../clock.ts';
import { unlessAborted } from '../waiting.ts';
import { type Release, Semaphore } from './semaphore.ts';

const MIB = 2 ** 20;

/** Failing pipelines would otherwise keep taking loans from each other, and each turn repeats a message. */
const UNPROVEN_WAIT_MS = 600_000;

/** What a held message takes besides its body and headers: its objects in the driver, the source and the pipeline. */
export const MESSAGE_BYTES = 2000;

/**
 * What a message costs on its way: its body, and any outputs of a transform, for as long as it is held; its decoded value,
 * until the sinks that read it are done; and a copy in each request. These have a pool each, since a worker that had filled
 * one pool with bodies could make no request, and so never release them. Shares are parts of `worker.buffer_mib`.
 */
const STAGES = {
  bodies: { shares: 1, pool: 48 * MIB },
  outputs: { shares: 0.3, pool: 32 * MIB },
  values: { shares: 0.4, pool: 48 * MIB },
  requests: { shares: 0.2, pool: 32 * MIB },
};
export type Stage = keyof typeof STAGES;

/** Transforms' processes may take half of an instance. A worker that has none can have more large requests under way. */
const REQUEST_POOL_WITHOUT_TRANSFORMS = 96 * MIB;

/** Spare room is at most half of it, so it never keeps out a loan. */
const newPool = (bytes: number) => new Semaphore(bytes, bytes / 2);

export interface Wait {
  stage: Stage;
  bytes: number;
  /** It waits for a loan, and so for other pipelines. Otherwise its own messages fill its share. */
  forLoan: boolean;
  /** By the monotonic clock. */
  since: number;
}

export class Budget {
  readonly #pipelineBytes: number;
  readonly #pools: Partial<Record<Stage, Semaphore>> = {};
  readonly #ledgers: Ledger[] = [];

  constructor(bufferBytes: number, pipelines: number, { hasTransforms = true } = {}) {
    this.#pipelineBytes = bufferBytes / pipelines;
    if (!hasTransforms) this.#pools.requests = newPool(REQUEST_POOL_WITHOUT_TRANSFORMS);
  }

  /** For one more pipeline. */
  ledger(clock: Clock): Ledger {
    const ledger = new Ledger(this, clock);
    this.#ledgers.push(ledger);
    return ledger;
  }

  share(stage: Stage): number {
    return this.#pipelineBytes * STAGES[stage].shares;
  }

  pool(stage: Stage): Semaphore {
    this.#pools[stage] ??= newPool(STAGES[stage].pool);
    return this.#pools[stage];
  }

  hasWaiter(stage: Stage, besides: Ledger): boolean {
    return this.#ledgers.some((ledger) => ledger !== besides && ledger.claims(stage));
  }
}

/** All that one pipeline holds and waits for. */
export class Ledger {
  /** Oldest first. */
  readonly waits = new Set<Wait>();
  readonly loans = { bodies: 0, outputs: 0, values: 0, requests: 0 } satisfies Record<Stage, number>;
  /** While this is set, the pipeline gets no loan. It must be cleared before it resolves. */
  rest: Promise<void> | undefined;
  /** It has given back a loan, and has delivered nothing since. */
  isUnproven = false;
  /** Told as each wait begins. */
  onWait: ((wait: Wait) => void) | undefined;
  readonly clock: Clock;
  readonly #budget: Budget;

  constructor(budget: Budget, clock: Clock) {
    this.#budget = budget;
    this.clock = clock;
  }

  /** For one of so many queues or sinks, among which the pipeline divides its share. */
  account(stage: Stage, among = 1): Account {
    return new Account(Math.floor(this.#budget.share(stage) / among), this.#budget.pool(stage), {
      ledger: this,
      stage,
    });
  }

  /** Whether it waits for a loan that failing pipelines should make room for. */
  claims(stage: Stage): boolean {
    const latest = this.clock.monotonic() - (this.isUnproven ? UNPROVEN_WAIT_MS : 0);
    return !this.rest && [...this.waits].some((wait) => wait.forLoan && wait.stage === stage && wait.since <= latest);
  }

  /** Whether another pipeline waits for a pool in which this one has a loan. */
  isWanted(stage: Stage): boolean {
    return this.loans[stage] > 0 && this.#budget.hasWaiter(stage, this);
  }
}

/** Amounts are whole bytes. */
export class Account {
  readonly share: number;
  readonly #own: Semaphore;
  readonly #pool: Semaphore;
  readonly #loan = new Semaphore(1);
  readonly #entry: { ledger: Ledger; stage: Stage } | undefined;

  /** With no pool, it may hold any one thing beside its share. */
  constructor(share: number, pool = new Semaphore(0), entry?: { ledger: Ledger; stage: Stage }) {
    this.share = share;
    this.#own = new Semaphore(share);
    this.#pool = pool;
    this.#entry = entry;
  }

  /** An account for this fraction of the share, to be used in place of the whole. */
  part(fraction: number): Account {
    return new Account(Math.floor(this.share * fraction), this.#pool, this.#entry);
  }

  tryTake(bytes: number): Release | undefined {
    if (bytes > this.share) return this.tryBorrow(bytes);
    return this.#own.tryTake(bytes) ?? this.#fromPool(bytes);
  }

  /** Room of any size in the half of the pool that is not kept for loans. It cannot be recalled, so it must end by itself. */
  trySpare(bytes: number): Release | undefined {
    return this.#entry?.ledger.rest ? undefined : this.#fromPool(bytes);
  }

  #fromPool(bytes: number): Release | undefined {
    return this.#pool.free - bytes >= this.#pool.size / 2 ? this.#pool.tryTake(bytes) : undefined;
  }

  /** Takes a loan even if the share has room. It fails while an earlier one is out. */
  tryBorrow(bytes: number): Release | undefined {
    const turn = this.#entry?.ledger.rest ? undefined : this.#loan.tryTake(1);
    const room = turn && this.#pool.tryTake(bytes);
    if (turn && room) return this.#lend(room, turn);
    turn?.();
    return undefined;
  }

  /** Waits for room. Rejects if the signal fires first. */
  async take(bytes: number, signal?: AbortSignal): Promise<Release> {
    if (bytes <= this.share) return this.#waitFor(this.#own.take(bytes, signal), bytes, false);
    const turn = await this.#waitFor(this.#loan.take(1, signal), bytes, false);
    const rest = Promise.resolve(this.#entry?.ledger.rest);
    const room = (signal ? unlessAborted(signal, rest) : rest).then(() => this.#pool.take(bytes, signal));
    room.catch(turn);
    return this.#lend(await this.#waitFor(room, bytes, true), turn);
  }

  async #waitFor(room: Promise<Release>, bytes: number, forLoan: boolean): Promise<Release> {
    if (!this.#entry) return room;
    const { ledger, stage } = this.#entry;
    const wait = { stage, bytes, forLoan, since: ledger.clock.monotonic() };
    ledger.waits.add(wait);
    ledger.onWait?.(wait);
    return room.finally(() => ledger.waits.delete(wait));
  }

  #lend(room: Release, turn: Release): Release {
    const entry = this.#entry;
    if (entry) entry.ledger.loans[entry.stage]++;
    const release = () => {
      if (entry) entry.ledger.loans[entry.stage]--;
      room();
      turn();
    };
    return Object.assign(release, { isLoan: true as const });
  }
}
