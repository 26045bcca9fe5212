// When to give up a write stream that keeps failing. BigQuery can end one by itself, and does not say so in any one way.
// A project may create only 10,000 an hour, and each takeover needs one, so a failing table must not spend them.
import type { Clock } from '../../clock.ts';
import type { Outcome } from '../sink.ts';

const FAILURES = 3;
const FIRST_MS = 2000;
const LONGEST_MS = 600_000;
/** A request that BigQuery calls invalid is far more often a bad row's fault, and finding that takes many such failures. */
const INVALID_MS = 60_000;

export class Patience {
  readonly #clock: Clock;
  #failing: { count: number; since: number } | undefined;
  #ms = FIRST_MS;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get isFirstFailure(): boolean {
    return this.#failing?.count === 1;
  }

  /** Told how each append ends. If a new stream does no better, the next gets twice as long. */
  runsOut(outcome: Outcome): boolean {
    if (outcome.kind === 'accepted') this.#ms = FIRST_MS;
    if (outcome.kind !== 'retry') {
      this.#failing = undefined;
      return false;
    }
    const now = this.#clock.monotonic();
    this.#failing ??= { count: 0, since: now };
    const ms = Math.max(this.#ms, outcome.invalid ? INVALID_MS : 0);
    if (++this.#failing.count < FAILURES || now - this.#failing.since < ms) return false;
    [this.#failing, this.#ms] = [undefined, Math.min(LONGEST_MS, 2 * ms)];
    return true;
  }
}
