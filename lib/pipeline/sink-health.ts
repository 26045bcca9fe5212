// Whether a sink is failing, and when it may be tried again.
//
// A failure starts a new round: a pause, then one batch as a probe. Writes from an earlier round count for their own
// outputs only, so that many failing together back off once. An accepted probe opens all the slots again.
import { backoffMs } from '../backoff.ts';
import type { Clock, Timer } from '../clock.ts';
import { failedAttempt, type Outcome, type Retry, type Sink } from '../sinks/sink.ts';
import type { PipelineEvent } from './events.ts';

/** The longest wait between attempts once the worker has only seconds left. */
const HURRIED_BACKOFF_MS = 250;
/** Between probes with messages that have not been tried on their own. */
const SEARCH_MS = 100;
/** Fewer failures in a row may be the work of a bad message or two. */
const FAILURES_TO_BLAME_SINK = 3;
const ANSWER_MS = 5000;

/** Nothing was stored, and a message may be why. */
export const isRefusal = ({ suspicion }: Retry): boolean => suspicion !== undefined && suspicion.odds !== 'unlikely';

/** Of the answer to an empty request. Google calls one invalid, which is answer enough. */
export const isOutage = (outcome: Outcome): outcome is Retry => outcome.kind === 'retry' && !outcome.invalid;

export interface HealthParts {
  sink: Sink;
  clock: Clock;
  emit(event: PipelineEvent): void;
}

export class SinkHealth {
  /** Set while the sink is failing. */
  problem: string | undefined;
  /** The sink refuses all that it has been given, which only other messages can tell from an outage. */
  isSearching = false;
  readonly #parts: HealthParts;
  readonly #onResume: () => void;
  #round = 0;
  #failures = 0;
  #probing = false;
  #hasFailed = false;
  #pause: Timer | undefined;
  #hurried = false;

  constructor(parts: HealthParts, onResume: () => void) {
    this.#parts = parts;
    this.#onResume = onResume;
  }

  get mayWrite(): boolean {
    return !this.#pause && !this.#probing;
  }

  /** Returns the round, for `end`. */
  begin(): number {
    this.#probing = this.#failures > 0;
    return this.#round;
  }

  /** Returns whether the write's outcome speaks for the sink as it is now. */
  end(round: number): boolean {
    if (round === this.#round) this.#probing = false;
    return round === this.#round;
  }

  failed(
    failure: Retry,
    { isCurrent, hasUntried, held }: { isCurrent: boolean; hasUntried: boolean; held: number },
  ): void {
    const { sink, clock, emit } = this.#parts;
    const { problem, fix, details } = failure;
    if (isCurrent) {
      this.#round++;
      this.#failures++;
      const ms = hasUntried ? SEARCH_MS : backoffMs(this.#failures);
      this.#pause = clock.after(this.#hurried ? Math.min(ms, HURRIED_BACKOFF_MS) : ms, () => this.#resume());
      if (!isRefusal(failure) || this.#failures >= FAILURES_TO_BLAME_SINK) this.problem = problem;
    }
    const failing = !isRefusal(failure) || this.problem !== undefined;
    this.#hasFailed ||= this.problem !== undefined;
    emit({ type: 'write-failed', sink: sink.name, held, failing, failure: { problem, fix, details } });
  }

  recover(): void {
    if (this.#hasFailed) this.#parts.emit({ type: 'sink-recovered', sink: this.#parts.sink.name });
    this.#hasFailed = false;
    this.answers();
  }

  /** Enough to try messages again. A sink that is over its quota may answer an empty request too. */
  answers(): void {
    this.problem = undefined;
    this.#failures = 0;
    this.isSearching = false;
  }

  /** Why the sink could take no message now, if so. It sends an empty request, and settles within a few seconds. */
  async ask(): Promise<string | undefined> {
    const { sink, clock } = this.#parts;
    const written = sink.write([]).catch((error) => failedAttempt(error, sink.name));
    const outcome = await clock.within(ANSWER_MS, written);
    if (!outcome) return `The sink ${sink.name} does not answer.`;
    return isOutage(outcome) ? `${outcome.problem}.` : undefined;
  }

  /** Cuts the pauses short, for shutdown. */
  hurry(): void {
    this.#hurried = true;
    this.#resume();
  }

  close(): void {
    this.#pause?.cancel();
  }

  #resume(): void {
    this.#pause?.cancel();
    this.#pause = undefined;
    this.#onResume();
  }
}
