// kombu, which is Celery's messaging library, stores a whole message as one string of JSON.
import * as z from 'zod';
import { type Json, type Message, mergeHeaders } from '../../message.ts';
import { PROPERTY_HEADERS } from '../properties.ts';
import { timestampMs } from '../timestamps.ts';

type Fields = Record<string, Json>;

const text = z.string().optional().catch(undefined);

/** Strict, since a key that kombu does not write would be lost by opening the envelope. */
const envelope = z.strictObject({
  body: z.string(),
  'content-type': text,
  'content-encoding': text,
  headers: z.custom<Fields>((value) => typeof value === 'object' && !Array.isArray(value)).nullish(),
  // On a message that a kombu consumer once requeued.
  redelivered: z.boolean().optional(),
  properties: z.object({
    delivery_tag: z.union([z.string(), z.number()]),
    delivery_info: z.object({ exchange: text, routing_key: text }),
    body_encoding: z.literal('base64').nullish(),
    message_id: text,
    timestamp: z.number().optional().catch(undefined),
  }),
});

/** BigQuery's JSON type limits depth, and so does the call stack. A deeper envelope is passed on unopened. */
const MOST_LEVELS = 100;
const isShallow = (value: unknown, levels = MOST_LEVELS): boolean =>
  typeof value !== 'object' ||
  value === null ||
  (levels > 0 && Object.values(value).every((member) => isShallow(member, levels - 1)));

function exactly(_key: string, value: unknown, { source = '' }: { source?: string } = {}): unknown {
  if (typeof value === 'string') return value.toWellFormed();
  return typeof value === 'number' && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? source : value;
}

function parse(payload: string): unknown {
  try {
    // A reviver is slow, so only for what may hold a long integer or half a surrogate pair.
    return JSON.parse(payload, /[:,[]\s*-?\d{16}|\\ud/i.test(payload) ? exactly : undefined);
  } catch {
    return undefined;
  }
}

/** Undefined for a payload that is not kombu's, which is then a body like any other. */
export function unwrapKombu(payload: string): (Partial<Message> & Pick<Message, 'body'>) | undefined {
  if (!payload.startsWith('{') || !payload.includes('"delivery_tag"')) return undefined;
  const parsed = parse(payload);
  const { data } = envelope.safeParse(parsed);
  if (!data) return undefined;
  // The schema gives back only the properties that it names.
  const { properties } = parsed as { properties: Fields };
  if (!isShallow(data.headers) || !isShallow(properties)) return undefined;
  const { body_encoding, delivery_info, message_id, timestamp } = data.properties;
  const body = Buffer.from(data.body, body_encoding ?? 'utf8');
  // Node skips whatever is not base64, which would lose it.
  if (body_encoding && body.toString('base64') !== data.body) return undefined;
  const publishedAt = timestamp ? timestampMs(timestamp) : undefined;
  const placed = { message_id, timestamp: publishedAt };
  return {
    body,
    id: message_id,
    exchange: delivery_info.exchange,
    routingKey: delivery_info.routing_key,
    contentType: data['content-type'],
    contentEncoding: data['content-encoding'],
    headers: withProperties(data.headers ?? {}, properties, placed),
    publishedAt,
  };
}

/** How kombu was to carry the message, which says nothing once it is delivered. */
const TRANSPORT = new Set(['delivery_tag', 'delivery_mode', 'body_encoding', 'expiration']);

/** The document is about to be deleted, so each property that has no other place in the message becomes a header. */
function withProperties(headers: Fields, { delivery_info, ...properties }: Fields, placed: Record<string, unknown>) {
  const standard: Fields = {};
  const custom: [string, Json][] = [];
  for (const [name, value] of Object.entries(properties)) {
    if (TRANSPORT.has(name) || (Object.hasOwn(placed, name) && (placed[name] !== undefined || !value))) continue;
    if (!Object.hasOwn(PROPERTY_HEADERS, name)) custom.push([name, value]);
    // kombu writes a priority of 0 when it is given none.
    else if (value !== null && !(name === 'priority' && value === 0)) {
      standard[PROPERTY_HEADERS[name as keyof typeof PROPERTY_HEADERS]] = value;
    }
  }
  const { exchange: _exchange, routing_key: _routingKey, ...otherInfo } = delivery_info as Fields;
  if (Object.keys(otherInfo).length > 0) custom.push(['delivery_info', otherInfo]);
  return mergeHeaders(mergeHeaders(Object.fromEntries(custom), headers), standard);
}
