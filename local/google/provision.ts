// Creates a config's topics, subscriptions and tables in the stand-ins, and keeps them in step as the config changes.
import { isDeepStrictEqual } from 'node:util';
import { deduplicatedBetweenSql, deduplicatedViewSql, routineName } from '../../lib/sinks/bigquery/table.ts';
import { changeColumns } from './bigquery/schema-change.ts';
import type { Column, Table } from './bigquery/types.ts';
import type { Google } from './index.ts';
import { type Deployment, tablesOf, topicsOf } from './resources.ts';

function canPatch(table: Table, columns: readonly Column[]): boolean {
  try {
    changeColumns(table, columns);
    return true;
  } catch {
    return false;
  }
}

/** Resolves to the tables that lost their rows, since BigQuery could not have changed them in that way. */
export async function provision({ pubsub, bigquery }: Google, deployment: Deployment): Promise<string[]> {
  for (const { project, topic, subscriptions, ordered } of topicsOf(deployment)) {
    if (!pubsub.hasTopic(project, topic)) pubsub.createTopic(project, topic);
    for (const name of subscriptions) pubsub.provideSubscription(project, topic, name, ordered);
  }
  const emptied: string[] = [];
  for (const { id, project, dataset, table, definition, title } of tablesOf(deployment)) {
    const { columns, primaryKey, clustering, partitionBy, deduplicated } = definition;
    const old = bigquery.findTable(id);
    if (old && isDeepStrictEqual(old.primaryKey, primaryKey) && canPatch(old, columns)) {
      await bigquery.patchColumns(project, dataset, table, columns);
    } else {
      if (old) await bigquery.dropTable(project, dataset, table);
      if (old) emptied.push(title);
      await bigquery.createTable(project, dataset, table, columns, { clustering, primaryKey, partitionBy });
    }
    if (!deduplicated) continue;
    await bigquery.query(`CREATE OR REPLACE VIEW \`${id}_deduplicated\` AS ${deduplicatedViewSql(id)}`);
    const routine = `${project}.${dataset}.${routineName(table)}`;
    await bigquery.createTableFunction(routine, ['millrace_from', 'millrace_to'], deduplicatedBetweenSql(id));
  }
  return emptied;
}
