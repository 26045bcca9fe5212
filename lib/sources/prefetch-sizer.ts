// How many messages to hold at once. A queue cannot say how large its next messages are, so the window starts small and
// follows what has just gone through it: their size, to stay within a budget of bytes, and their time in the worker, so
// that a slow worker does not sit on messages that another could take.
import { MESSAGE_BYTES } from '../pipeline/budget.ts';

/** At RabbitMQ's largest message size this is 1 GiB, so the budget is enforced as well. */
const FIRST_SIZE = 64;
const GROWTH = 8;
/** Aim to hold what can be written in this long, which is also well inside the time that a shutdown has. */
const HOLD_MS = 2000;
/** A change costs the source some work, so it has to be worth this factor. */
const WORTHWHILE = 1.5;

export interface Limits {
  count: number;
  bytes: number;
}

/** The widest window that small messages would not overflow, for when no size is known. */
export const fitting = ({ count, bytes }: Limits): number =>
  Math.max(1, Math.min(count, Math.floor(bytes / 2 / MESSAGE_BYTES)));

export class PrefetchSizer {
  size: number;
  readonly #limits: Limits;
  readonly #isAlone: boolean;
  #settled = 0;
  #settledMs = 0;
  /** The least time that messages have taken, which no smaller window would shorten. */
  #fastestMs = Number.POSITIVE_INFINITY;
  /** The size of the largest message that overflowed. It is forgotten once as many have settled as overflowed. */
  #largest = 0;
  #overflows = 0;

  /** With `isAlone`, no other worker could take the messages, and none is requeued, so only memory bounds the window. */
  constructor(limits: Limits, isAlone = false) {
    this.#limits = limits;
    this.#isAlone = isAlone;
    // Small whatever the cap. Each time a worker dies, all that it was sent comes one delivery nearer to a quorum queue's
    // limit, so it must be able to move its whole first window to the retry queue in a moment.
    this.size = Math.min(fitting(limits), FIRST_SIZE);
  }

  /** A message has been written or parked, this long after it was taken. */
  settled(ms: number): void {
    this.#settled++;
    this.#settledMs += ms;
    if (this.#overflows > 0 && --this.#overflows === 0) this.#largest = 0;
  }

  /** A message did not fit the budget and is requeued. The window stays small enough that it fits next time. */
  overflowed(bytes: number): void {
    this.size = 1;
    this.#settled = this.#settledMs = 0;
    this.#largest = Math.max(this.#largest, bytes);
    this.#overflows++;
  }

  /** Opens the window past messages that are stuck in it. Returns whether a new window of `size` fits beside them. */
  widen(held: Limits): boolean {
    const each = Math.max(MESSAGE_BYTES, this.#largest, held.bytes / held.count);
    const room = Math.min(this.#limits.count - held.count, (this.#limits.bytes - held.bytes) / each);
    const next = Math.floor(Math.min(this.size * GROWTH, room));
    if (next < 1) return false;
    this.size = next;
    return true;
  }

  /** Called when the window is full, with all that is held. Returns whether `size` has changed. */
  review(held: Limits): boolean {
    if (this.#settled < this.size / 2) return false;
    const ms = Math.max(1, this.#settledMs / this.#settled);
    this.#settled = this.#settledMs = 0;
    this.#fastestMs = this.size <= FIRST_SIZE ? ms : Math.min(this.#fastestMs, ms);

    const byTime = Math.max(FIRST_SIZE, (this.size * Math.max(HOLD_MS, 2 * this.#fastestMs)) / ms);
    const each = Math.max(MESSAGE_BYTES, this.#largest, held.bytes / held.count);
    // Half the budget, so that messages can grow.
    const wanted = Math.min(
      this.#isAlone ? Infinity : Math.min(this.size * GROWTH, byTime),
      this.#limits.bytes / 2 / each,
    );
    // The new window opens while the old one is still held.
    const room = Math.min(this.#limits.count - held.count, (this.#limits.bytes - held.bytes) / each);
    const next = Math.max(1, Math.floor(Math.min(wanted, room)));
    const changed = next >= this.size * WORTHWHILE || (wanted * WORTHWHILE <= this.size && next < this.size);
    if (changed) this.size = next;
    const prompt = ms * GROWTH <= HOLD_MS;
    return changed || (prompt && wanted >= this.#limits.count && this.#makeRoom());
  }

  /**
   * An old and a new window overlap, and together may not pass the cap, so a window of about half the cap could never
   * grow. It steps down to a tenth, beside which the next one can be nearly the whole cap.
   */
  #makeRoom(): boolean {
    const { count } = this.#limits;
    if (this.size < count * 0.4 || this.size > count * 0.6 || count < 10) return false;
    this.size = Math.floor(count / 10);
    return true;
  }
}
