// Reads one partition in order, from an offset on, for the sinks that are at about that place.
//
// An ack only lets the broker send another message. What counts is how far the reader has come with nothing unsettled.
import { crc32 } from 'node:zlib';
import { type DeliveryContext, RabbitDelivery } from '../../amqp/delivery.ts';
import { OrderedWindow } from '../../amqp/ordered-window.ts';
import type { StreamPlace } from '../../amqp/to-message.ts';
import type { Held } from '../../amqp/window.ts';
import { ignore } from '../../waiting.ts';
import type { Offset, PartitionRef, Position } from '../checkpoint.ts';
import type { DeliveryHandler } from '../source.ts';
import { PartitionChannel } from './partition-channel.ts';
import type { PartitionView } from './partition-view.ts';
import { digestOf, offsetOf } from './peek.ts';

export interface ReaderParts {
  view: PartitionView;
  partition: PartitionRef;
  from: Offset;
  /** For each sink of the pipeline, the first offset that it is to get from this reader. */
  starts: ReadonlyMap<string, number>;
  handler: DeliveryHandler;
  context: DeliveryContext;
  maxPrefetch: number;
  /** How many readers share the handler's memory. */
  readers(): number;
  /** Saves how far each sink has come. */
  save(): Promise<void>;
  /** Ends the session, and is aborted if the reader fails. */
  over: AbortController;
}

export class Reader {
  readonly #parts: ReaderParts;
  readonly #window: OrderedWindow;
  /** For each message that is not settled, the offset just after the one before it. Oldest first. */
  readonly #held = new Set<Offset>();
  readonly #drained = Promise.withResolvers<void>();
  #read: Offset;
  /** A new channel meets the same loss again, if the message after it found no room. */
  #lostTo = 0;
  #stopped = false;

  constructor(parts: ReaderParts) {
    const { view, partition, handler, maxPrefetch, readers, over } = parts;
    this.#parts = parts;
    this.#read = parts.from;
    this.#window = new OrderedWindow({
      connection: view.connection,
      queue: partition.name,
      type: 'stream',
      over,
      maxPrefetch,
      memory: handler.memory,
      among: readers,
      openChannel: () =>
        new PartitionChannel({
          partition: view,
          from: () => this.#read.next,
          overtaken: (from, to) => this.#overtaken(from, to),
          failed: (error) => void this.#fail(error),
        }),
      receive: (held) => this.#receive(held),
    });
  }

  get held(): number {
    return this.#held.size;
  }

  /** Everything before this is settled. It means nothing once the session is over, since that revokes what is held. */
  get settled(): Offset {
    const [oldest = this.#read] = this.#held;
    return oldest;
  }

  start(): Promise<void> {
    return this.#window.start();
  }

  widen(): void {
    this.#window.widen();
  }

  /** No delivery follows. Resolves when those that are held are settled. */
  stop(): Promise<void> {
    this.#stopped = true;
    void this.#window.cancel();
    if (this.held === 0) this.#drained.resolve();
    return this.#drained.promise;
  }

  #overtaken(from: number, to: number): void {
    const { handler, partition } = this.#parts;
    if (to > this.#lostTo) handler.overtaken(partition.name, Math.max(from, this.#lostTo), to);
    this.#lostTo = Math.max(to, this.#lostTo);
  }

  /** What came before the failure is written and saved first, or every new attempt would send it again. */
  async #fail(error: unknown): Promise<void> {
    await this.stop();
    await this.#parts.save().catch(ignore);
    this.#parts.over.abort(error);
  }

  #receive(held: Held): void {
    const { handler, context, partition, starts, view } = this.#parts;
    const [before, offset] = [this.#read, offsetOf(held.raw)];
    const place = { name: partition.name, offset, bodyChecksum: crc32(held.raw.content) };
    this.#read = {
      next: offset + 1,
      digest: digestOf(held.raw, place.bodyChecksum),
      hadBatches: view.known.hadBatches,
    };
    const delivery = new StreamDelivery(held, context, place, { partition, offset: this.#read }, starts);
    this.#held.add(before);
    delivery.onRelease = () => {
      this.#held.delete(before);
      if (this.#stopped && this.held === 0) this.#drained.resolve();
    };
    handler.take(delivery);
  }
}

class StreamDelivery extends RabbitDelivery {
  readonly position: Position;
  readonly #starts: ReaderParts['starts'];

  constructor(
    held: Held,
    context: DeliveryContext,
    place: StreamPlace,
    position: Position,
    starts: ReaderParts['starts'],
  ) {
    super(held, context, place);
    this.position = position;
    this.#starts = starts;
  }

  override needs(sink: string): boolean {
    return this.position.offset.next > (this.#starts.get(sink) ?? 0);
  }
}
