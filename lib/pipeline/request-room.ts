// The memory for one writer's requests. A share or a loan may have room for only one large request at a time, while the pool
// lies idle. A request ends by its deadline and never has to be recalled, so it may also have what the pool can spare.
import type { Account } from './budget.ts';
import type { Release } from './semaphore.ts';

interface Waiter {
  bytes: number;
  /** Ends its wait for the share or a loan. */
  leave: AbortController;
  spare?: Release | undefined;
}

export class RequestRoom {
  readonly #memory: Account;
  /** Oldest first. */
  readonly #waiting = new Set<Waiter>();

  constructor(memory: Account) {
    this.#memory = memory;
  }

  tryTake(bytes: number): Release | undefined {
    return this.#memory.tryTake(bytes) ?? this.#memory.trySpare(bytes);
  }

  /** Undefined if the wait is interrupted. */
  async take(bytes: number): Promise<Release | undefined> {
    const waiter: Waiter = { bytes, leave: new AbortController() };
    this.#waiting.add(waiter);
    const room = await this.#memory.take(bytes, waiter.leave.signal).catch(() => undefined);
    this.#waiting.delete(waiter);
    if (!room) return waiter.spare;
    if (waiter.spare) {
      // It was given both in the same moment.
      waiter.spare();
      this.useSpare();
    }
    return room;
  }

  /** Call it when a request has ended. */
  useSpare(): void {
    for (const waiter of this.#waiting) {
      waiter.spare = this.#memory.trySpare(waiter.bytes);
      if (!waiter.spare) return;
      this.#waiting.delete(waiter);
      waiter.leave.abort();
    }
  }

  interrupt(): void {
    for (const { leave } of this.#waiting) leave.abort();
    this.#waiting.clear();
  }
}
