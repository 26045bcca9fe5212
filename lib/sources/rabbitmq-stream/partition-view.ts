// What a partition holds, compressed sub-entry batches included. AMQP passes over those without a word, as it does over
// RabbitMQ's bookkeeping and other consumers' stored offsets. So AMQP is asked first, and the stream protocol only if the
// answer leaves offsets unexplained. A plain stream needs no plugin.
import type { ConsumeMessage } from 'amqplib';
import type { RabbitmqConfig } from '../../amqp/config.ts';
import type { SharedConnection } from '../../amqp/connection.ts';
import { BrokerError } from '../../amqp/errors.ts';
import { shared } from '../../shared.ts';
import { deletedUpTo, hidesOldest } from './gaps.ts';
import { countOf, endOf, firstFrom, LONG_SILENCE_MS, offsetOf, SILENCE_MS, type Start } from './peek.ts';
import { messagesIn } from './protocol/batches.ts';
import { type NoPort, portNeeded, StreamPort } from './protocol/stream-port.ts';
import { type Entry, Subscription } from './protocol/subscription.ts';

/** What this process has found out about a partition. It outlasts connections. */
interface Known {
  hasBatches: boolean;
  /** At any time, also under an earlier owner. */
  hadBatches?: boolean | undefined;
  /** Reading it over AMQP may be what ended a connection, and the stream protocol has not been tried since. */
  hasCrashed?: boolean;
  /** It has been so once, and so is no longer read on a connection that other pipelines share. */
  isReadApart?: boolean;
  /** The offset that its last reader could not pass. */
  stoppedAt?: number | undefined;
}

export interface Extent {
  /** The offset of the oldest message that AMQP shows, if it was asked and shows one. */
  oldest: number | undefined;
  /** The offset after the newest message, or 0 if there is none. */
  end: number;
  /** Whether AMQP shows the message before `end`. */
  showsEnd: boolean;
}

const NO_MAJORITY = 'Check that a majority of its replicas are running.';

const pipelines = new WeakMap<RabbitmqConfig, { port: StreamPort; partitions: Map<string, Known> }>();

const isNoPort = (answer: object | undefined): answer is NoPort => answer !== undefined && 'state' in answer;

export class PartitionView {
  readonly connection: SharedConnection;
  readonly name: string;
  readonly known: Known;
  readonly #port: StreamPort;

  constructor(connection: SharedConnection, config: RabbitmqConfig, name: string) {
    const pipeline = pipelines.get(config) ?? { port: new StreamPort(config, connection.clock), partitions: new Map() };
    pipelines.set(config, pipeline);
    this.name = name;
    this.known = shared(pipeline.partitions, [name], () => ({ hasBatches: false }));
    this.connection = this.known.isReadApart ? connection.apartFor(name) : connection;
    this.#port = pipeline.port;
  }

  async subscribe(from: Start): Promise<Subscription | NoPort> {
    const answer = await this.#port.subscribe(this.name, from);
    const { hasCrashed } = this.known;
    this.known.hasCrashed = false;
    if (!isNoPort(answer)) return answer;
    // The batches may have gone with the plugin. If not, AMQP finds them again.
    this.known.hasBatches = false;
    if (hasCrashed && answer.state !== 'unused')
      throw portNeeded(
        `RabbitMQ 3 ended the connection that was reading ${this.name}, as it does at a compressed batch.`,
        answer,
      );
    return answer.state === 'unknown' && this.known.hadBatches ? { ...answer, state: 'down' } : answer;
  }

  /**
   * RabbitMQ 3 does not pass over a compressed batch, but ends the connection. Call this before reading over AMQP, and what
   * it returns after a failure. That says whether it was such an end, and has the stream protocol tried next.
   */
  async watchForCrash(): Promise<() => Promise<boolean>> {
    const isOld = (await this.connection.majorVersion()) < 4;
    return async () => {
      // A connection tells its channels of its end before it tells anyone why.
      await Promise.resolve();
      if (!isOld || !/INTERNAL.ERROR/.test(this.connection.loss?.message ?? '')) return false;
      this.known.hasBatches = this.known.hasCrashed = this.known.isReadApart = true;
      return true;
    };
  }

  async #orAfterCrash<T>(read: () => Promise<T>): Promise<T> {
    const hasCrashed = await this.watchForCrash();
    return read().catch(async (error) => ((await hasCrashed()) ? read() : Promise.reject(error)));
  }

  /** `reached` is an offset that a sink has come to. */
  extent(silenceMs = LONG_SILENCE_MS, reached = 0): Promise<Extent> {
    return this.#orAfterCrash(() => this.#extent(silenceMs, reached));
  }

  async #extent(silenceMs: number, reached: number): Promise<Extent> {
    const { connection, name } = this;
    const newest = this.known.hasBatches ? await this.#entry('last', silenceMs) : undefined;
    if (newest && !isNoPort(newest)) return { oldest: undefined, end: newest.chunkEnd, showsEnd: false };

    const count = await countOf(connection, name);
    let [first, end] = await Promise.all([
      firstFrom(connection, name, 'first', silenceMs),
      endOf(connection, name, silenceMs),
    ]);
    // The first message may have arrived between the two readings.
    if (first && end === 0) end = await endOf(connection, name);
    const oldest = first && offsetOf(first);
    // The count is of offsets. Each segment but the first begins with one of bookkeeping.
    const unseen = count - (end - (oldest ?? 0)) - (oldest === 0 ? 0 : 1);
    if (end > 0 && end >= reached && unseen <= 0) return { oldest, end, showsEnd: true };

    const entry = await this.#entry('last', SILENCE_MS);
    if (!isNoPort(entry)) {
      if (first && end === 0 && !entry)
        throw new BrokerError('timeout', `${name} does not show its newest messages.`, NO_MAJORITY);
      // Retention may have left only the bookkeeping that begins a segment, and that is no recreated stream.
      const chunkEnd = entry?.chunkEnd ?? (end === 0 && reached > 0 ? await this.first(undefined) : 0);
      return { oldest, end: Math.max(end, chunkEnd), showsEnd: end >= chunkEnd };
    }
    // `last` starts at the newest chunk of messages, and this stream has one.
    if (first && end === 0)
      throw portNeeded(
        `The newest messages of ${name} are compressed, unless too few replicas have stored them.`,
        entry,
      );
    if (unseen > 0 && (entry.state === 'down' || (entry.state === 'unknown' && (end === 0 || end < reached))))
      throw portNeeded(`${name} has offsets at which AMQP shows no message.`, entry);
    return { oldest, end, showsEnd: true };
  }

  /** The oldest offset that is kept, given that of the oldest message that AMQP shows. `patient` is as in `hidesOldest`. */
  async first(oldest: number | undefined, patient = true): Promise<number> {
    if (oldest === 0) return 0;
    let first: number | undefined;
    const entry = await this.#entry('first', SILENCE_MS, ({ offset }) => (first ??= offset));
    if (!isNoPort(entry)) return first ?? 0;
    if (oldest === undefined || entry.state === 'unused') return oldest ?? 0;
    if (entry.state === 'down' || (await hidesOldest(this, patient)))
      throw portNeeded(`${this.name} may have messages before offset ${oldest}, which AMQP does not show.`, entry);
    return oldest;
  }

  /** The first message at or after an offset. Throws what would stop a reader there. */
  async messageFrom(offset: number, silenceMs = LONG_SILENCE_MS): Promise<ConsumeMessage | undefined> {
    const { read, noPort } = await this.#orAfterCrash(() => this.#find(offset, silenceMs));
    const message = read();
    if (message && noPort) await deletedUpTo(this, offset, offsetOf(message), noPort, false);
    return message;
  }

  /** The message at an offset. If none can be read there, `later` says that the stream goes on beyond it. */
  async messageAt(offset: number): Promise<ConsumeMessage | 'later' | undefined> {
    const found = await this.#orAfterCrash(() => this.#find(offset, LONG_SILENCE_MS));
    try {
      const message = found.read();
      return message && (offsetOf(message) === offset ? message : 'later');
    } catch {
      // A sink may have been rewound to just after a batch that cannot be read.
      return 'later';
    }
  }

  /** The offset at which a reader that is told to start there would start. `extent` saves reading it again. */
  async resolveStart(start: Start, extent?: Extent): Promise<number> {
    return typeof start === 'number' ? start : this.#orAfterCrash(() => this.#resolve(start, extent));
  }

  async #resolve(start: string, extent: Extent | undefined): Promise<number> {
    if (start === 'first') return this.first(await this.#shownFrom('first', SILENCE_MS));
    // Too early is safer than too late, so an end that is read first stands in for a silence.
    const { oldest, end, showsEnd } = extent ?? (await this.extent());
    if (start === 'next' || end === 0) return end;

    const shown = await this.#shownFrom(start, showsEnd ? LONG_SILENCE_MS : SILENCE_MS);
    const follows = async (distance: number) =>
      shown !== undefined && shown >= distance && (await this.#shownFrom(shown - distance)) === shown - distance;
    if (shown !== undefined && (shown === 0 || (await follows(1)))) return shown;
    if (shown === undefined && showsEnd && !this.known.hasBatches) return end;
    const entry = await this.#entry(start, SILENCE_MS);
    if (!isNoPort(entry)) return entry?.offset ?? end;
    if (shown !== undefined && shown === oldest) return this.first(oldest);
    if (entry.state === 'unused' || (entry.state === 'unknown' && (await follows(2)))) return shown ?? end;
    throw portNeeded(`${this.name} may have messages from ${start} on that AMQP does not show.`, entry);
  }

  /** `noPort` is set if there may be messages before the one that is read. */
  async #find(offset: number, silenceMs: number): Promise<{ read(): ConsumeMessage | undefined; noPort?: NoPort }> {
    const { hasBatches } = this.known;
    const shown = hasBatches ? undefined : await firstFrom(this.connection, this.name, offset, silenceMs);
    if (shown && offsetOf(shown) === offset) return { read: () => shown };
    const entry = await this.#entry(offset, SILENCE_MS);
    if (!isNoPort(entry)) return { read: () => entry && messagesIn(this.name, entry)(Math.max(offset, entry.offset)) };
    return hasBatches ? this.#find(offset, silenceMs) : { read: () => shown, noPort: entry };
  }

  async #shownFrom(from: Start, silenceMs = LONG_SILENCE_MS): Promise<number | undefined> {
    const message = this.known.hasBatches ? undefined : await firstFrom(this.connection, this.name, from, silenceMs);
    return message && offsetOf(message);
  }

  /** The first entry from there on that has messages. `see` is shown those before it too. */
  async #entry(from: Start, silenceMs: number, see?: (entry: Entry) => void): Promise<Entry | NoPort | undefined> {
    const subscription = await this.subscribe(from);
    if (!(subscription instanceof Subscription)) return subscription;
    try {
      for (;;) {
        const entry = await subscription.next(silenceMs);
        if (entry) see?.(entry);
        if (entry?.compression) this.known.hasBatches = true;
        if (!entry || (entry.kind !== 'tracking' && (typeof from !== 'number' || entry.end > from))) return entry;
      }
    } finally {
      subscription.close();
    }
  }
}
