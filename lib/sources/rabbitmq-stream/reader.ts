// Reads one partition in order, from a mark on, for the sinks that are at about that place.
//
// An ack only lets the broker send another message, and nothing is requeued. So to change the prefetch, or when a message
// finds no room, the reader just closes its channel and opens another at the next offset.
import type { ConsumeMessage } from 'amqplib';
import type { SharedConnection } from '../../amqp/connection.ts';
import { ConsumerChannel } from '../../amqp/consumer-channel.ts';
import type { CopyPublisher } from '../../amqp/copy-publisher.ts';
import { tableBytes } from '../../amqp/encoded-size.ts';
import { BrokerError } from '../../amqp/errors.ts';
import { writeCopy } from '../../amqp/stored-format.ts';
import { type Original, toMessage } from '../../amqp/to-message.ts';
import { describe } from '../../errors.ts';
import type { Message } from '../../message.ts';
import type { Release } from '../../pipeline/semaphore.ts';
import { unlessAborted } from '../../waiting.ts';
import type { Offset, PartitionRef, Position } from '../checkpoint.ts';
import { streamDeliveryId } from '../delivery-id.ts';
import type { Delivery, DeliveryHandler, Parking } from '../source.ts';
import { digestOf, fromArguments, offsetOf, streamRefusal } from './peek.ts';

const FIRST_PREFETCH = 64;
/** A new channel costs a pause, so the window has to grow by this factor to be worth one. */
const WORTHWHILE = 2;

export interface ReaderParts {
  connection: SharedConnection;
  partition: PartitionRef;
  from: Offset;
  /** For each sink of the pipeline, the first offset that it is to get from this reader. */
  starts: ReadonlyMap<string, number>;
  handler: DeliveryHandler;
  parked: CopyPublisher;
  /** The most that it should hold. */
  limits(): { count: number; bytes: number };
  /** Told of offsets at which the broker had no message. */
  gap(from: number, to: number): void;
  /** Ends the session, and is aborted if the reader fails. */
  over: AbortController;
}

export class Reader {
  readonly parts: ReaderParts;
  /** Oldest first. */
  readonly #held = new Set<StreamDelivery>();
  #read: Offset;
  #channel: ConsumerChannel | undefined;
  #prefetch = 0;
  #sinceOpened = { settled: 0, largest: 1 };
  #reserved: Release | undefined;
  #stopped = false;
  #onEmpty: (() => void) | undefined;

  constructor(parts: ReaderParts) {
    this.parts = parts;
    this.#read = parts.from;
  }

  get held(): number {
    return this.#held.size;
  }

  /** Everything before this is settled. */
  get settled(): Offset {
    const [oldest] = this.#held;
    return oldest?.before ?? this.#read;
  }

  start(): Promise<void> {
    return this.#open(Math.min(FIRST_PREFETCH, this.parts.limits().count));
  }

  /** Opens a new window beside one that is full. */
  widen(): void {
    const room = this.parts.limits().count - this.held;
    if (room > 0 && this.#channel && this.#channel.acks.unacked >= this.#prefetch)
      void this.#open(Math.min(room, this.#prefetch));
  }

  /** No delivery follows. Resolves when those that are held are settled. */
  stop(): Promise<void> {
    this.#stopped = true;
    this.#leave();
    this.#reserved?.();
    this.#reserved = undefined;
    const [before, { promise, resolve }] = [this.#onEmpty, Promise.withResolvers<void>()];
    this.#onEmpty = () => [before?.(), resolve()];
    if (this.held === 0) resolve();
    return promise;
  }

  settle(delivery: StreamDelivery): void {
    this.#held.delete(delivery);
    if (this.held === 0) this.#onEmpty?.();
    if (delivery.channel !== this.#channel) return;
    delivery.channel.acks.finish(delivery.tag);
    if (++this.#sinceOpened.settled < this.#prefetch) return;
    const { count, bytes } = this.parts.limits();
    const wanted = Math.max(1, Math.floor(Math.min(count - this.held, bytes / 2 / this.#sinceOpened.largest)));
    this.#sinceOpened = { settled: 0, largest: 1 };
    // It shrinks when the worker has taken on more partitions.
    if (wanted >= WORTHWHILE * this.#prefetch || count < this.#prefetch) void this.#open(wanted);
  }

  #leave(): void {
    const channel = this.#channel;
    this.#channel = undefined;
    channel?.end();
  }

  /** `bytes` is the size of a message that found no room, and is the next to come. */
  async #open(prefetch: number, bytes = 0): Promise<void> {
    const { connection, partition, handler, over } = this.parts;
    this.#leave();
    this.#prefetch = prefetch;
    this.#sinceOpened = { settled: 0, largest: Math.max(1, bytes) };
    let channel: ConsumerChannel | undefined;
    try {
      if (bytes > 0) this.#reserved = await handler.memory.take(bytes);
      if (this.#stopped) return void this.stop();
      const opened = new ConsumerChannel(await connection.channel(), partition.name, connection.clock);
      if (this.#stopped) return opened.end();
      this.#channel = channel = opened;
      opened.ended.addEventListener('abort', () => {
        if (this.#channel === opened)
          over.abort(new BrokerError('channel_closed', opened.cause ?? 'Lost the connection to RabbitMQ.'));
      });
      const receive = (raw: ConsumeMessage) => this.#channel === opened && this.#receive(raw, opened);
      await unlessAborted(
        opened.ended,
        opened.consume(prefetch, receive, { arguments: fromArguments(this.#read.next) }),
      );
    } catch (error) {
      if (!this.#stopped && this.#channel === channel) over.abort(streamRefusal(partition.name, error));
    }
  }

  #receive(raw: ConsumeMessage, channel: ConsumerChannel): void {
    const { handler, limits, gap, partition } = this.parts;
    const offset = offsetOf(raw);
    const bytes = raw.content.length + tableBytes(raw.properties.headers ?? {});
    const release = this.#reserved ?? handler.memory.tryTake(bytes);
    this.#reserved = undefined;
    if (!release)
      return void this.#open(Math.max(1, Math.floor(Math.min(this.#prefetch / 2, limits().bytes / 2 / bytes))), bytes);
    if (offset > this.#read.next) gap(this.#read.next, offset);
    this.#sinceOpened.largest = Math.max(this.#sinceOpened.largest, bytes);
    channel.acks.open(raw.fields.deliveryTag, 0);

    const mark = { next: offset + 1, digest: digestOf(raw) };
    const original: Original = Object.assign(raw, { stream: { name: partition.name, offset } });
    const id = streamDeliveryId(partition.name, offset);
    const delivery = new StreamDelivery(
      this,
      { original, id, channel, tag: raw.fields.deliveryTag, before: this.#read, release },
      { partition, offset: mark },
    );
    this.#read = mark;
    this.#held.add(delivery);
    handler.take(delivery);
  }
}

interface Arrival {
  original: Original;
  id: string;
  channel: ConsumerChannel;
  tag: number;
  before: Offset;
  release: Release;
}

class StreamDelivery implements Delivery {
  readonly message: Message;
  readonly position: Position;
  readonly fault: Delivery['fault'];
  readonly channel: ConsumerChannel;
  readonly tag: number;
  /** Just after the message before it. */
  readonly before: Offset;
  readonly #reader: Reader;
  readonly #original: Original;
  readonly #release: Release;

  constructor(reader: Reader, { original, id, channel, tag, before, release }: Arrival, position: Position) {
    this.#reader = reader;
    this.#original = original;
    this.#release = release;
    this.channel = channel;
    this.tag = tag;
    this.before = before;
    this.position = position;
    const now = channel.clock.now();
    try {
      this.message = toMessage(original, '', now, id);
    } catch (error) {
      this.message = toMessage({ ...original, properties: {} }, '', now, id);
      this.fault = { reason: 'unreadable', detail: `Its properties or headers cannot be read (${describe(error)}).` };
    }
  }

  get revoked(): boolean {
    return this.#reader.parts.over.signal.aborted;
  }

  needs(sink: string): boolean {
    return this.position.offset.next > (this.#reader.parts.starts.get(sink) ?? 0);
  }

  ack(): void {
    this.#release();
    this.#reader.settle(this);
  }

  async park(parking: Parking): Promise<boolean> {
    const { parked, over } = this.#reader.parts;
    const note = { ...parking, parkedAt: new Date(this.channel.clock.now()).toISOString() };
    // It fails only once the session has ended, and no position can be saved after that.
    const stored = await parked.publishUntilConfirmed(
      (frameMax) => writeCopy(this.#original, this.message, frameMax, note),
      over.signal,
    );
    this.ack();
    return stored;
  }
}
