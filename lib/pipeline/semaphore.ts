/** Gives the room back. Call it once. */
export interface Release {
  (): void;
  /** The room was borrowed for one large thing. */
  readonly isLoan?: true;
}

/** Hands out room in the order in which it was asked for. */
export class Semaphore {
  readonly size: number;
  readonly #low: number;
  #used = 0;
  readonly #waiting: { amount: number; grant(release: Release): void }[] = [];

  /** Any amount fits while no more than `low` is taken, or one that is larger than the whole could never pass. */
  constructor(size: number, low = 0) {
    this.size = size;
    this.#low = low;
  }

  get free(): number {
    return this.size - this.#used;
  }

  /** Undefined if there is no room, or others are waiting for it. */
  tryTake(amount: number): Release | undefined {
    return this.#waiting.length === 0 && this.#fits(amount) ? this.#take(amount) : undefined;
  }

  /** Rejects if the signal fires first. */
  take(amount: number, signal?: AbortSignal): Promise<Release> {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const giveUp = () => {
        this.#waiting.splice(this.#waiting.indexOf(waiter), 1);
        reject(signal?.reason);
        this.#serve();
      };
      const grant = (release: Release) => {
        signal?.removeEventListener('abort', giveUp);
        resolve(release);
      };
      const waiter = { amount, grant };
      signal?.addEventListener('abort', giveUp);
      this.#waiting.push(waiter);
      this.#serve();
    });
  }

  #fits(amount: number): boolean {
    return this.#used <= this.#low || this.#used + amount <= this.size;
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
