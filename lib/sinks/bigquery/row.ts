// Writes a row's standard columns, all but the body.
import { isUtf8 } from 'node:buffer';
import { varintBytes, type Wire } from '../../google/wire.ts';
import type { Message } from '../../message.ts';
import type { Column, Layout } from './layout.ts';
import { toMicroseconds } from './values.ts';

export interface Row {
  /** The body is read from here, since one that is held for long is replaced by a copy. */
  message: Message;
  /** The field that takes the body, or 0 if the table has none. */
  field: number;
  /** Where the other fields lie, in the first pass's output. */
  start: number;
  end: number;
  bytes: number;
  canRetryUntyped: boolean;
}

export function payloadColumn({ payload, payloadBytes }: Layout, { body, format }: Message): Column | undefined {
  // A binary format's bodies all go to one column, even those that happen to be valid text.
  if (!payload || (format?.binary && payloadBytes)) return payloadBytes;
  if (!isUtf8(body)) return payloadBytes ?? (payload.type === 'BYTES' ? payload : undefined);
  // With nowhere else to put the body, whether it is JSON is left to BigQuery to say.
  return payload.type === 'JSON' && payloadBytes && !isJson(body) ? payloadBytes : payload;
}

function isJson(body: Buffer): boolean {
  try {
    JSON.parse(body.toString());
    return true;
  } catch {
    return false;
  }
}

export function planRow(wire: Wire, layout: Layout, target: Column | undefined, message: Message): Row {
  const { body } = message;
  const start = wire.length;
  const unused = target === layout.payload ? layout.payloadBytes : layout.payload;
  if (unused) writeText(wire, unused, undefined);
  for (const column of layout.metadata) {
    const value = column.read(message);
    if (typeof value === 'boolean') {
      wire.integer(column.number, Number(value));
    } else if (typeof value === 'number') {
      const micros = column.type === 'INT64' ? value : toMicroseconds(value);
      if (micros !== undefined) wire.integer(column.number, micros);
    } else {
      writeText(wire, column, value);
    }
  }
  const bodyBytes = target ? varintBytes(target.number * 8) + varintBytes(body.length) + body.length : 0;
  const bytes = bodyBytes + wire.length - start;
  return { message, field: target?.number ?? 0, start, end: wire.length, bytes, canRetryUntyped: false };
}

function writeText(wire: Wire, { number, maxLength, blank }: Column, value: string | undefined): void {
  // A value too long for a STRING(n) would cost the whole row.
  const text = value === undefined || (maxLength > 0 && [...value].length > maxLength) ? blank : value;
  if (text !== undefined) wire.text(number, text);
}
