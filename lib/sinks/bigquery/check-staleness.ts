// Only SQL sets max_staleness on an ordinary table: the REST API takes the property and ignores it. Workers run no jobs.
import { about, type Finding } from '../../config/findings.ts';
import type { BigqueryConfig } from './config.ts';
import { alterTable } from './ddl.ts';
import { tableDefinition } from './definition.ts';

/** Of an interval as BigQuery writes it, `0-0 1 2:30:0`. One with months has no fixed length. */
function secondsIn(interval: string): number | undefined {
  const parts = /^0-0 (\d+) (\d+):(\d+):([\d.]+)$/.exec(interval)?.slice(1).map(Number);
  return parts?.reduce((sum, part, index) => sum * (index === 1 ? 24 : 60) + part);
}

export function checkStaleness(
  project: string,
  config: BigqueryConfig,
  metadata: { maxStaleness?: string } | undefined,
): Finding[] {
  const wanted = tableDefinition(config).maxStalenessSeconds;
  if (wanted === undefined || !metadata) return [];
  const { maxStaleness } = metadata;
  if ((maxStaleness ? secondsIn(maxStaleness) : 0) === wanted) return [];
  const message = `Its max_staleness is ${maxStaleness ?? 'not set'}, and the config has ${config.upsert?.max_staleness}.`;
  const set = `SET OPTIONS (max_staleness = ${wanted === 0 ? 'NULL' : `INTERVAL ${wanted} SECOND`})`;
  return [
    about(`table ${config.dataset}.${config.table}`).warning(message, 'Set it:', alterTable(project, config, set)),
  ];
}
