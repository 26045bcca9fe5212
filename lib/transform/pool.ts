// Shares two processes among any number of pipelines. Those that are slow take turns in one, which leaves the other
// for the rest.
import type { Clock } from '../clock.ts';
import { MillraceError } from '../errors.ts';
import { Semaphore } from '../pipeline/semaphore.ts';
import type { Runner } from './runner.ts';

const PROCESSES = 2;
/** A batch is slow after this many ticks. One timer would also fire when it was the worker that had stalled. */
const SLOW_TICKS = 3;
const TICK_MS = 100;

/** How a process ended whose batch is not to blame. */
export const GAVE_WAY = 'gave way';

/** How a pipeline's last batch went. */
export interface LastRun {
  /** It took long, or it cost a process. */
  wasSlow: boolean;
  /** If so, the next batch gets a process that has run nothing else. */
  crashed: boolean;
}

export class Pool {
  readonly #start: () => Runner;
  readonly #clock: Clock;
  readonly #turns = new Semaphore(PROCESSES);
  readonly #slowTurn = new Semaphore(1);
  readonly #busy = new Set<Runner>();
  /** Each starts at first need. Slow pipelines use the front, so that they do not end the process that the rest use. */
  readonly #idle = Array<Runner | undefined>(PROCESSES).fill(undefined);
  #waiting = 0;
  isClosed = false;

  constructor(start: () => Runner, clock: Clock) {
    this.#start = start;
    this.#clock = clock;
  }

  async use<T>(last: LastRun, work: (runner: Runner) => Promise<T>): Promise<T> {
    let slowTurn = last.wasSlow ? await this.#slowTurn.take(1) : undefined;
    this.#waiting++;
    const turn = await this.#turns.take(1);
    this.#waiting--;
    let runner = last.wasSlow ? this.#idle.shift() : this.#idle.pop();
    let ticks = 0;
    const timer = this.#clock.every(TICK_MS, () => {
      if (!runner?.isRunning || ++ticks < SLOW_TICKS) return;
      slowTurn ??= this.#slowTurn.tryTake(1);
      if (!slowTurn && this.#waiting > 0) runner.end(GAVE_WAY);
    });
    try {
      if (this.isClosed) throw new MillraceError('stopped', 'The transforms have been stopped.');
      if (last.crashed) runner?.end('was stopped');
      if (!runner?.isAlive) runner = this.#start();
      this.#busy.add(runner);
      return await work(runner);
    } finally {
      timer.cancel();
      if (runner) this.#busy.delete(runner);
      last.wasSlow = ticks >= SLOW_TICKS || !runner?.isAlive;
      this.#idle[last.wasSlow ? 'unshift' : 'push'](runner);
      turn();
      slowTurn?.();
    }
  }

  close(): void {
    this.isClosed = true;
    for (const runner of [...this.#busy, ...this.#idle]) runner?.end('was stopped');
  }
}
