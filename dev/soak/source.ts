// What a soak reads: a quorum queue with the broker's default delivery limit, or streams. Each has a member on every node.
import { parkedQueue, retryQueue } from '../../lib/amqp/topology.ts';
import { companionOf } from '../../lib/sources/rabbitmq-stream/names.ts';
import { DATASET, NAME, PROJECT } from './sinks.ts';

const PARTITIONS = 4;

export type SoakSource = ReturnType<typeof soakSource>;

export function soakSource(isStream: boolean) {
  const names = isStream ? Array.from({ length: PARTITIONS }, (_, index) => `${NAME}-${index}`) : [NAME];
  const companion = isStream ? companionOf(NAME, { project: PROJECT, pipeline: NAME }) : NAME;
  return {
    isStream,
    names,
    type: isStream ? 'stream' : 'quorum',
    parked: parkedQueue(companion),
    retry: retryQueue(companion),
    pipeline: (url: string[]) => ({
      rabbitmq: { url, [isStream ? 'super_stream' : 'queue']: NAME },
      pubsub: { topic: NAME, ...(isStream && { ordering_key: 'number', ordering_buckets: 16 }) },
      bigquery: { dataset: DATASET, table: NAME, ...(isStream && { exactly_once: true }) },
    }),
  };
}
