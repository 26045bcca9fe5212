// Tells when a journal should move to another stream. AMQP does not show policies, so it looks at what they do.
import type { JournalStream } from './journal-stream.ts';
import { SEGMENT_BYTES } from './segment-gauge.ts';

/** In bytes. */
export interface Bounds {
  /** The root's own retention keeps the segment before the newest only if no entry there is larger. */
  rootEntry: number;
  /** Far more than the root's own retention leaves, since that runs in the background. */
  root: number;
  continuation: number;
}

export const BOUNDS: Bounds = { rootEntry: 32_000, root: 2_000_000, continuation: 8_000_000 };

/** Each move adds an entry to the root for good, so large entries get more room. */
const ENTRIES_BETWEEN_MOVES = 256;
const MOST_ROOM = 8;

export class RetentionWatch {
  readonly #bounds: Bounds;
  readonly #warn: (text: string) => void;
  #looked: { total: number; segmentStart: number | undefined; again: boolean } | undefined;
  #isTrimmedTooSoon = false;
  #timesTooLong = 0;
  #hasWarned = false;

  constructor(bounds: Bounds, warn: (text: string) => void) {
    this.#bounds = bounds;
    this.#warn = warn;
  }

  isTooLargeForRoot(bytes: number): boolean {
    return bytes > this.#bounds.rootEntry;
  }

  isFull({ gauge, latestBytes }: JournalStream): boolean {
    const { continuation: least } = this.#bounds;
    return gauge.size.total > Math.min(Math.max(least, latestBytes * ENTRIES_BETWEEN_MOVES), least * MOST_ROOM);
  }

  /** What is wrong with the root, if anything. It asks the broker only when something may have changed. */
  async inspect(root: JournalStream): Promise<'unfit' | 'empty' | undefined> {
    const { size, segmentStart } = root.gauge;
    const grown = size.total - (this.#looked?.total ?? 0);
    const hasChanged = !this.#looked || segmentStart !== this.#looked.segmentStart || grown > this.#bounds.root / 4;
    if (!hasChanged && !this.#looked?.again) return this.#verdict;
    // Retention may not have run yet, so each change gets a second look.
    this.#looked = { total: size.total, segmentStart, again: hasChanged };

    const oldest = await root.oldest();
    if (!oldest) return 'empty';
    // The root's own retention may drop the segment before one that is nearly full.
    const { segment = SEGMENT_BYTES } = root.gauge.size;
    const isYoung = segment < SEGMENT_BYTES / 2 && segmentStart === root.gauge.segmentStart;
    const keepsOneSegment = isYoung && segmentStart !== undefined && oldest.offset >= segmentStart;
    const hasSmallSegments = root.gauge.size.limit < SEGMENT_BYTES / 2;
    if (keepsOneSegment && hasSmallSegments && !this.#hasWarned) {
      this.#hasWarned = true;
      this.#warn(
        `A policy gives the journal ${root.name} small segments and keeps only the newest. If this worker is killed ` +
          'just as one ends, the sink will need a rewind. Keep that policy from matching names that end in .journal.',
      );
    }
    // A continuation would get the same small segments.
    this.#isTrimmedTooSoon ||= keepsOneSegment && !hasSmallSegments;
    this.#timesTooLong = root.gauge.bytesSince(oldest) > this.#bounds.root ? this.#timesTooLong + 1 : 0;
    return this.#verdict;
  }

  get #verdict(): 'unfit' | undefined {
    return this.#isTrimmedTooSoon || this.#timesTooLong > 1 ? 'unfit' : undefined;
  }
}
