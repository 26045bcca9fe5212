import * as z from 'zod';
import { type Fault, isMap } from '../../config/faults.ts';
import type { Section } from '../../config/kind.ts';
import { fits } from '../../config/names.ts';
import { routingKeys } from '../../config/parts.ts';
import { sourceKindOf } from '../../sources/index.ts';
import { CLUSTER_TYPES, MAX_CLUSTER_COLUMNS } from './clustering.ts';
import { type ColumnConfig, columns } from './columns/config.ts';
import { evolve, PENDING_COLUMN } from './evolve/config.ts';
import { countSections, MAX_SECTIONS, SEQUENCE_TYPES } from './sequence.ts';
import standardColumns from './standard-columns.json' with { type: 'json' };
import { MAX_BASE_LENGTH, MAX_TABLES, maxTables, tableBy } from './table-by/config.ts';

const TABLE_BYTES = 1024;
// https://cloud.google.com/bigquery/docs/primary-foreign-keys
const MAX_KEY_COLUMNS = 16;
const KEY_TYPES = ['STRING', 'INT64', 'NUMERIC', 'BIGNUMERIC', 'BOOL', 'BYTES', 'TIMESTAMP', 'DATE', 'DATETIME'];

const datasetName = z
  .string()
  .regex(/^\w{1,1024}$/, 'must be 1 to 1024 ASCII letters, digits or underscores, with no hyphen, dot or project');

const tableName = z
  .string()
  .regex(
    /^[\p{L}\p{M}\p{N}\p{Pc}\p{Pd}\p{Zs}]+$/u,
    'must be letters, digits, underscores, hyphens or spaces, with no dataset in front',
  )
  .refine(fits(TABLE_BYTES), `must be at most ${TABLE_BYTES} bytes long`);

/** One name, or a list of them. It is always a list once loaded. */
function columnNames(most: number) {
  const list = z.array(z.string()).min(1, 'must name a column').max(most, `must name at most ${most} columns`);
  return z
    .union([z.string(), z.array(z.string())], 'must be the name of a column, or a list of names')
    .transform((names) => [names].flat())
    .pipe(list);
}

const upsert = z.strictObject({
  key: columnNames(MAX_KEY_COLUMNS).describe("The `columns` that identify a row: the table's primary key."),
  sequence: columnNames(MAX_SECTIONS).describe(
    'The number, time or log position in `columns` that orders the changes to a key, or a list of up to four. The highest wins.',
  ),
  max_staleness: z
    .string('must be a time such as 90s, 15m or 4h')
    .regex(/^\d{1,5}[smh]$/, 'must be a time such as 90s, 15m or 4h')
    .optional()
    .describe(
      'How old the results of a query may be, such as `15m`. `0s` clears it, and leaving it out changes nothing.',
    ),
});

const section = z.strictObject({
  dataset: datasetName.describe('The name of a dataset in `project`.'),
  table: tableName.describe('The name of a table in that dataset.'),
  table_by: tableBy
    .optional()
    .describe(
      'Give each value here a table of its own: `$routing_key`, or a path such as `$headers.event`. The rest goes to `table`.',
    ),
  max_tables: maxTables
    .optional()
    .describe(`The most tables that \`table_by\` makes, up to 2000. The default is ${MAX_TABLES}.`),
  routing_keys: routingKeys,
  evolve: evolve
    .optional()
    .describe("`true` adds columns as the bodies' fields appear. So does a section of these keys."),
  columns: columns.optional().describe('Typed columns, by name: up to 300 ASCII letters, digits or underscores.'),
  add_columns: z
    .boolean()
    .optional()
    .describe('`false` stops workers from changing the table, so you add its columns yourself. The default is `true`.'),
  keep_body: z
    .boolean()
    .optional()
    .describe('`false` stores only the typed columns and the metadata. The default is `true`.'),
  upsert: upsert.optional().describe("Keep each key's latest row, in place of a row for each message."),
  exactly_once: z
    .boolean()
    .optional()
    .describe('Write each row once, and add the column `stream_offset`. Needs a stream as the source.'),
  cluster_by: columnNames(MAX_CLUSTER_COLUMNS)
    .optional()
    .describe('Up to four typed or standard columns to cluster by. Set when the table is created.'),
});

export type BigqueryConfig = z.output<typeof section>;

function checkNames({ columns = {}, upsert, cluster_by }: BigqueryConfig, context: z.RefinementCtx): void {
  type Known = Record<string, Pick<ColumnConfig, 'type' | 'mode'>>;

  function check(path: string[], names: string[] | undefined, known: Known, types: readonly string[]): void {
    const fault = (message: string) => context.addIssue({ code: 'custom', path, message });
    for (const [index, name] of (names ?? []).entries()) {
      const column = Object.hasOwn(known, name) ? known[name] : undefined;
      if (!column) fault(`${name} is not in columns; add it there with its type, or correct the name`);
      else if (names?.indexOf(name) !== index) fault(`${name} is listed twice; remove one`);
      else if (column.mode === 'REPEATED' || !types.includes(column.type)) {
        fault(`${name} must not be REPEATED, and its type must be one of ${types.join(', ')}`);
      }
    }
  }

  const standard = standardColumns.map(({ name, type }) => [name, { type, mode: 'NULLABLE' }]);
  check(['upsert', 'key'], upsert?.key, columns, KEY_TYPES);
  check(['upsert', 'sequence'], upsert?.sequence, columns, Object.keys(SEQUENCE_TYPES));
  const sequence = upsert?.sequence ?? [];
  if (
    sequence.length <= MAX_SECTIONS &&
    countSections(sequence.map((name) => columns[name]?.type ?? '')) > MAX_SECTIONS
  ) {
    const message = `must name at most ${MAX_SECTIONS} columns, where a STRING or a NUMERIC counts as 2 and a BIGNUMERIC as 4`;
    context.addIssue({ code: 'custom', path: ['upsert', 'sequence'], message });
  }
  check(['cluster_by'], cluster_by, { ...Object.fromEntries(standard), ...columns }, CLUSTER_TYPES);
}

export const bigquery = section.superRefine(checkNames).describe('Write each message to BigQuery as a row.');

/** What cannot be combined with `evolve` or `table_by`, each with the key that is at fault. */
function* clashesOf(data: Section['data']): Generator<[key: string, message: string]> {
  const names = Object.keys(isMap(data.columns) ? data.columns : {}).map((name) => name.toLowerCase());
  if (data.evolve) {
    if (data.upsert !== undefined)
      yield [
        'evolve',
        'cannot be combined with upsert, since BigQuery takes no UPDATE on such a table, so the rows from before a column could never be filled; list the columns instead',
      ];
    if (data.keep_body === false)
      yield ['evolve', 'needs the body, which keeps each value until it has a column; remove keep_body: false'];
    if (data.add_columns === false)
      yield ['evolve', 'adds columns, which add_columns: false forbids; remove one of them'];
    if (names.includes(PENDING_COLUMN))
      yield ['evolve', `adds the column ${PENDING_COLUMN}, which is also in columns; give that one another name`];
  }
  if (data.table_by === undefined) {
    if (data.max_tables !== undefined)
      yield ['max_tables', 'limits table_by, which is not set; add that, or remove this'];
    return;
  }
  if (data.exactly_once === true)
    yield [
      'table_by',
      "cannot be combined with exactly_once, which would need a write stream and a checkpoint for each table of each partition; remove exactly_once, and read each table's deduplicating view",
    ];
  if (data.upsert !== undefined)
    yield [
      'table_by',
      'cannot be combined with upsert, since a key whose value changed would stay in its old table too; list a sink with routing_keys for each table',
    ];
  if (data.add_columns === false)
    yield ['table_by', 'creates tables, which add_columns: false forbids; remove one of them'];
  if (typeof data.table === 'string' && data.table.length > MAX_BASE_LENGTH)
    yield ['table', `must be at most ${MAX_BASE_LENGTH} characters long, since table_by adds a value to it`];
}

export function* bigqueryFaults(sections: readonly Section[]): Generator<Fault> {
  for (const { data, path } of sections)
    for (const [key, message] of clashesOf(data)) yield { path: [...path, key], message };
  for (const { data, path, pipeline } of sections.filter(({ data }) => data.exactly_once === true)) {
    const fault = (message: string) => ({ path: [...path, 'exactly_once'], message });
    if (!sourceKindOf(pipeline)?.hasOffsets) {
      yield fault(
        'needs a RabbitMQ stream or super_stream, since a queue has no offsets to resume at; read one, which `stream` with `bind` makes from any exchange, or remove this',
      );
    }
    if (data.upsert !== undefined) {
      yield fault(
        'cannot be combined with upsert, which BigQuery takes only at least once; remove this, as copies do an upsert no harm',
      );
    }
    if (isMap(data.columns) && Object.keys(data.columns).some((name) => name.toLowerCase() === 'stream_offset')) {
      yield fault('adds the column stream_offset, which is also in columns; give that one another name');
    }
  }
}
