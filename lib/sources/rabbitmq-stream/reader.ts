// Reads one partition in order, from an offset on, for the sinks that are at about that place.
//
// An ack only lets the broker send another message. What counts is how far the reader has come with nothing unsettled.
import { crc32 } from 'node:zlib';
import type { SharedConnection } from '../../amqp/connection.ts';
import { type DeliveryContext, RabbitDelivery } from '../../amqp/delivery.ts';
import { OrderedWindow } from '../../amqp/ordered-window.ts';
import type { StreamPlace } from '../../amqp/to-message.ts';
import type { Held } from '../../amqp/window.ts';
import type { Offset, PartitionRef, Position } from '../checkpoint.ts';
import type { DeliveryHandler } from '../source.ts';
import { digestOf, fromArguments, offsetOf, streamRefusal } from './peek.ts';

export interface ReaderParts {
  connection: SharedConnection;
  partition: PartitionRef;
  from: Offset;
  /** For each sink of the pipeline, the first offset that it is to get from this reader. */
  starts: ReadonlyMap<string, number>;
  handler: DeliveryHandler;
  context: DeliveryContext;
  maxPrefetch: number;
  /** How many readers share the handler's memory. */
  readers(): number;
  /** Told of offsets at which the broker had no message. */
  gap(from: number, to: number): void;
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
  #stopped = false;

  constructor(parts: ReaderParts) {
    const { connection, partition, handler, maxPrefetch, readers, over } = parts;
    this.#parts = parts;
    this.#read = parts.from;
    this.#window = new OrderedWindow({
      connection,
      queue: partition.name,
      type: 'stream',
      over,
      maxPrefetch,
      memory: handler.memory,
      among: readers,
      consumerArguments: () => fromArguments(this.#read.next),
      explain: (error) => streamRefusal(partition.name, error),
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

  #receive(held: Held): void {
    const { handler, context, gap, partition, starts } = this.#parts;
    const [before, offset] = [this.#read, offsetOf(held.raw)];
    if (offset > before.next) gap(before.next, offset);
    const place = { name: partition.name, offset, bodyChecksum: crc32(held.raw.content) };
    this.#read = { next: offset + 1, digest: digestOf(held.raw, place.bodyChecksum) };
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
