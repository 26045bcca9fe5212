// Makes a stream that anyone may append to into a record that has one owner.
//
// Each entry is whole, and has a number higher than any that its writer saw. The first entry with a number counts, and any
// other with that number or a lower one does not. A writer reads its own entry back to learn which it is. So to take over is
// to write the same thing again, and an owner that has been replaced can record nothing more.
import { randomUUID } from 'node:crypto';
import { MillraceError } from '../../../errors.ts';
import { unlessAborted } from '../../../waiting.ts';
import type { Append, Entry, JournalStore, Stored } from './journal-entry.ts';
import { Tail } from './journal-tail.ts';
import { SegmentGauge, type Size } from './segment-gauge.ts';

export type Content = Pick<Entry, 'position' | 'movedTo' | 'unused'>;

/** More than it takes to pass from one segment to the next. */
const MOST_REPEATS = 60;

export const takenOver = () => new MillraceError('taken_over', 'Another worker, or a rewind, has taken it over.');

export class JournalStream {
  readonly name: string;
  /** Aborted when the stream is left, fails, or is taken over. */
  readonly over = new AbortController();
  gauge = new SegmentGauge();
  readonly #store: JournalStore;
  readonly #tail = new Tail();
  #append: Append | undefined;
  #awaited: { id: string; counted(counts: boolean): void } | undefined;
  #isOpen = false;
  #isOwned = false;

  constructor(store: JournalStore, name: string) {
    this.#store = store;
    this.name = name;
  }

  /** The last entry that counts. */
  get latest(): Entry | undefined {
    return this.#tail.latest;
  }

  get latestBytes(): number {
    return this.#tail.top?.bytes ?? 0;
  }

  /** Whether there is such a stream. A writer that is shown nothing makes sure of that, since a slow broker looks the same. */
  async open(as: 'reader' | 'writer', empty?: Size): Promise<boolean> {
    this.#append = await this.#unlessOver(this.#store.follow(this.name, (stored) => this.#see(stored), this.over));
    if (!this.#append) return false;
    const tail = this.#tail;
    if (tail.last === undefined && as === 'writer') await this.#send({ number: 0 });
    await this.#unlessOver(tail.readBack(this.#store, this.name));
    this.gauge = new SegmentGauge(tail, empty);
    this.#isOpen = true;
    return true;
  }

  /** Writes what follows `seen`, which was `latest`. Resolves to whether it counts. */
  async write(seen: Entry | undefined, content: Content, padding = 0): Promise<boolean> {
    const { isSettled, top, last = 0 } = this.#tail;
    if (seen !== this.latest) return false;
    if (isSettled) return this.#send({ number: (seen?.number ?? 0) + 1, after: last, ...content }, padding);
    // Retention has taken numbers that a replaced owner may yet repeat. Each took an offset, so this one is above them all.
    // It has no position, since by the time that it lands a rival may have gone further.
    await this.#send({ number: Math.max(last + 1, top?.entry.number ?? 0) + 1, after: last });
    return false;
  }

  /** Repeats the last entry, until it is the stream's last message and lies in the segment that retention spares. */
  async secure({ atLeastOnce = false } = {}): Promise<void> {
    const seen = this.latest;
    for (let repeats = 0, latest = seen; latest && repeats < MOST_REPEATS; repeats++, latest = this.latest) {
      const { mayBeFull, step } = this.gauge;
      // Only once for what others have written, since a binding may never stop.
      const isDue = mayBeFull || (repeats === 0 && (atLeastOnce || this.#tail.top?.offset !== this.#tail.last));
      if (!isDue || latest.movedTo !== seen?.movedTo) return;
      const { position, movedTo, unused } = latest;
      // Spaces after the JSON bring the segment's end within a few entries.
      await this.write(latest, { position, movedTo, unused }, mayBeFull ? step : 0);
    }
  }

  async oldest(): Promise<Stored | undefined> {
    let oldest: Stored | undefined;
    await this.#unlessOver(this.#store.read(this.name, 0, 0, (stored) => (oldest ??= stored)));
    return oldest;
  }

  #see(stored: Stored): void {
    if (this.over.signal.aborted) return;
    const before = this.latest;
    this.#tail.add(stored);
    this.gauge.add(stored);
    const { entry } = stored;
    if (!entry) return;
    const counts = entry === this.latest;
    if (entry.id === this.#awaited?.id) {
      // Here and not after the wait, since a rival's entry may be next in this same read.
      this.#isOwned ||= counts;
      this.#awaited.counted(counts);
    } else if (counts && this.#isOpen && (before?.movedTo ? !entry.movedTo : this.#isOwned)) {
      // Any owner may point the way to where the journal has moved. Only a rewind brings it back.
      this.over.abort(takenOver());
    }
  }

  async #send(fields: Omit<Entry, 'id'>, padding = 0): Promise<boolean> {
    this.over.signal.throwIfAborted();
    const id = randomUUID();
    const { promise, resolve } = Promise.withResolvers<boolean>();
    this.#awaited = { id, counted: resolve };
    const size = fields.number > 0 ? this.gauge.size : undefined;
    this.#append?.(JSON.stringify({ id, ...fields, size }) + ' '.repeat(padding), promise);
    return this.#unlessOver(promise);
  }

  async #unlessOver<T>(work: Promise<T>): Promise<T> {
    const done = await unlessAborted(
      this.over.signal,
      work.then((value) => ({ value })),
    );
    if (!done) throw this.over.signal.reason;
    return done.value;
  }
}
