// BigQuery's rules for the schema in a patch. https://cloud.google.com/bigquery/docs/managing-table-schemas
import { Failure } from './rest-failure.ts';
import type { Column, Table } from './types.ts';

const MAX_COLUMNS = 10_000;
const TYPES =
  /^(STRING|BYTES|INT64|FLOAT64|(BIG)?NUMERIC|BOOL|TIMESTAMP|DATE|TIME|DATETIME|INTERVAL|GEOGRAPHY|JSON|RECORD|RANGE<(DATE|DATETIME|TIMESTAMP)>)$/;
const ALIASES: Record<string, string> = { INTEGER: 'INT64', FLOAT: 'FLOAT64', BOOLEAN: 'BOOL', STRUCT: 'RECORD' };

export interface RestField {
  name: string;
  type: string;
  mode?: Column['mode'];
  rangeElementType?: { type: string };
  fields?: RestField[];
  [property: string]: unknown;
}

export function fromRestFields(fields: readonly RestField[]): Column[] {
  const names = new Set<string>();
  return fields.map(({ name, type: given, mode = 'NULLABLE', rangeElementType, fields: inner, ...properties }) => {
    const type = given === 'RANGE' ? `RANGE<${rangeElementType?.type}>` : (ALIASES[given] ?? given);
    // A range's element has a property of its own.
    if (!TYPES.test(type) || given.includes('<')) throw new Failure('invalid', `Invalid value for type: ${given}`);
    if (names.has(name.toLowerCase())) throw new Failure('invalid', `Field ${name} already exists in schema`);
    names.add(name.toLowerCase());
    if (type === 'RECORD' && !inner?.length)
      throw new Failure('invalid', `Field ${name} is type RECORD but has no schema`);
    return {
      name,
      type,
      mode,
      ...(inner && { fields: fromRestFields(inner) }),
      ...(Object.keys(properties).length > 0 && { properties }),
    };
  });
}

const count = (columns: readonly Column[]): number =>
  columns.reduce((sum, { fields }) => sum + 1 + count(fields ?? []), 0);

/** The table's columns after a patch that lists `sent`. A property that a column is sent without is lost. */
export function changeColumns({ id, columns }: Table, sent: readonly Column[]): Column[] {
  const mismatch = (why: string) => new Failure('invalid', `Provided Schema does not match Table ${id}. ${why}`);

  function change(before: readonly Column[], after: readonly Column[], prefix: string): Column[] {
    const unmatched = new Map(after.map((column) => [column.name.toLowerCase(), column]));
    const kept = before.map(({ name, type, mode = 'NULLABLE', fields }) => {
      const [path, column] = [prefix + name, unmatched.get(name.toLowerCase())];
      unmatched.delete(name.toLowerCase());
      if (!column) throw mismatch(`Field ${path} is missing in new schema`);
      if (column.type !== type) throw mismatch(`Field ${path} has changed type from ${type} to ${column.type}`);
      const newMode = column.mode ?? 'NULLABLE';
      if (newMode !== mode && !(mode === 'REQUIRED' && newMode === 'NULLABLE'))
        throw mismatch(`Field ${path} has changed mode from ${mode} to ${newMode}`);
      return { ...column, name, ...(fields && { fields: change(fields, column.fields ?? [], `${path}.`) }) };
    });
    const required = [...unmatched.values()].find(({ mode }) => mode === 'REQUIRED');
    if (required)
      throw mismatch(`Cannot add required fields to an existing schema. (field: ${prefix}${required.name})`);
    return [...kept, ...unmatched.values()];
  }

  if (count(sent) > MAX_COLUMNS) {
    throw new Failure('invalid', `Too many total leaf fields: ${count(sent)}, max allowed field count: ${MAX_COLUMNS}`);
  }
  return change(columns, sent, '');
}
