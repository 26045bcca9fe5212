// Counts the copies of each numbered message in each sink, in two bytes a message and sink.
import { bodyOf, type FlawOf, idOf, numberOf, type Range } from './messages.ts';

/** The table `added` joins the config in a run with incidents. */
export type SoakSink = 'pubsub' | 'bigquery' | 'added';
export type PerSink = Record<SoakSink, number>;

const MOST_COPIES = 0xffff;

export const perSink = <Value>(of: (sink: SoakSink) => Value): Record<SoakSink, Value> => ({
  pubsub: of('pubsub'),
  bigquery: of('bigquery'),
  added: of('added'),
});

export class Ledger {
  /** Those that should get every message. */
  readonly sinks = new Set<SoakSink>(['pubsub', 'bigquery']);
  /** For each partition, how many messages with no flaw are in the sink. */
  readonly arrived: Record<SoakSink, number[]>;
  /** Arrivals whose id and body are not those of any message. */
  altered = 0;
  /** First copies that came after a later message of their key. */
  outOfOrder = 0;
  readonly #flawOf: FlawOf;
  readonly #copies: Record<SoakSink, Uint16Array>;
  /** For each partition, the latest offset of each key, and a byte for each offset that says whether it has come. */
  readonly #order: { latest: Map<string, number>; seen: Uint8Array }[];

  constructor(messages: number, partitions = 1, flawOf: FlawOf = () => undefined) {
    this.#flawOf = flawOf;
    this.#copies = perSink(() => new Uint16Array(messages));
    this.arrived = perSink(() => Array<number>(partitions).fill(0));
    // What the producer sends again takes further offsets.
    const offsets = 2 * Math.ceil(messages / partitions);
    this.#order = Array.from({ length: partitions }, () => ({ latest: new Map(), seen: new Uint8Array(offsets) }));
  }

  record(sink: SoakSink, id: string, body: string): void {
    const number = numberOf(id);
    const before = this.#copies[sink][number];
    if (before === undefined || id !== idOf(number) || body !== bodyOf(number)) {
      this.altered++;
      return;
    }
    this.#copies[sink][number] = Math.min(before + 1, MOST_COPIES);
    const arrived = this.arrived[sink];
    if (before === 0 && !this.#flawOf(number)) (arrived[number % arrived.length] as number)++;
  }

  recordOrder(id: string, key: string, offset: number): void {
    const number = numberOf(id);
    // A message that was parked before Pub/Sub got it is late by design.
    if (this.#flawOf(number) === 'throws') return;
    const order = this.#order[number % this.#order.length];
    if (!order || order.seen[offset]) return;
    order.seen[offset] = 1;
    // A missing offset or key counts too, since nothing could be checked without them.
    if (key && offset > (order.latest.get(key) ?? -1)) order.latest.set(key, offset);
    else this.outOfOrder++;
  }

  missing(): PerSink {
    return this.#sum(undefined, (copies) => Number(copies === 0));
  }

  duplicates(range?: Range): PerSink {
    return this.#sum(range, (copies) => Math.max(0, copies - 1));
  }

  #sum(range: Range | undefined, count: (copies: number) => number): PerSink {
    return perSink((sink) =>
      this.sinks.has(sink)
        ? this.#copies[sink].subarray(range?.from, range?.to).reduce((sum, copies) => sum + count(copies), 0)
        : 0,
    );
  }
}
