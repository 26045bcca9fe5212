// How a message is stored in `<queue>.parked` and `<queue>.retry`. Copies outlive the version that wrote them, so
// whatever has once been written must stay readable.
//
// A copy is persistent and has the original's body, properties and headers, less what the broker would act on again:
// `expiration`, `userId`, `CC`, `BCC`, `x-delivery-count` and `x-acquired-count`. These headers are added:
//
//   amqp_user_id              text       the original's `userId`, if it had one
//   x-millrace-id             text       the message's id
//   x-millrace-delivery-id    text       only if a worker copied it: the delivery that it first copied
//   x-millrace-exchange       text       where it was first published
//   x-millrace-routing-key    text
//   x-millrace-redelivered    boolean
//   x-millrace-stream         text       only from a stream: the partition
//   x-millrace-offset         number     and the offset in it
//   x-millrace-shadowed       table      the producer's own `CC`, `BCC` and `x-millrace-*` headers, if it set any, and a
//                                        copy of `x-death` and its kin, which the broker replaces if it dead-letters this
//   x-millrace-reason         text       when parked: a fixed phrase
//   x-millrace-detail         text       when parked: for a person, at most 1,000 characters
//   x-millrace-sinks          [text]     when parked: the sinks that lack it, or none if no sink wanted it
//   x-millrace-stored-in      [text]     when parked after a transform or from a stream: the sinks that have all their outputs
//   x-millrace-destinations   table      when parked from a stream: for each sink's name at the time, its topic or table
//   x-millrace-incarnation    number     the same, if the stream has been recreated: as in its journals (checkpoint.ts)
//   x-millrace-parked-at      text       when parked: ISO 8601
//
// When all that does not fit in a header frame, the original's properties and headers become the UTF-8 JSON
// `{ "properties": {…}, "headers": {…} }`, with the headers mapped as in headers.ts. A property that is not UTF-8 is
// a binary string as in strings.ts, and a timestamp of 2^53 or more is its digits. One more header says where it is:
//
//   x-millrace-metadata       bytes      the JSON itself, in zlib's format. Preferred, since the body stays as it
//                                        was, and it may already be as large as the broker allows
//   x-millrace-metadata-bytes number     or else: the copy's body is this many bytes of JSON, then the original body
//
// Only copies in the retry queue are read this way. On any other queue such headers are the producer's.
import { deflateSync, inflateSync } from 'node:zlib';
import type { Options } from 'amqplib';
import type { Message } from '../message.ts';
import { firstDeliveryOf, streamDeliveryId } from '../sources/delivery-id.ts';
import type { Destinations } from '../sources/needs.ts';
import type { Parking } from '../sources/source.ts';
import { isDeathHeader } from './dead-letters.ts';
import { fitsInFrame } from './encoded-size.ts';
import { headersToRepublish, type Table } from './headers.ts';
import { readString } from './strings.ts';
import type { Original } from './to-message.ts';

export interface Copy {
  content: Buffer;
  options: Options.Publish;
}

const PREFIX = 'x-millrace-';
const MAX_DETAIL_CHARACTERS = 1000;
const MAX_METADATA_BYTES = 16 * 1024 * 1024;

const TEXT_PROPERTIES = ['contentType', 'contentEncoding', 'correlationId', 'replyTo', 'messageId', 'type', 'appId'];
const NUMBER_PROPERTIES = ['priority', 'timestamp'];

const isTable = (value: unknown): value is Table =>
  typeof value === 'object' && value !== null && !Array.isArray(value) && !Buffer.isBuffer(value);
const isNames = (value: unknown): value is string[] =>
  Array.isArray(value) && value.every((each) => typeof each === 'string');
const isDestinations = (value: unknown): value is Destinations => isTable(value) && isNames(Object.values(value));
const textOr = <T>(value: unknown, otherwise: T) => (typeof value === 'string' ? value : otherwise);
const pick = (table: object, wanted: (key: string, value: unknown) => boolean): Table =>
  Object.fromEntries(Object.entries(table).filter(([key, value]) => wanted(key, value)));

const isShadowed = (key: string) => key === 'CC' || key === 'BCC' || key.startsWith(PREFIX);
const isKeptProperty = (key: string, value: unknown) =>
  typeof value === 'string'
    ? TEXT_PROPERTIES.includes(key)
    : (typeof value === 'number' || typeof value === 'bigint') && NUMBER_PROPERTIES.includes(key);

/** `parkedAt` is empty if the time is not known. */
type Note = Parking & Pick<Original, 'destinations' | 'incarnation'> & { parkedAt: string };

function stampOf(message: Message, parking: Note | undefined): Table {
  return {
    'x-millrace-id': message.id,
    ...(message.deliveryId && { 'x-millrace-delivery-id': firstDeliveryOf(message.deliveryId) }),
    'x-millrace-exchange': message.exchange,
    'x-millrace-routing-key': message.routingKeyBytes ? readString(message.routingKeyBytes) : message.routingKey,
    'x-millrace-redelivered': message.redelivered,
    ...(message.streamOffset !== undefined && {
      'x-millrace-stream': message.queue,
      'x-millrace-offset': message.streamOffset,
    }),
    ...(parking && {
      'x-millrace-reason': parking.reason,
      'x-millrace-detail': parking.detail.slice(0, MAX_DETAIL_CHARACTERS),
      'x-millrace-sinks': [...parking.sinks],
      ...(parking.storedIn && { 'x-millrace-stored-in': [...parking.storedIn] }),
      ...(parking.destinations && { 'x-millrace-destinations': parking.destinations }),
      ...(parking.incarnation && { 'x-millrace-incarnation': parking.incarnation }),
      'x-millrace-parked-at': parking.parkedAt,
    }),
  };
}

export function writeCopy(original: Original, message: Message, frameMax: number, parking?: Note): Copy {
  const { content } = original;
  const stamp = stampOf(message, parking);
  const properties = pick(original.properties, isKeptProperty);

  if (!original.jsonHeaders) {
    const table = headersToRepublish(original.properties);
    const shadowed = pick(table, (key) => isShadowed(key) || isDeathHeader(key));
    const headers = {
      ...pick(table, (key) => !isShadowed(key)),
      ...(Object.keys(shadowed).length > 0 && { 'x-millrace-shadowed': shadowed }),
      ...stamp,
    };
    const options = { ...properties, persistent: true, headers };
    if (fitsInFrame(options, frameMax)) return { content, options };
  }

  if (typeof properties.timestamp === 'bigint') properties.timestamp = String(properties.timestamp);
  const json = Buffer.from(JSON.stringify({ properties, headers: message.headers }));
  const options = { persistent: true, headers: { ...stamp, 'x-millrace-metadata': deflateSync(json) } };
  if (fitsInFrame(options, frameMax)) return { content, options };
  return {
    content: Buffer.concat([json, content]),
    options: { persistent: true, headers: { ...stamp, 'x-millrace-metadata-bytes': json.length } },
  };
}

type Contents = Pick<Original, 'content' | 'properties' | 'jsonHeaders'>;

function readContents({ content, properties }: Original, table: Table): Contents {
  const { 'x-millrace-metadata': packed, 'x-millrace-metadata-bytes': length, 'x-millrace-shadowed': shadowed } = table;
  const fromJson = (json: Buffer, body: Buffer): Contents => {
    const metadata = JSON.parse(json.toString());
    const { timestamp } = metadata.properties;
    if (typeof timestamp === 'string') metadata.properties.timestamp = BigInt.asUintN(64, BigInt(timestamp));
    const jsonHeaders = isTable(metadata.headers) ? metadata.headers : undefined;
    return { content: body, properties: pick(metadata.properties, isKeptProperty), jsonHeaders };
  };
  try {
    if (Buffer.isBuffer(packed)) return fromJson(inflateSync(packed, { maxOutputLength: MAX_METADATA_BYTES }), content);
    if (typeof length === 'number') return fromJson(content.subarray(0, length), content.subarray(length));
  } catch {
    // Not written by us, or damaged since. Passing it on whole loses nothing.
    return { content, properties };
  }
  const headers = { ...pick(table, (key) => !key.startsWith(PREFIX)), ...(isTable(shadowed) && shadowed) };
  return { content, properties: { ...properties, headers } };
}

/** The original's headers, if the copy keeps them as JSON. They may be a thousand times the size of the copy. */
export function packedHeaders(copy: Original): Original['jsonHeaders'] {
  const table: Table = copy.properties.headers ?? {};
  const isPacked = 'x-millrace-metadata' in table || 'x-millrace-metadata-bytes' in table;
  return isPacked ? readContents(copy, table).jsonHeaders : undefined;
}

/** Also takes a message that was published straight to the queue, and so has none of the headers. */
export function readCopy(copy: Original): Original {
  const table: Table = copy.properties.headers ?? {};
  const { 'x-millrace-sinks': sinks, 'x-millrace-stored-in': storedIn } = table;
  const { 'x-millrace-stream': name, 'x-millrace-offset': offset } = table;
  const { 'x-millrace-destinations': destinations, 'x-millrace-incarnation': incarnation } = table;
  const stream = typeof name === 'string' && typeof offset === 'number' ? { name, offset } : undefined;
  // A list that makes no sense is taken to mean every sink, since a duplicate is better than a gap.
  const listsSinks = isNames(sinks) && sinks.length > 0;
  return {
    ...readContents(copy, table),
    fields: {
      exchange: textOr(table['x-millrace-exchange'], copy.fields.exchange),
      routingKey: textOr(table['x-millrace-routing-key'], copy.fields.routingKey),
      redelivered: copy.fields.redelivered || table['x-millrace-redelivered'] === true,
    },
    id: textOr(table['x-millrace-id'], undefined),
    sinks: listsSinks ? sinks : undefined,
    ...(isNames(storedIn) && { storedIn }),
    ...(stream && { stream }),
    ...(isDestinations(destinations) && { destinations }),
    ...(typeof incarnation === 'number' && { incarnation }),
    firstDelivery: stream
      ? streamDeliveryId(stream.name, stream.offset)
      : textOr(table['x-millrace-delivery-id'], undefined),
    wasParked: 'x-millrace-reason' in table,
  };
}
