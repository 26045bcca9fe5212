import type { SinkKind } from '../kind.ts';
import { bigquery, bigqueryFaults } from './config.ts';
import { sharedTableFaults } from './tables.ts';

export const bigqueryKind: SinkKind<'bigquery', typeof bigquery> = {
  key: 'bigquery',
  schema: bigquery,
  faults: (sections, config) => [...bigqueryFaults(sections), ...sharedTableFaults(sections, config)],
  namedBy: 'table',
  destination: ({ dataset, table }) => `${dataset}.${table}`,
  emulators: { write: 'BIGQUERY_STORAGE_EMULATOR_HOST', rest: 'BIGQUERY_EMULATOR_HOST' },
  create: async (config, context) => (await import('./sink.ts')).createBigQuerySink(config, context),
  check: async (config, google) => (await import('./check.ts')).checkTable(google, config),
  checkGrant: async (config, google, member) => (await import('./check.ts')).checkTableGrant(google, config, member),
};
