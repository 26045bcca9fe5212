// The views are kept in plain files because Terraform reads them too.
import { readFileSync } from 'node:fs';

export interface StandardColumn {
  name:
    | 'source_payload'
    | 'source_payload_bytes'
    | 'message_id'
    | 'delivery_id'
    | 'redelivered'
    | 'queue'
    | 'exchange'
    | 'routing_key'
    | 'content_type'
    | 'headers'
    | 'published_at'
    | 'ingested_at'
    | 'conversion_errors';
  type: 'STRING' | 'BYTES' | 'BOOL' | 'JSON' | 'TIMESTAMP';
  mode: 'NULLABLE';
  description: string;
}

export const STANDARD_COLUMNS: readonly StandardColumn[] = JSON.parse(read('standard-columns.json'));

/** The query behind `<table>_deduplicated`. `table` is `project.dataset.table`, without backticks. */
export function deduplicatedViewSql(table: string): string {
  return read('deduplicated.sql').replaceAll('${table}', () => table);
}

/** The query behind the table function that gives those rows for a range of dates. */
export function deduplicatedBetweenSql(table: string): string {
  return read('deduplicated-between.sql')
    .replace('${table}', () => table)
    .replace('${deduplicated_nearby}', () => deduplicatedViewSql('nearby'));
}

/** That function's name. A routine's allows less than a table's. */
export const routineName = (table: string) =>
  `${table.replace(/[^A-Za-z0-9_]/gu, '_').slice(0, 235)}_deduplicated_between`;

function read(file: string): string {
  return readFileSync(new URL(file, import.meta.url), 'utf8');
}
