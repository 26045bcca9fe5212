// Chooses how each message goes to a sink: once and in order, in the order of its key, or as fast as it can.
import { describe, stackOf } from '../errors.ts';
import { ExactlyOnce } from '../sinks/bigquery/exactly-once.ts';
import type { Sink } from '../sinks/sink.ts';
import type { Committer, Journal, PartitionRef } from '../sources/checkpoint.ts';
import type { Journey, Leg } from './journey.ts';
import { OrderedWriter } from './ordered-writer.ts';
import { SinkWriter, type SinkWriterParts } from './sink-writer.ts';

const markOf = ({ journey }: Leg<unknown>) => journey.delivery.position?.offset ?? { next: 0 };

export class Writers<Item extends Leg<unknown>> {
  readonly sink: Sink;
  readonly #parts: SinkWriterParts<Item>;
  readonly #partitions = new WeakMap<PartitionRef, ExactlyOnce>();
  readonly #plain: SinkWriter<Item>;
  readonly #byKey: OrderedWriter<string, Item> | undefined;
  readonly #once: OrderedWriter<ExactlyOnce, Item> | undefined;
  /** A replay has no place in a partition, but its rows still go together, so that one that is parked again has none. */
  readonly #replays: OrderedWriter<'replays', Item> | undefined;

  constructor(parts: SinkWriterParts<Item>) {
    const { sink } = parts;
    this.sink = sink;
    this.#parts = parts;
    this.#plain = new SinkWriter(parts);
    this.#byKey =
      sink.orderingKeyOf &&
      new OrderedWriter({
        ...parts,
        unitOf: (leg) => leg,
        write: (key, legs) =>
          sink.write(
            legs.map(({ message }) => message),
            key,
          ),
      });
    const whole = { ...parts, unitOf: ({ journey }: Item) => journey };
    this.#once =
      sink.writeStreams &&
      new OrderedWriter({
        ...whole,
        blocker: (committer, leg) => committer.blocker(markOf(leg)),
        write: (committer, legs) => committer.write(legs.map((leg) => ({ message: leg.message, mark: markOf(leg) }))),
        refused: (leg, refusal) => {
          this.awaitParking(leg.journey);
          parts.refused(leg, refusal);
        },
      });
    this.#replays =
      sink.writeStreams &&
      new OrderedWriter({ ...whole, write: (_, legs) => sink.write(legs.map(({ message }) => message)) });
  }

  get problem(): string | undefined {
    return this.#once?.problem ?? this.#replays?.problem ?? this.#byKey?.problem ?? this.#plain.problem;
  }

  get needsOtherMessages(): boolean {
    return this.#plain.needsOtherMessages;
  }

  /** Takes the leg if its order matters. It must be offered in the source's order, so before it waits to be decoded. */
  addIfOrdered(leg: Item): boolean {
    if (this.#once) {
      const committer = this.#cursorOf(leg.journey);
      if (committer) this.#once.add(committer, leg);
      else this.#replays?.add('replays', leg);
      return true;
    }
    try {
      const key = this.sink.orderingKeyOf?.(leg.message);
      if (key === undefined) return false;
      this.#byKey?.add(key, leg);
    } catch (error) {
      this.#parts.refused(leg, { reason: 'internal_error', detail: describe(error), stack: stackOf(error) });
    }
    return true;
  }

  add(leg: Item): void {
    this.#plain.add(leg);
  }

  /** The message will be parked for this sink, in place of being written. */
  awaitParking(journey: Journey): void {
    const { position } = journey.delivery;
    if (position) this.#cursorOf(journey)?.awaitParking(position.offset, journey.parked);
  }

  async takeOver(partition: PartitionRef, journal: Journal): Promise<Committer | undefined> {
    const { name, writeStreams } = this.sink;
    if (!writeStreams) return undefined;
    const committer = await ExactlyOnce.takeOver(name, journal, writeStreams, this.#parts.clock);
    this.#partitions.set(partition, committer);
    return committer;
  }

  hurry(): void {
    for (const writer of [this.#plain, this.#byKey, this.#once, this.#replays]) writer?.hurry();
  }

  close(): Promise<void> {
    for (const writer of [this.#byKey, this.#once, this.#replays]) writer?.close();
    return this.#plain.close();
  }

  #cursorOf({ delivery }: Journey): ExactlyOnce | undefined {
    return delivery.position && this.#partitions.get(delivery.position.partition);
  }
}
