// BigQuery merges changes by the table's own primary key, whatever the config says. Only the REST API shows that key.
import { about, type Finding } from '../../config/findings.ts';
import type { BigqueryConfig } from './config.ts';
import { alterTable, quoteAll } from './ddl.ts';

interface Metadata {
  tableConstraints?: { primaryKey?: { columns?: string[] } };
}

const folded = (names: readonly string[]) => String(names.map((name) => name.toLowerCase()).sort());

export function checkKey(project: string, config: BigqueryConfig, metadata: Metadata | undefined): Finding[] {
  const { dataset, table, upsert } = config;
  if (!upsert) return [];
  const say = about(`table ${dataset}.${table}`);
  if (!metadata) return [say.warning('Could not check its primary key, which upsert needs.')];
  const key = metadata.tableConstraints?.primaryKey?.columns ?? [];
  if (folded(key) === folded(upsert.key)) return [say.ok(`Its primary key is ${key.join(', ')}.`)];
  if (key.length > 0) {
    const message = `Its primary key is ${key.join(', ')}, not ${upsert.key.join(', ')}, so the wrong rows would be replaced.`;
    return [say.error(message, 'Correct upsert.key, or use a new table.')];
  }
  const add = alterTable(project, config, `ADD PRIMARY KEY (${quoteAll(upsert.key)}) NOT ENFORCED`);
  return [say.error('It has no primary key, so it takes no upserts.', 'Add it:', add)];
}
