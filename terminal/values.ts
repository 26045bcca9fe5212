// Writes the cells of a result. The client's own conversion rounds an INT64 beyond 2^53, so these read the API's text.
import type { RestCell, RestRow } from '../lib/sinks/bigquery/rest.ts';
import { printable } from './terminal.ts';

export interface Field {
  name?: string;
  type?: string;
  mode?: string;
  fields?: Field[];
  rangeElementType?: { type?: string };
}

/** For a table. Nested values are JSON. */
export function toText(field: Field, cell: RestCell): string {
  if (cell === null) return 'NULL';
  return typeof cell === 'string' && field.type !== 'JSON' ? scalarText(field, cell) : toJson(field, cell);
}

/** One line of JSON, which is safe to show. It is built as text, so that a JSON column keeps its wide numbers. */
export function rowToJson(fields: Field[], row: RestRow): string {
  return printable(toJson({ fields }, row));
}

function toJson(field: Field, cell: RestCell): string {
  if (cell === null) return 'null';
  if (Array.isArray(cell)) return `[${cell.map(({ v }) => toJson(field, v))}]`;
  if (typeof cell === 'object') {
    const members = field.fields?.map(
      (part, i) => `${JSON.stringify(part.name)}:${toJson(part, cell.f[i]?.v ?? null)}`,
    );
    return `{${members ?? ''}}`;
  }
  switch (field.type) {
    case 'JSON':
      // Valid JSON has these only between its tokens.
      return cell.replace(/[\t\n\r]/g, ' ');
    case 'BOOL':
    case 'BOOLEAN':
      return cell.toLowerCase();
    case 'INT64':
    case 'INTEGER':
      return JSON.stringify(Number.isSafeInteger(Number(cell)) ? Number(cell) : cell);
    case 'FLOAT':
    case 'FLOAT64':
      return JSON.stringify(Number.isFinite(Number(cell)) ? Number(cell) : cell);
    default:
      return JSON.stringify(scalarText(field, cell));
  }
}

function scalarText({ type, rangeElementType }: Field, text: string): string {
  if (type === 'TIMESTAMP') return timestamp(text);
  if (rangeElementType?.type === 'TIMESTAMP') return text.replace(/[^[,\s)]+/g, timestamp);
  return text;
}

/** The client asks for microseconds. An emulator that ignores this gives seconds, with a point or an exponent. */
function timestamp(text: string): string {
  if (!Number.isFinite(Number(text))) return text;
  const micros = /^-?\d+$/.test(text) ? BigInt(text) : BigInt(Math.round(Number(text) * 1e6));
  const part = ((micros % 1_000_000n) + 1_000_000n) % 1_000_000n;
  const seconds = new Date(Number((micros - part) / 1000n)).toISOString().slice(0, 19);
  return `${seconds}${`.${String(part).padStart(6, '0')}`.replace(/\.0{6}$|000$/, '')}Z`;
}
