// A preview as named texts, for a person.
import { isUtf8 } from 'node:buffer';
import { toText } from '../../terminal/values.ts';
import type { Preview } from './sinks.ts';

const textOf = (bytes: Buffer) => (isUtf8(bytes) ? bytes.toString() : `(base64) ${bytes.toString('base64')}`);

/** Every column or attribute, by name. */
export function cellsOf(preview: Preview): Map<string, string> {
  if (!('row' in preview)) {
    const key = preview.orderingKey ? { 'ordering key': preview.orderingKey } : {};
    return new Map([['data', textOf(preview.data)], ...Object.entries({ ...key, ...preview.attributes })]);
  }
  return new Map(
    preview.fields.map((field, index) => [field.name ?? '', toText(field, preview.row.f[index]?.v ?? null)]),
  );
}

/** Those that say most about the message. */
export function mainColumns(preview: Preview): string[] {
  if (!('row' in preview)) return ['routing_key', 'data'];
  const change = preview.fields.some(({ name }) => name === '_CHANGE_TYPE') ? ['_CHANGE_TYPE'] : [];
  return preview.typed.length > 0
    ? [...change, ...preview.typed]
    : ['routing_key', 'source_payload', 'source_payload_bytes'];
}
