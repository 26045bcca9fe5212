// Estimates how full a stream's newest segment is, which AMQP has no call for.
//
// Retention spares only the newest segment. RabbitMQ starts the next one as soon as an entry has filled the last, with a
// record of its own that takes one offset and is never delivered. So an entry that fills a segment is not safe until
// another follows it, and the gap in the offsets shows afterwards how much a segment takes, whatever a policy has set.
import type { Entry, Stored } from './journal-entry.ts';
import type { Tail } from './journal-tail.ts';

/** What a journal's first stream is declared with. */
export const SEGMENT_BYTES = 100_000;
/** No entry takes less on the broker's disk. */
const LEAST_BYTES = 200;
const SLACK_BYTES = 1000;
const MOST_STEP_BYTES = 500_000;

export type Size = NonNullable<Entry['size']>;

/** A segment that has taken more than this is too large to measure. */
const beyond = (limit: number) => Math.ceil(limit * 1.5) + SLACK_BYTES;

export class SegmentGauge {
  /** The bytes that were ever written, those in the newest segment if they are known, and what a segment is known to take. */
  size: Size;
  /** The offset of the message after the last gap that was seen. */
  segmentStart: number | undefined;
  #last: Pick<Stored, 'offset' | 'bytes'> | undefined;
  #added = 0;

  /** Goes on from what the last entry that counts says. */
  constructor(tail?: Tail, empty: Size = { total: 0, segment: 0, limit: SEGMENT_BYTES }) {
    const { top, last = -1 } = tail ?? {};
    const { size = empty, after = -1 } = top?.entry ?? {};
    const bytes = (last - after) * (top?.entry.size ? top.bytes : LEAST_BYTES);
    const isKnown = size.segment !== undefined && (last < 0 || tail?.hasNoGapFrom(after + 1));
    this.size = { ...size, total: size.total + bytes, segment: isKnown ? (size.segment ?? 0) + bytes : undefined };
    if (last >= 0) this.#last = { offset: last, bytes: top?.bytes ?? bytes };
  }

  add({ offset, bytes }: Pick<Stored, 'offset' | 'bytes'>): void {
    let { total, segment, limit } = this.size;
    if (this.#last && offset > this.#last.offset + 1) {
      if (segment !== undefined && segment > this.#last.bytes) limit = segment - this.#last.bytes;
      [segment, this.segmentStart] = [0, offset];
    }
    // More than a segment's worth has gone by with no gap, so segments are larger than was thought.
    if (segment === undefined && this.#added > limit * 1.2 + SLACK_BYTES) segment = beyond(limit);
    this.size = { total: total + bytes, segment: segment === undefined ? undefined : segment + bytes, limit };
    this.#last = { offset, bytes };
    this.#added += bytes;
  }

  /**
   * Whether the last message may have filled its segment, which any may until one has been measured. If it was the first
   * there, no other could do better.
   */
  get mayBeFull(): boolean {
    const { segment, limit } = this.size;
    if (segment === undefined) return true;
    const before = segment - (this.#last?.bytes ?? 0);
    return before > 0 && (segment > limit * 0.8 || !this.#isMeasured) && before < beyond(limit);
  }

  /** How many bytes to add at a time, to reach the segment's end soon and not go far past it. */
  get step(): number {
    const { segment = this.#added, limit } = this.size;
    return Math.ceil(Math.min(limit / 10, this.#isMeasured ? MOST_STEP_BYTES : segment / 4));
  }

  /** What the next stream starts from. A policy that set the size of these segments will set that of its own. */
  get successor(): Size {
    const { segment = 0, limit } = this.size;
    return { total: 0, segment: segment < beyond(limit) ? 0 : beyond(limit), limit };
  }

  get #isMeasured(): boolean {
    return this.size.limit !== SEGMENT_BYTES;
  }

  /** About how much the stream holds, given its oldest message. */
  bytesSince({ offset, entry }: Stored): number {
    const counted = entry?.size ? this.size.total - entry.size.total : offset < 2 ? this.size.total : 0;
    return Math.max(counted, ((this.#last?.offset ?? 0) - offset) * LEAST_BYTES);
  }
}
