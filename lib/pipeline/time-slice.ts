// Shares the event loop among pipelines. A small compressed body can take a tenth of a second to inflate, parse and
// convert, and one pipeline can have thousands of them waiting.
import { setImmediate } from 'node:timers/promises';
import type { Clock } from '../clock.ts';

const SLICE_MS = 20;
/** A message needs several turns of the event loop. After a step this long, the others get time for all of them. */
const LONG_STEP_MS = 40;
const REST_MS = 30;

/** One for each worker. Pipelines that have used up their slice resume one at a time, in order. */
export class Scheduler {
  readonly #clock: Clock;
  #pipelines = 0;
  #last: Promise<unknown> = Promise.resolve();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** For one more pipeline. */
  slice(): TimeSlice {
    this.#pipelines++;
    return new TimeSlice(this.#clock, (stepMs) => {
      const rests = stepMs >= LONG_STEP_MS && this.#pipelines > 1;
      this.#last = this.#last.then(() => (rests ? this.#clock.pause(REST_MS) : setImmediate()));
      return this.#last;
    });
  }
}

/** Use it as `while (slice.spent) await slice.spent; slice.run(step)`, which costs no promise until time is up. */
export class TimeSlice {
  /** Set while the pipeline has to wait for its next slice. */
  spent: Promise<void> | undefined;
  readonly #clock: Clock;
  readonly #next: (stepMs: number) => Promise<unknown>;
  #usedMs = 0;

  constructor(clock: Clock, next: (stepMs: number) => Promise<unknown>) {
    this.#clock = clock;
    this.#next = next;
  }

  run<T>(step: () => T): T {
    const began = this.#clock.monotonic();
    try {
      return step();
    } finally {
      const stepMs = this.#clock.monotonic() - began;
      this.#usedMs += stepMs;
      if (this.#usedMs >= SLICE_MS) {
        this.#usedMs = 0;
        this.spent = this.#next(stepMs).then(() => (this.spent = undefined));
      }
    }
  }
}
