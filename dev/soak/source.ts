// What a soak reads: a quorum queue with the broker's default delivery limit, or streams. Each has a member on every node.
import { fileURLToPath } from 'node:url';
import { parkedQueue, retryQueue } from '../../lib/amqp/topology.ts';
import { companionOf } from '../../lib/sources/rabbitmq-stream/names.ts';
import { DATASET, NAME, PROJECT, TABLES, type Table } from './sinks.ts';

const PARTITIONS = 4;
/** As the docs advise. The pattern also matches the journals, and the limits are too high to delete anything in a run. */
const RETENTION = {
  pattern: `^${NAME}`,
  'apply-to': 'streams',
  definition: { 'max-age': '7D', 'max-length-bytes': 20_000_000_000 },
};

/** The part of the config that changes during a run. */
export interface Release {
  tables: readonly Table[];
  transform: 'broken' | 'fixed' | undefined;
}

export type SoakSource = ReturnType<typeof soakSource>;

export function soakSource(isStream: boolean) {
  const names = isStream ? Array.from({ length: PARTITIONS }, (_, index) => `${NAME}-${index}`) : [NAME];
  const companion = isStream ? companionOf(NAME, { project: PROJECT, pipeline: NAME }) : NAME;
  const table = (sink: Table) => ({ dataset: DATASET, table: TABLES[sink], ...(isStream && { exactly_once: true }) });
  return {
    isStream,
    names,
    type: isStream ? 'stream' : 'quorum',
    policy: isStream ? RETENTION : undefined,
    parked: parkedQueue(companion),
    retry: retryQueue(companion),
    config: (url: string[], { tables, transform }: Release) => ({
      project: PROJECT,
      pipelines: {
        [NAME]: {
          rabbitmq: { url, [isStream ? 'super_stream' : 'queue']: NAME },
          ...(transform && { transform: fileURLToPath(new URL(`transforms/${transform}.ts`, import.meta.url)) }),
          pubsub: { topic: NAME, ...(isStream && { ordering_key: 'number', ordering_buckets: 16 }) },
          // A lone sink is named after its kind, and one in a list after its table. So a second renames the first.
          bigquery: tables.length === 1 ? table('bigquery') : tables.map(table),
        },
      },
    }),
  };
}
