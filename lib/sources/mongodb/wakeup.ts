import type { Clock } from '../../clock.ts';

/** Lets tasks wait for conditions, which are checked each time that `check` is called. */
export class Wakeup {
  /** Ends any wait, at the next `check`. */
  readonly signal: AbortSignal;
  readonly #clock: Clock;
  readonly #checks = new Set<() => void>();

  constructor(clock: Clock, signal: AbortSignal) {
    this.#clock = clock;
    this.signal = signal;
  }

  check(): void {
    for (const check of this.#checks) check();
  }

  async until(condition: () => boolean, mostMs?: number): Promise<void> {
    const done = () => this.signal.aborted || condition();
    if (done()) return;
    await new Promise<void>((resolve) => {
      const end = () => {
        this.#checks.delete(check);
        timer?.cancel();
        resolve();
      };
      const timer = mostMs === undefined ? undefined : this.#clock.after(mostMs, end);
      const check = () => done() && end();
      this.#checks.add(check);
    });
  }
}
