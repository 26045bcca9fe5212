// A journal's streams on RabbitMQ.
import type { Channel, ConsumeMessage } from 'amqplib';
import type { SharedConnection } from '../../../amqp/connection.ts';
import { brokerSays, isMissingQueue } from '../../../amqp/errors.ts';
import { declare, exists } from '../../../amqp/topology.ts';
import { ignore, unlessAborted } from '../../../waiting.ts';
import { consumeFrom, offsetOf, SILENCE_MS } from '../peek.ts';
import { onReplica } from '../replicas.ts';
import { type Append, cannotKeep, type JournalStore, Overtaken, parseEntry, type Stored } from './journal-entry.ts';
import { SEGMENT_BYTES } from './segment-gauge.ts';

const ROOT = {
  'x-queue-type': 'stream',
  'x-max-length-bytes': 2 * SEGMENT_BYTES,
  'x-stream-max-segment-size-bytes': SEGMENT_BYTES,
};
/** It is replaced long before its first segment is full. */
const CONTINUATION = { 'x-queue-type': 'stream', 'x-stream-max-segment-size-bytes': 500_000_000 };
/** What RabbitMQ stores with a message, besides the stream's name. */
const OVERHEAD_BYTES = 160;
/** Only what is written from now on counts against it, and large entries are paced. */
const FOLLOW_PREFETCH = 32;
const MOST_PREFETCH = 2000;
const PATIENCE_MS = 15_000;

/** Is given each call that the broker may keep waiting. */
export type Waiting = <T>(work: Promise<T>) => Promise<T>;

export class BrokerJournalStore implements JournalStore {
  readonly #connection: SharedConnection;
  readonly #waiting: Waiting;
  /** A stream is read and written through a node that has a replica of it, which may take another connection. */
  readonly #used = new Set<SharedConnection>();
  /** The stream that was just created, whose messages need not be waited for. */
  #empty: string | undefined;

  constructor(connection: SharedConnection, waiting: Waiting = (work) => work) {
    this.#connection = connection;
    this.#waiting = waiting;
  }

  /** Set while an alarm blocks a connection that the journal has used. */
  get block(): SharedConnection['block'] {
    return [this.#connection, ...this.#used].find(({ block }) => block)?.block;
  }

  async ensureRoot(name: string): Promise<void> {
    if (await this.#waiting(exists(this.#connection, name))) return;
    await this.#waiting(declare(this.#connection, name, ROOT));
    this.#empty = name;
  }

  async create(name: string): Promise<void> {
    await this.#patiently(() => declare(this.#connection, name, CONTINUATION));
    this.#empty = name;
  }

  async delete(name: string): Promise<void> {
    await this.#patiently(() => this.#connection.withChannel((channel) => channel.deleteQueue(name)));
  }

  follow(name: string, see: (stored: Stored) => void, over: AbortController): Promise<Append | undefined> {
    const following = onReplica(this.#connection, name, (replica) => this.#follow(replica, name, see, over));
    return this.#waiting(following).catch((error) => (isMissingQueue(error) ? undefined : Promise.reject(error)));
  }

  async read(name: string, from: number, end: number, see: (stored: Stored) => void): Promise<void> {
    const { clock } = this.#connection;
    const over = new AbortController();
    const prefetch = Math.min(Math.max(1, end - from), MOST_PREFETCH);
    const done = Promise.withResolvers<true>();
    let arrived = 0;
    const count = (stored: Stored) => {
      arrived++;
      see(stored);
      if (stored.offset + 1 >= end) done.resolve(true);
    };
    const readAll = async (channel: Channel) => {
      // An ack asks for one more, so none is sent that would bring a message from past the end.
      await this.#consume(channel, name, from, prefetch, (offset) => offset + prefetch < end, count, over);
      for (let before = 0; ; before = arrived) {
        const wait = from < end ? PATIENCE_MS : SILENCE_MS;
        if (await clock.within(wait, unlessAborted(over.signal, done.promise))) return;
        over.signal.throwIfAborted();
        // Whatever the broker had begun to send comes ahead of this reply.
        await channel.prefetch(prefetch);
        if (from >= end) return;
        if (arrived === before) throw new Overtaken(name);
      }
    };
    await this.#waiting(onReplica(this.#connection, name, (replica) => replica.withChannel(readAll)));
  }

  async #follow(
    connection: SharedConnection,
    name: string,
    see: (stored: Stored) => void,
    over: AbortController,
  ): Promise<Append> {
    const { clock } = connection;
    const channel = await connection.confirmChannel();
    const fail = (why: string) => over.abort(cannotKeep(name, why));
    const close = () => queueMicrotask(() => channel.close().catch(ignore));
    if (over.signal.aborted) close();
    over.signal.addEventListener('abort', close);
    const first = Promise.withResolvers<true>();
    let arrived = 0;
    const count = (stored: Stored) => {
      arrived++;
      see(stored);
      first.resolve(true);
    };
    // Every entry is acked, since RabbitMQ closes a channel that holds one for longer than its `consumer_timeout`.
    await this.#consume(channel, name, 'last', FOLLOW_PREFETCH, () => true, count, over);
    this.#used.add(connection);
    if (this.#empty === name) this.#empty = undefined;
    else await clock.within(SILENCE_MS, first.promise);
    // What the acks so far have asked for comes ahead of this reply. Less than a window means that there is no more.
    for (let before = Number.NEGATIVE_INFINITY; arrived - before >= FOLLOW_PREFETCH; ) {
      before = arrived;
      await channel.prefetch(FOLLOW_PREFETCH).catch((error) => Promise.reject(over.signal.reason ?? error));
    }

    return (text, readBack) => {
      let before = arrived;
      const patience = clock.every(PATIENCE_MS, () => {
        // Under an alarm the entry goes through when that clears.
        if (arrived === before && !connection.block) fail('RabbitMQ does not store an entry');
        before = arrived;
      });
      void this.#waiting(unlessAborted(over.signal, readBack)).finally(() => patience.cancel());
      try {
        channel.sendToQueue(name, Buffer.from(text), { persistent: true }, (error) => error && fail(brokerSays(error)));
      } catch (error) {
        fail(brokerSays(error));
      }
    };
  }

  /** `see` gets the messages in order and with none left out, or else `over` is aborted. */
  async #consume(
    channel: Channel,
    name: string,
    from: number | 'last',
    prefetch: number,
    acks: (offset: number) => boolean,
    see: (stored: Stored) => void,
    over: AbortController,
  ): Promise<void> {
    const fail = (why: string) => over.abort(cannotKeep(name, why));
    let last = Number.POSITIVE_INFINITY;
    let checked: Promise<void> | undefined;

    const receive = (message: ConsumeMessage | null) => {
      if (!message) return fail('it was deleted, or its node is down');
      if (over.signal.aborted) return;
      const [before, offset] = [last, offsetOf(message)];
      last = offset;
      if (acks(offset)) channel.ack(message);
      const bytes = message.content.length + name.length + OVERHEAD_BYTES;
      const stored = { offset, bytes, entry: parseEntry(message.content.toString()) };
      // RabbitMQ's own record between two segments takes one offset. A wider gap may be a segment that retention took.
      const isWide = offset > before + 2;
      if (!isWide && !checked) return see(stored);
      const mine = Promise.all([checked, isWide && this.#requireKept(name, before)])
        .then(() => void (over.signal.aborted || see(stored)))
        .catch((error) => over.abort(error))
        .finally(() => {
          if (checked === mine) checked = undefined;
        });
      checked = mine;
    };
    await consumeFrom(channel, name, from, prefetch, receive);
    channel.on('error', (error) => fail(brokerSays(error))).on('close', () => fail('its channel closed'));
  }

  async #requireKept(name: string, offset: number): Promise<void> {
    let first: number | undefined;
    await this.read(name, offset, offset, (stored) => (first ??= stored.offset));
    if (first !== offset) throw new Overtaken(name);
  }

  #patiently<T>(work: () => Promise<T>): Promise<T> {
    return this.#waiting(this.#connection.clock.deadline(PATIENCE_MS, work));
  }
}
