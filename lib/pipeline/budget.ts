// A worker's memory, as accounts. Each account is sure of its share, whatever the others hold, so a pipeline whose sink
// is down cannot starve its neighbours. Beyond its share it borrows from a pool that all of them have in common. So
// however many accounts there are, together they hold no more than their shares and the pool.
//
// Half of the pool is kept for things that are larger than a whole share, which have no other way through. An account
// borrows for one of those at a time, so a stalled one ties up one message's worth.

/** Gives the room back. Call it once. */
export type Release = () => void;

/** Hands out room in the order in which it was asked for. */
export class Semaphore {
  readonly size: number;
  #used = 0;
  readonly #waiting: { amount: number; grant(release: Release): void }[] = [];

  constructor(size: number) {
    this.size = size;
  }

  get free(): number {
    return this.size - this.#used;
  }

  /** Undefined if there is no room, or others are waiting for it. */
  tryTake(amount: number): Release | undefined {
    return this.#waiting.length === 0 && this.#fits(amount) ? this.#take(amount) : undefined;
  }

  take(amount: number): Promise<Release> {
    return new Promise((grant) => {
      this.#waiting.push({ amount, grant });
      this.#serve();
    });
  }

  /** Any amount fits while nothing is taken, or one that is larger than the whole could never pass. */
  #fits(amount: number): boolean {
    return this.#used === 0 || this.#used + amount <= this.size;
  }

  #take(amount: number): Release {
    this.#used += amount;
    return () => {
      this.#used -= amount;
      this.#serve();
    };
  }

  #serve(): void {
    for (let next = this.#waiting[0]; next && this.#fits(next.amount); next = this.#waiting[0]) {
      this.#waiting.shift();
      next.grant(this.#take(next.amount));
    }
  }
}

/** Amounts are whole bytes. */
export class Account {
  readonly share: number;
  readonly #own: Semaphore;
  readonly #pool: Semaphore;
  readonly #loan = new Semaphore(1);

  /** With no pool, it may hold any one thing beside its share. */
  constructor(share: number, pool = new Semaphore(0)) {
    this.share = share;
    this.#own = new Semaphore(share);
    this.#pool = pool;
  }

  /** An account for this fraction of the share, to be used in place of the whole. */
  part(fraction: number): Account {
    return new Account(Math.floor(this.share * fraction), this.#pool);
  }

  tryTake(bytes: number): Release | undefined {
    if (bytes > this.share) return this.tryBorrow(bytes);
    const poolHasSpare = this.#pool.free - bytes >= this.#pool.size / 2;
    return this.#own.tryTake(bytes) ?? (poolHasSpare ? this.#pool.tryTake(bytes) : undefined);
  }

  /** Borrows from the pool even if the share has room. It fails while an earlier loan of this kind is out. */
  tryBorrow(bytes: number): Release | undefined {
    const turn = this.#loan.tryTake(1);
    const loan = turn && this.#pool.tryTake(bytes);
    if (turn && loan) return both(loan, turn);
    turn?.();
    return undefined;
  }

  /** Waits for room. */
  async take(bytes: number): Promise<Release> {
    if (bytes <= this.share) return this.#own.take(bytes);
    const turn = await this.#loan.take(1);
    return both(await this.#pool.take(bytes), turn);
  }
}

const both = (first: Release, second: Release) => () => {
  first();
  second();
};

const MIB = 2 ** 20;

/**
 * What a message costs on its way: its body, and any outputs of a transform, for as long as it is held; its decoded value, until the sinks that read it
 * are done; and a copy in each request. These have a pool each, since a worker that had filled one pool with bodies
 * could make no request, and so never release them. Shares are parts of `worker.buffer_mib`.
 */
const STAGES = {
  bodies: { shares: 1, pool: 48 * MIB },
  outputs: { shares: 0.3, pool: 32 * MIB },
  values: { shares: 0.4, pool: 48 * MIB },
  requests: { shares: 0.2, pool: 32 * MIB },
};
type Stage = keyof typeof STAGES;

export class Budget {
  readonly #pipelineBytes: number;
  readonly #pools: Partial<Record<Stage, Semaphore>> = {};

  constructor(bufferBytes: number, pipelines: number) {
    this.#pipelineBytes = bufferBytes / pipelines;
  }

  /** For one of so many queues or sinks, among which a pipeline divides its share. */
  account(stage: Stage, among = 1): Account {
    const { shares, pool } = STAGES[stage];
    this.#pools[stage] ??= new Semaphore(pool);
    return new Account(Math.floor((this.#pipelineBytes * shares) / among), this.#pools[stage]);
  }
}
