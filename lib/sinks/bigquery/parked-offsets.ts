// The offsets of one partition that a table has passed without their rows, because the messages were parked.
//
// A parked copy cannot be trusted to be the only one, or to be still wanted: a worker may die after parking a message, and
// its successor park it again or write it. So a replay is written only if its offset is here, and the append that writes it
// takes it out. Where it is not known what was parked, as before a table's start, every offset is here.
import { deflateSync, inflateSync } from 'node:zlib';
import type { Checkpoint, StoredParked } from '../../sources/checkpoint.ts';

export class ParkedOffsets {
  readonly #incarnation: number | undefined;
  /** Ascending, in pairs: the first offset of a range, and the one after its last. */
  readonly #bounds: number[];
  #packed: string | undefined;

  constructor({ next, parked }: Checkpoint) {
    let bound = 0;
    const steps: number[] = parked?.offsets
      ? JSON.parse(inflateSync(Buffer.from(parked.offsets, 'base64')).toString())
      : [];
    this.#bounds = steps.map((step) => (bound += step));
    this.#incarnation = parked?.incarnation;
    // A rewind has skipped these, or a worker that keeps no such record has passed them.
    this.#set(parked?.before ?? 0, next, true);
  }

  get ranges(): number {
    return this.#bounds.length / 2;
  }

  has(offset: number): boolean {
    return this.#countBelow(offset + 1) % 2 === 1;
  }

  add(from: number, end = from + 1): void {
    this.#set(from, end, true);
  }

  delete(from: number, end = from + 1): void {
    this.#set(from, end, false);
  }

  /** For a checkpoint that is at `before`. */
  toStored(before: number): StoredParked {
    const steps = () => JSON.stringify(this.#bounds.map((bound, index, all) => bound - (all[index - 1] ?? 0)));
    this.#packed ??= this.ranges > 0 ? deflateSync(steps(), { level: 1 }).toString('base64') : '';
    return { before, offsets: this.#packed, incarnation: this.#incarnation };
  }

  #set(from: number, end: number, isIn: boolean): void {
    if (from >= end) return;
    const [first, last] = [this.#countBelow(from), this.#countBelow(end + 1)];
    const isOtherwise = (index: number) => (index % 2 === 1) !== isIn;
    this.#bounds.splice(
      first,
      last - first,
      ...(isOtherwise(first) ? [from] : []),
      ...(isOtherwise(last) ? [end] : []),
    );
    this.#packed = undefined;
  }

  #countBelow(offset: number): number {
    let [low, high] = [0, this.#bounds.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((this.#bounds[middle] as number) < offset) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
