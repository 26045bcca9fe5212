// What stops a partition until a person says where to go on.
import { BrokerError } from '../../amqp/errors.ts';
import type { Offset } from '../checkpoint.ts';
import type { PartitionView } from './partition-view.ts';
import { digestOf, LONG_SILENCE_MS } from './peek.ts';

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

/**
 * RabbitMQ would wait in silence for an offset that is past the end, and skip all that comes before it. `end` saves reading
 * it again.
 */
export async function isRecreated(partition: PartitionView, { next, digest }: Offset, end?: number): Promise<boolean> {
  if (next === 0) return false;
  if (end !== undefined && (next > end || digest === undefined)) return next > end;
  const last = await partition.messageAt(next - 1);
  // If retention has deleted it, the reader finds any gap.
  if (last) return last !== 'later' && digest !== undefined && digestOf(last) !== digest;
  return next > (end ?? (await partition.extent(LONG_SILENCE_MS, next)).end);
}
