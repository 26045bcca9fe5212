// A stream, as RabbitMQ 4.2 and osiris keep it: chunks in segments, of which retention deletes the oldest.
import type { Envelope, Process, Run } from '../run.ts';
import type { Batch } from '../scenario/types.ts';
import { EPOCH } from '../timeline.ts';
import { type Arguments, type Consumer, hasCredit } from './consumer.ts';

const DEFAULT_SEGMENT_BYTES = 500_000_000;
const SEGMENT_CHUNKS = 256_000;
/** A chunk's header, and what AMQP 1.0 wraps around a body. */
const OVERHEAD_BYTES = 130;
/** A passive declare answers from statistics that are gathered this often. */
const STATISTICS_MS = 5000;
const UNIT_SECONDS: Record<string, number> = { s: 1, m: 60, h: 3600, D: 86_400, M: 2_592_000, Y: 31_536_000 };

export interface Chunk {
  readonly offset: number;
  /** On the timeline. */
  readonly at: number;
  /** Each takes an offset. A chunk with none is the broker's or another client's bookkeeping, and takes one too. */
  readonly messages: readonly Envelope[];
  /** Set if they are a sub-entry batch. */
  readonly batch?: Batch | undefined;
}

/** It reads over the stream protocol, a chunk for each credit. */
export interface Subscriber {
  readonly process: Process;
  credit: number;
  wants(chunk: Chunk): boolean;
  deliver(chunk: Chunk): void;
}

interface Segment {
  chunks: number;
  bytes: number;
}

const endOf = ({ offset, messages }: Chunk) => offset + Math.max(1, messages.length);

/** amqplib takes a number with its type, as `{ '!': 'long', value }`. */
const isTyped = (value: unknown): value is { '!': string; value: number } => value instanceof Object && '!' in value;

function ageMs(text: unknown): number | undefined {
  const [, count, unit = ''] = /^(\d+)([smhDMY])$/.exec(String(text)) ?? [];
  return count === undefined ? undefined : Number(count) * (UNIT_SECONDS[unit] ?? 0) * 1000;
}

export class Stream {
  readonly type = 'stream';
  readonly name: string;
  readonly arguments: Arguments;
  readonly createdAt: number;
  readonly #chunks: Chunk[] = [];
  readonly #run: Run;
  /** A policy's values take the place of the stream's own arguments. */
  readonly #policy: Arguments;
  readonly #segments: Segment[] = [{ chunks: 0, bytes: 0 }];
  /** With where the stream ended when each came, and how much it has read of what lay before that. */
  readonly #consumers = new Map<Consumer, { end: number; read: number }>();
  /** With the offset at which each goes on. */
  readonly #subscribers = new Map<Subscriber, number>();
  #end = 0;
  #statistics = { round: 0, messages: 0 };

  constructor(run: Run, name: string, args: Arguments, policy: Arguments = {}) {
    this.#run = run;
    this.name = name;
    this.arguments = args;
    this.createdAt = run.now;
    this.#policy = policy;
  }

  get bytes(): number {
    return this.#segments.reduce((sum, { bytes }) => sum + bytes, 0);
  }

  get readers(): Process[] {
    return [...new Set([...this.#consumers.keys(), ...this.#subscribers.keys()].map(({ process }) => process))];
  }

  /** What a passive declare answers. It counts offsets and not messages, and never a consumer. */
  counts(): { messageCount: number; consumerCount: number } {
    const round = Math.floor(this.#run.now / STATISTICS_MS);
    if (round > this.#statistics.round) this.#statistics = { round, messages: this.#end - this.#first };
    return { messageCount: this.#statistics.messages, consumerCount: 0 };
  }

  publish(envelope: Envelope, by?: Process): void {
    this.publishChunk([envelope], undefined, by);
  }

  publishChunk(messages: readonly Envelope[], batch: Batch | undefined, by?: Process): void {
    const { random, scenario } = this.#run;
    // As where a segment begins.
    if (!by && this.#end > 0 && random.chance(0.05)) this.append([]);
    const offset = this.append(messages, this.#run.now, batch);
    for (const [place, envelope] of messages.entries())
      this.#run.emit('enqueued', this.name, envelope, by, offset + place);
    // Other clients store their offsets, in any number and also after the last message.
    while (!by && scenario.broker.streamPlugin && random.chance(0.2)) this.append([]);
    this.dispatch();
  }

  /** As if it had been written to for hours, and its consumers had kept up. */
  grow(chunks: number): void {
    const oldest = this.#chunks.find(({ messages }) => messages.length > 0);
    const current = [...this.#consumers.keys()].filter(({ cursor }) => cursor >= this.#end);
    for (let left = chunks; oldest && left > 0; left--) this.append(oldest.messages);
    for (const consumer of current) consumer.cursor = this.#end;
  }

  /** Writes a chunk, and returns its first offset. */
  append(messages: readonly Envelope[], at = this.#run.now, batch?: Batch): number {
    // The statistics are of the time before this chunk.
    this.counts();
    const { chunks, bytes } = this.#segments.at(-1) as Segment;
    const mostBytes = Number(this.#setting('stream-max-segment-size-bytes') ?? DEFAULT_SEGMENT_BYTES);
    if (bytes < mostBytes && chunks < SEGMENT_CHUNKS) return this.#write(messages, at, batch);
    this.#segments.push({ chunks: 0, bytes: 0 });
    // A segment begins with a snapshot of the publishers' sequence numbers.
    this.#write([], at);
    const offset = this.#write(messages, at, batch);
    this.#retain(at);
    return offset;
  }

  /** `from` is the consumer's `x-stream-offset`. */
  subscribe(consumer: Consumer, from: unknown): void {
    consumer.cursor = this.#offsetFor(from);
    this.#consumers.set(consumer, { end: this.#end, read: 0 });
  }

  /** It starts with the whole of the chunk that has the offset, or else with the next that is written. */
  attach(subscriber: Subscriber, from: unknown): void {
    this.#subscribers.set(subscriber, Math.min(this.#end, this.#offsetFor(from)));
  }

  detach(subscriber: Subscriber): void {
    this.#subscribers.delete(subscriber);
  }

  /** An offset that has been deleted gives the oldest there is, and one beyond the end is waited for. */
  #offsetFor(from: unknown): number {
    if (typeof from === 'number' || (isTyped(from) && from['!'] !== 'timestamp'))
      return Math.max(this.#first, isTyped(from) ? from.value : from);
    if (from === 'first') return this.#first;
    if (from === 'last') return this.#chunks.findLast(({ messages }) => messages.length > 0)?.offset ?? this.#end;
    const since = isTyped(from) ? from.value * 1000 - EPOCH : this.#run.now - (ageMs(from) ?? Number.NaN);
    return this.#chunks.find(({ at }) => at >= since)?.offset ?? this.#end;
  }

  cancel(consumer: Consumer): void {
    this.#consumers.delete(consumer);
  }

  suspect(consumer: Consumer): void {
    this.cancel(consumer);
  }

  /** An ack or a nack only gives credit. */
  remove(): void {}

  requeue(): void {}

  delete(): void {
    for (const consumer of this.#consumers.keys()) consumer.cancelled();
    this.#consumers.clear();
  }

  dispatch(): void {
    for (const [consumer, backlog] of this.#consumers) this.#read(consumer, backlog);
    for (const [subscriber, cursor] of this.#subscribers) {
      for (const chunk of this.#chunksFrom(cursor)) {
        if (subscriber.credit === 0) break;
        this.#subscribers.set(subscriber, endOf(chunk));
        if (!subscriber.wants(chunk)) continue;
        subscriber.credit--;
        subscriber.deliver(chunk);
      }
    }
  }

  get #first(): number {
    return this.#chunks[0]?.offset ?? 0;
  }

  #setting(name: string): unknown {
    return this.#policy[name] ?? this.arguments[`x-${name}`];
  }

  #write(messages: readonly Envelope[], at: number, batch?: Batch): number {
    const chunk = { offset: this.#end, at, messages, batch };
    const segment = this.#segments.at(-1) as Segment;
    this.#chunks.push(chunk);
    this.#end = endOf(chunk);
    segment.chunks++;
    segment.bytes += messages.reduce((sum, { content }) => sum + content.length, OVERHEAD_BYTES);
    return chunk.offset;
  }

  /** It runs only when a segment is opened, and never deletes that one. */
  #retain(now: number): void {
    const mostBytes = Number(this.#setting('max-length-bytes') ?? Number.POSITIVE_INFINITY);
    const since = now - (ageMs(this.#setting('max-age')) ?? Number.POSITIVE_INFINITY);
    for (let [oldest, next] = this.#segments; oldest && next; [oldest, next] = this.#segments) {
      if (this.bytes <= mostBytes && (this.#chunks[oldest.chunks - 1] as Chunk).at >= since) return;
      this.#chunks.splice(0, oldest.chunks);
      this.#segments.shift();
    }
  }

  *#chunksFrom(offset: number): Generator<Chunk> {
    const unread = this.#chunks.findLastIndex((chunk) => endOf(chunk) <= offset) + 1;
    for (let next = unread; next < this.#chunks.length; next++) yield this.#chunks[next] as Chunk;
  }

  #read(consumer: Consumer, backlog: { end: number; read: number }): void {
    for (const { offset, messages, batch } of this.#chunksFrom(consumer.cursor)) {
      // Over AMQP, the broker passes a compressed batch without a word.
      if (batch === 'gzip') continue;
      for (const [place, envelope] of messages.entries()) {
        const index = offset + place;
        if (!hasCredit(consumer)) return;
        if (index < consumer.cursor) continue;
        consumer.cursor = index + 1;
        if (index < backlog.end) this.#run.emit('caughtUp', this.name, consumer.process, ++backlog.read);
        consumer.deliver({ envelope, index, returns: 0 }, { 'x-stream-offset': index });
      }
    }
  }
}
