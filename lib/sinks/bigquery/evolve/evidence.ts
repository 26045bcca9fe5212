// Keeps samples of one table's rows that had gaps, until there is enough evidence to choose types by. What does not fit
// in memory is not lost: its rows name their gaps, and later rows or a backfill bring the evidence again.
import type { Clock } from '../../../clock.ts';
import { compact } from '../../../compact.ts';
import { decode, type WithBody } from '../../../decode/index.ts';
import type { Message } from '../../../message.ts';
import { ChangedTypes } from './changed-types.ts';
import type { RowGaps } from './gaps.ts';
import type { Verdicts } from './sightings.ts';

/** A field gets its column after so many values and a few seconds, or else after the longer wait. */
const ENOUGH_VALUES = 50;
const SHORT_WAIT_MS = 3000;
const LONG_WAIT_MS = 20_000;

const MIB = 2 ** 20;
/** Half of each is kept for rows with a field that has no sample yet. */
const TABLE_BYTES = 6 * MIB;
const WORKER_BYTES = 32 * MIB;
/** What a sample takes besides its text, and what each name in it does. */
const [SAMPLE_BYTES, NAME_BYTES] = [2000, 400];
const MAX_RESTING = 200;

/** The bytes of samples that each worker holds. A worker is known here by its clock. */
const held = new WeakMap<Clock, number>();

interface Sample {
  message: WithBody;
  bytes: number;
  /** The gaps for which it is kept. */
  names: string[];
}

export interface Case extends Verdicts {
  samples: WithBody[];
  names: ReadonlySet<string>;
}

export class Evidence {
  readonly #clock: Clock;
  readonly #changedTypes = new ChangedTypes();
  readonly #tallies = new Map<string, { count: number; since: number; hasChanged: boolean }>();
  /** Gaps that have just been dealt with. BigQuery may not show their columns yet, or a cap may keep them out. */
  readonly #resting = new Map<string, { until: number; hasChanged: boolean }>();
  #samples: Sample[] = [];
  #bytes = 0;
  #rows = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get isEmpty(): boolean {
    return this.#tallies.size === 0;
  }

  /** Told of each batch that is stored, with the gaps of those rows that have any. */
  see(rows: number, gaps: ReadonlyMap<Message, RowGaps>): void {
    this.#rows += rows;
    if (gaps.size === 0) return;
    const now = this.#clock.monotonic();
    for (const [name, { until }] of this.#resting) if (now >= until) this.#resting.delete(name);
    const needsMore = (name: string) => (this.#tallies.get(name)?.count ?? 0) < ENOUGH_VALUES;
    for (const [message, { pending = [], misfits = [] }] of gaps) {
      const changed = [...misfits].filter((name) => this.#changedTypes.lasts(name, now, this.#rows));
      // That a field has just got its column is no reason to overlook a change of its type.
      const names = [
        ...[...pending].filter((name) => !this.#resting.has(name)),
        ...changed.filter((name) => !this.#resting.get(name)?.hasChanged),
      ].filter(needsMore);
      if (names.length === 0 || !this.#keep(message, names)) continue;
      for (const name of names) {
        const tally = this.#tallies.get(name) ?? { count: 0, since: now, hasChanged: false };
        tally.count++;
        tally.hasChanged ||= changed.includes(name);
        this.#tallies.set(name, tally);
      }
    }
  }

  /** The gaps that have waited long enough, if there are any. */
  due(): Case | undefined {
    const now = this.#clock.monotonic();
    const ripe = [...this.#tallies].filter(
      ([, { count, since }]) => now - since >= (count >= ENOUGH_VALUES ? SHORT_WAIT_MS : LONG_WAIT_MS),
    );
    if (ripe.length === 0) return undefined;
    const names = new Set(ripe.map(([name]) => name));
    const changed = new Set(ripe.filter(([, { hasChanged }]) => hasChanged).map(([name]) => name));
    return {
      samples: this.#samples.map(({ message }) => message),
      names,
      isNew: (name) => names.has(name),
      hasChanged: (name) => changed.has(name),
    };
  }

  /** Lets go of a case's evidence, and gathers no more for its usual gaps for a while. */
  close({ names }: Pick<Case, 'names'>, restMs: number): void {
    const until = this.#clock.monotonic() + restMs;
    for (const name of names) {
      const { count = 0, hasChanged = false } = this.#tallies.get(name) ?? {};
      if (count > 1 && this.#resting.size < MAX_RESTING) this.#resting.set(name, { until, hasChanged });
      this.#tallies.delete(name);
      this.#changedTypes.forget(name);
    }
    this.#retain((sample) => sample.names.some((name) => this.#tallies.has(name)));
  }

  clear(): void {
    this.#tallies.clear();
    this.#retain(() => false);
  }

  #retain(keeps: (sample: Sample) => boolean): void {
    this.#samples = this.#samples.filter(keeps);
    this.#charge(this.#samples.reduce((sum, { bytes }) => sum + bytes, 0) - this.#bytes);
  }

  #charge(bytes: number): void {
    this.#bytes += bytes;
    held.set(this.#clock, (held.get(this.#clock) ?? 0) + bytes);
  }

  /** A sample may pass the limits by its own size, or else a large body would never get its columns. */
  #keep(message: Message, names: string[]): boolean {
    const share = names.some((name) => !this.#tallies.has(name)) ? 1 : 0.5;
    if (this.#bytes >= share * TABLE_BYTES || (held.get(this.#clock) ?? 0) >= share * WORKER_BYTES) return false;
    const { body, contentType, contentEncoding, headers, format } = message;
    // By the inflated size, which bounds the work of reading the samples too.
    const { textBytes } = message.decoded ?? decode(message);
    const headerBytes = headers ? JSON.stringify(headers).length : 0;
    const bytes = Math.max(body.length, textBytes) + headerBytes + SAMPLE_BYTES + names.length * NAME_BYTES;
    this.#samples.push({
      message: { body: compact(body), contentType, contentEncoding, headers, format },
      bytes,
      names,
    });
    this.#charge(bytes);
    return true;
  }
}
