// What may lie around a body of any format: AMQP 1.0's sections, and compression.

import type { Message } from '../message.ts';
import { PROPERTY_HEADERS } from '../sources/properties.ts';
import { COMPRESSIONS, type Compression, compressionByMagic } from './compression.ts';
import { type Failure, MAX_BODY_BYTES } from './limits.ts';

type Wrapped = Pick<Message, 'body' | 'contentEncoding' | 'headers'>;

const JSON_OPENINGS = new Set<number | undefined>(Buffer.from('{['));

/** Most messages that have a content encoding say `utf-8`, which is not worth a search. */
const compressionNamed = (text: unknown) =>
  typeof text === 'string' && !/^utf-?8$/i.test(text) ? COMPRESSIONS.find(({ named }) => named.test(text)) : undefined;

/** Some producers name the compression in a header. Celery's is `compression`, beside a property that says `utf-8`. */
export function compressionHeader(headers: Wrapped['headers'] = {}): string | undefined {
  const key = Object.keys(headers).find(
    (each) => /^content[-_]encoding$/i.test(each) && compressionNamed(headers[each]),
  );
  return key ?? (compressionNamed(headers.compression) && 'compression');
}

function declaredCompression({ contentEncoding, headers }: Wrapped): Compression | undefined {
  return compressionNamed(contentEncoding) ?? (headers && compressionNamed(headers[compressionHeader(headers) ?? '']));
}

export const isCompressed = (message: Wrapped): boolean => declaredCompression(message)?.attempts !== undefined;

const notInflated = ({ name }: Compression) =>
  `${name}, which Millrace does not inflate. Have the producer use gzip, deflate, Brotli or Zstandard.`;
const markedAs = (compression: Compression): Failure => ({
  error: `The body is marked as compressed with ${notInflated(compression)}`,
});

export function unwrap(message: Wrapped): Buffer | Failure {
  const bytes = isAmqp10(message) ? joinSections(message.body) : message.body;
  const compression = declaredCompression(message);
  if (!compression || 'error' in bytes) return bytes;
  // A header may as well be about something else, or left from before the body was inflated. Compressed bytes can
  // begin as JSON does too, so inflating is tried first.
  const opensAsJson = JSON_OPENINGS.has(bytes[0]);
  const mayBePlain = opensAsJson && !compressionNamed(message.contentEncoding);
  // Some producers mark every message, and compress only the large ones.
  if (!compression.attempts) return opensAsJson ? bytes : markedAs(compression);
  for (const attempt of compression.attempts) {
    try {
      return attempt(bytes);
    } catch (error) {
      if (error instanceof RangeError) return { error: `The body inflates to over ${MAX_BODY_BYTES} bytes.` };
    }
  }
  if (mayBePlain) return bytes;
  const actual = compressionByMagic(bytes);
  const hint = actual && actual !== compression ? ` It looks compressed with ${actual.name}.` : '';
  return { error: `The body is marked as compressed, but is not valid ${compression.name}.${hint}` };
}

/** For unwrapped bytes that did not parse. A few first bytes prove nothing, so the parser's own words stay. */
export function blameCompression({ error }: Failure, bytes: Buffer, message: Wrapped): Failure {
  const declared = declaredCompression(message);
  if (declared && !declared.attempts) return markedAs(declared);
  const actual = compressionByMagic(bytes);
  if (!actual) return { error };
  if (declared) return { error: `${error} Once inflated, it still looks compressed with ${actual.name}.` };
  const cause = actual.attempts
    ? `${actual.name}. Have the producer name that in its content encoding.`
    : notInflated(actual);
  return { error: `${error} It looks compressed with ${cause}` };
}

// Unless an AMQP 1.0 body is one data section, RabbitMQ hands over its sections still encoded, and sets this type.
// Each is 00 53, its kind, and a value. https://www.rabbitmq.com/docs/conversions
const isAmqp10 = ({ headers, body }: Wrapped) =>
  body[0] === 0 && body[1] === 0x53 && headers?.[PROPERTY_HEADERS.type] === 'amqp-1.0';

/** A data section, and a value section. */
const SECTIONS = new Set([0x005375, 0x005377]);
/** How many bytes give the length, for short and long binary and text. */
const LENGTH_BYTES: Record<number, number> = { 160: 1, 161: 1, 176: 4, 177: 4 };

function joinSections(body: Buffer): Buffer | Failure {
  const joined = Buffer.allocUnsafe(body.length);
  let length = 0;
  for (let at = 0; at < body.length; ) {
    const width = LENGTH_BYTES[body[at + 3] ?? 0] ?? 0;
    const start = at + 4 + width;
    const end = width > 0 && start <= body.length ? start + body.readUIntBE(at + 4, width) : Number.NaN;
    if (!(end <= body.length && SECTIONS.has(body.readUIntBE(at, 3)))) {
      return { error: 'The body is an AMQP 1.0 value that is neither text nor bytes.' };
    }
    length += body.copy(joined, length, start, end);
    at = end;
  }
  return joined.subarray(0, length);
}
