// A journal in the broker: a small stream of its own for each partition and sink.
import type { SharedConnection } from '../../../amqp/connection.ts';
import { NOT_FOUND } from '../../../amqp/errors.ts';
import { blocked } from '../../../amqp/publish-probe.ts';
import type { Clock, Timer } from '../../../clock.ts';
import { codeOf } from '../../../errors.ts';
import { ignore } from '../../../waiting.ts';
import type { Checkpoint } from '../../checkpoint.ts';
import { JournalLog } from './journal-log.ts';
import { findRoute } from './journal-route.ts';
import { BrokerJournalStore, type Waiting } from './journal-store.ts';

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
  warn: (text: string) => void = ignore,
): Promise<JournalLog> {
  const cause = (): string => (store.block ? blocked(store.block.reason) : SLOW);
  const store = new BrokerJournalStore(connection, reportWaits(connection.clock, over.signal, cause, onWait));
  // The broker reads nothing from a blocked connection, so even declaring the journal may wait.
  await store.ensureRoot(name);
  return new JournalLog({ store, name, clock: connection.clock, over, warn });
}

function reportWaits(
  clock: Clock,
  ended: AbortSignal,
  cause: () => string,
  onWait: (cause: string | undefined) => void,
): Waiting {
  let slow: Timer | undefined;
  let calls = 0;
  const endWait = () => {
    slow?.cancel();
    onWait(undefined);
  };
  ended.addEventListener('abort', endWait);
  return (work) => {
    if (calls++ === 0 && !ended.aborted) slow = clock.every(SLOW_MS, () => onWait(cause()));
    return work.finally(() => --calls === 0 && endWait());
  };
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
  const over = new AbortController();
  try {
    const route = await findRoute(new BrokerJournalStore(connection), name, 'reader', connection.clock, over.signal);
    return route?.current.latest?.position;
  } finally {
    over.abort();
  }
}
