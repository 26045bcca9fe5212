// A journal in the broker: a small stream of its own for each partition and sink.
import type { ConsumeMessage } from 'amqplib';
import type { SharedConnection } from '../../amqp/connection.ts';
import { BrokerError, brokerSays, isMissingQueue, NOT_FOUND } from '../../amqp/errors.ts';
import { blocked } from '../../amqp/publish-probe.ts';
import { ensure } from '../../amqp/topology.ts';
import type { Timer } from '../../clock.ts';
import { codeOf } from '../../errors.ts';
import { ignore } from '../../waiting.ts';
import type { Checkpoint } from '../checkpoint.ts';
import { type Entry, JournalLog, parseEntry } from './journal-log.ts';
import { consumeFrom, endOf, readRange, SILENCE_MS } from './peek.ts';

/** Only the last entry matters, and a new owner reads them all. RabbitMQ never deletes the newest segment. */
const ARGUMENTS = {
  'x-queue-type': 'stream',
  'x-max-length-bytes': 200_000,
  'x-stream-max-segment-size-bytes': 100_000,
};
const PREFETCH = 2000;
const ACK_EVERY = 500;
const READ_BACK_MS = 15_000;
const SLOW_MS = 2000;
const SLOW = 'RabbitMQ is slow to answer. Check the network, and that the journal has a leader.';

/**
 * `over` ends the journal, and is aborted when the journal ends. It is not yet taken over. `onWait` is told the cause for
 * as long as the broker keeps the journal waiting, and then `undefined`.
 */
export async function openJournal(
  connection: SharedConnection,
  name: string,
  over: AbortController,
  onWait: (cause: string | undefined) => void = ignore,
): Promise<JournalLog> {
  let slow: Timer | undefined;
  const endWait = () => {
    slow?.cancel();
    onWait(undefined);
  };
  const beginWait = () => {
    slow?.cancel();
    if (!over.signal.aborted)
      slow = connection.clock.every(SLOW_MS, () => onWait(connection.block ? blocked(connection.block.reason) : SLOW));
  };
  over.signal.addEventListener('abort', endWait);
  // The broker reads nothing from a blocked connection, so even declaring the journal may wait.
  beginWait();
  await ensure(connection, name, ARGUMENTS);
  const channel = await connection.confirmChannel();
  const fail = (why: string) =>
    over.abort(new BrokerError('channel_closed', `Cannot keep the journal ${name} (${why}).`));
  let [awaited, read] = ['', 0];
  let patience: Timer | undefined;
  const close = () => {
    patience?.cancel();
    queueMicrotask(() => channel.close().catch(ignore));
  };
  if (over.signal.aborted) close();
  over.signal.addEventListener('abort', close);
  channel.on('error', (error) => fail(brokerSays(error))).on('close', () => fail('its channel closed'));

  const log = new JournalLog((entry) => {
    awaited = entry.id;
    beginWait();
    // Under an alarm the entry goes through when that clears.
    patience = connection.clock.every(READ_BACK_MS, () => connection.block || fail('RabbitMQ does not store an entry'));
    try {
      channel.sendToQueue(
        name,
        Buffer.from(JSON.stringify(entry)),
        { persistent: true },
        (error) => error && fail(brokerSays(error)),
      );
    } catch (error) {
      fail(brokerSays(error));
    }
  }, over);
  await consumeFrom(channel, name, 'first', PREFETCH, (message) => {
    if (!message) return fail('it was deleted, or its node is down');
    if (over.signal.aborted) return;
    if (++read % ACK_EVERY === 0) channel.ack(message, true);
    const entry = parseEntry(message.content.toString());
    if (entry?.id === awaited) {
      patience?.cancel();
      endWait();
    }
    if (entry) log.read(entry);
  });
  endWait();
  return log;
}

/**
 * An empty journal looks like a new sink's, which would write the whole stream again. So each that has been used leaves
 * an exchange of its name, which survives the stream's deletion and is restored with the broker's definitions.
 */
export async function markUsed(connection: SharedConnection, name: string): Promise<void> {
  await connection.withChannel((channel) => channel.assertExchange(name, 'fanout', { durable: true, internal: true }));
}

export function wasUsed(connection: SharedConnection, name: string): Promise<boolean> {
  return connection
    .withChannel((channel) => channel.checkExchange(name))
    .then(Boolean, (error) => (codeOf(error) === NOT_FOUND ? false : Promise.reject(error)));
}

/** Changes nothing. Undefined if the sink has not started. */
export async function readCheckpoint(connection: SharedConnection, name: string): Promise<Checkpoint | undefined> {
  let latest: Entry | undefined;
  function see({ content }: ConsumeMessage): void {
    const entry = parseEntry(content.toString());
    if (entry && entry.number > (latest?.number ?? 0)) latest = entry;
  }
  try {
    const end = await endOf(connection, name, SILENCE_MS, see);
    if (!latest) for await (const batch of readRange(connection, name, 0, end)) batch.forEach(see);
  } catch (error) {
    if (!isMissingQueue(error)) throw error;
  }
  return latest?.position;
}
