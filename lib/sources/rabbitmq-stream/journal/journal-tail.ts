// Finds the last entry that counts from a stream's newest messages, with the verdict that reading them all would give.
//
// That entry is the first with the highest number. What has been read settles it, provided it has no holes, if
//
//   it begins at offset 0, or
//   an entry's `after` reaches back to where it begins: nothing earlier then has so high a number, or
//   it has more entries than there are writers: each has one under way, so only that many can follow the last that counts.
//
// The third is for old entries, which have no `after`. If none holds and retention has taken the rest, what is left may be a
// replaced owner's late entry, whose position would double rows. It is then taken for no position at all.
import { type Entry, type JournalStore, Overtaken, type Stored } from './journal-entry.ts';

const MOST_WRITERS = 250;
const WIDEN = 8;

export class Tail {
  /** The first entry with the highest number, of those that have been read. */
  top: (Stored & { entry: Entry }) | undefined;
  /** The highest offset that has been read. */
  last: number | undefined;
  /** Every message from here on has been read. */
  #from = Number.POSITIVE_INFINITY;
  #vouchedUpTo = -1;
  #entries = 0;
  #messages = 0;
  #first = Number.POSITIVE_INFINITY;
  #isTrusted = false;

  get isSettled(): boolean {
    return this.#isTrusted || this.#vouchedUpTo + 1 >= this.#from || this.#entries > MOST_WRITERS;
  }

  /** The last entry that counts. Undefined if there is none, or if it cannot be told. */
  get latest(): Entry | undefined {
    return this.isSettled ? this.top?.entry : undefined;
  }

  /** Whether a message has been read at every offset from this one on. */
  hasNoGapFrom(offset: number): boolean {
    return this.#first <= offset && this.#first + this.#messages - 1 === this.last;
  }

  /** In any order. */
  add(stored: Stored): void {
    const { offset, entry } = stored;
    if (this.last === undefined) this.#from = offset;
    this.last = Math.max(this.last ?? 0, offset);
    this.#first = Math.min(this.#first, offset);
    this.#messages++;
    if (!entry?.number) return;
    this.#entries++;
    this.#vouchedUpTo = Math.max(this.#vouchedUpTo, entry.after ?? -1);
    const higher = entry.number - (this.top?.entry.number ?? 0);
    if (higher > 0 || (higher === 0 && offset < (this.top?.offset ?? 0))) this.top = { ...stored, entry };
  }

  /** Reads further back each time, until it is settled or nothing older is kept. */
  async readBack(store: Pick<JournalStore, 'read'>, name: string): Promise<void> {
    if (this.last === undefined) return;
    for (let [span, end] = [1, this.#from]; !this.isSettled; span *= WIDEN) {
      const from = Math.max(0, this.#from - span);
      let first = Number.POSITIVE_INFINITY;
      await store.read(name, from, end, (stored) => {
        first = Math.min(first, stored.offset);
        if (stored.offset < end) this.add(stored);
      });
      if (first > end) throw new Overtaken(name);
      // Retention deletes whole segments, and each but the first begins with a record of RabbitMQ's, which takes an offset.
      [end, this.#from] = [first, Math.min(this.#from, Math.max(from, first - 1))];
      // Old entries cannot be checked any further, and the release that wrote them took what was left as it was.
      if (from === 0) this.#isTrusted = this.top !== undefined && this.top.entry.after === undefined;
      if (from === 0) return;
    }
  }
}
