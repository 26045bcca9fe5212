// What stops a partition until a person says where to go on.
import type { SharedConnection } from '../../amqp/connection.ts';
import { BrokerError } from '../../amqp/errors.ts';
import type { Offset } from '../checkpoint.ts';
import { digestOf, endOf, firstFrom, offsetOf } from './peek.ts';

export const recreated = (partition: string, sink: string) =>
  new BrokerError(
    'stream_recreated',
    `${partition} no longer has the message at which ${sink} stands, so it has been recreated or has lost its end.`,
    `Nothing is skipped or written until you run \`millrace rewind --sink ${sink} --partition ${partition} --to first\`.`,
  );

export const journalLost = (partition: string, sink: string) =>
  new BrokerError(
    'journal_lost',
    `The journal of ${sink} for ${partition} has been deleted or emptied.`,
    `Say where to go on, with \`millrace rewind --sink ${sink} --partition ${partition}\`.`,
  );

/** RabbitMQ would wait in silence for an offset that is past the end, and skip all that comes before it. */
export async function isRecreated(
  connection: SharedConnection,
  partition: string,
  { next, digest }: Offset,
): Promise<boolean> {
  if (next === 0) return false;
  if (next > (await endOf(connection, partition))) return true;
  const last = digest === undefined ? undefined : await firstFrom(connection, partition, next - 1);
  // If retention has deleted it, the reader finds any gap.
  return last !== undefined && offsetOf(last) === next - 1 && digestOf(last) !== digest;
}
