import type { RestRow } from '../../lib/sinks/bigquery/rest.ts';
import { table } from '../../terminal/terminal.ts';
import { type Field, rowToJson, toText } from '../../terminal/values.ts';

/** Every row is padded to its column's widest cell, and a body can be 10 MB. */
const MAX_CELL_CHARACTERS = 500;

export interface Rows {
  fields: Field[];
  rows: RestRow[];
}

export function renderTable({ fields, rows }: Rows): string {
  const cut = (text: string) =>
    text.length > MAX_CELL_CHARACTERS ? `${text.slice(0, MAX_CELL_CHARACTERS)}... (cut; see --json)` : text;
  return table([
    fields.map(({ name = '' }) => name),
    ...rows.map(({ f }) => fields.map((field, i) => cut(toText(field, f[i]?.v ?? null)))),
  ]);
}

/** An array of objects, one a line. */
export function renderJson({ fields, rows }: Rows): string {
  return rows.length === 0 ? '[]' : `[\n${rows.map((row) => rowToJson(fields, row)).join(',\n')}\n]`;
}
