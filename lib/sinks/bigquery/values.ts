import { hash } from 'node:crypto';
import { crc32 } from 'node:zlib';
import { type Json, type Message, mergeHeaders } from '../../message.ts';

// https://cloud.google.com/bigquery/docs/reference/standard-sql/data-types#timestamp_type
const FIRST_MS = Date.parse('0001-01-01T00:00:00.000Z');
const LAST_MS = Date.parse('9999-12-31T23:59:59.999Z');

// JSON.stringify escapes a surrogate only when it is alone. An escaped backslash is matched so as to step over it.
const LONE_SURROGATE_ESCAPE = /\\\\|\\ud[89a-f][\da-f]{2}/g;

/** A TIMESTAMP as it goes on the wire, in microseconds, or undefined if BigQuery has no such time. */
export function toMicroseconds(ms: number): number | bigint | undefined {
  if (!(ms >= FIRST_MS && ms <= LAST_MS)) return undefined;
  const micros = Math.round(ms * 1000);
  if (Number.isSafeInteger(micros)) return micros;
  // Some 285 years either side of 1970, a double no longer holds every microsecond.
  return BigInt(Math.round(ms)) * 1000n;
}

/**
 * A stream that is recreated repeats its offsets, so a checksum tells its rows from the old ones. It is of what this sink
 * is given, since one of the original would betray what a transform removed.
 */
export function deliveryIdColumn({ deliveryId, streamOffset, id, publishedAt, body, bodyChecksum }: Message): string {
  return streamOffset === undefined
    ? deliveryId
    : `${deliveryId}.${crc32(`${id} ${publishedAt}`, bodyChecksum ?? crc32(body))}`;
}

/**
 * Producers reuse ids, so the deduplicating view compares bodies too. For a row that has no body it compares this digest,
 * which rides in a column that every table has.
 */
export function deliveryIdWithDigest(message: Message): string {
  return `${deliveryIdColumn(message)}~${hash('sha256', message.body, 'hex').slice(0, 16)}`;
}

/** The content encoding has no column, and without it nothing would say that a stored body is compressed. */
export function headersColumn({ headers, contentEncoding }: Message): string | undefined {
  const all = contentEncoding ? mergeHeaders(headers, { amqp_content_encoding: contentEncoding }) : headers;
  return all && headersJson(all);
}

/** JSON that BigQuery can parse. It refuses lone surrogates even when escaped, so they become U+FFFD. */
export function headersJson(headers: Readonly<Record<string, Json>>): string {
  const json = JSON.stringify(headers);
  if (!json.includes('\\ud')) return json;
  return json.replace(LONE_SURROGATE_ESCAPE, (match) => (match === '\\\\' ? match : '\ufffd'));
}
