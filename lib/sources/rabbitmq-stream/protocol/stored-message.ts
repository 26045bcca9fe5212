// Makes of a stored message what RabbitMQ 4 delivers to a consumer of AMQP 0-9-1, in the shapes of read-properties.ts.
// So a row and a checkpoint's digest are the same by either protocol. The rules are at
// https://www.rabbitmq.com/docs/conversions, and a test compares the two on a real broker.
import { isUtf8 } from 'node:buffer';
import type { ConsumeMessage, MessageProperties } from 'amqplib';
import { readString, stringBytes } from '../../../amqp/strings.ts';
import { type Value, ValueReader } from './amqp10-values.ts';

/** In the order of their codes, which start at 0x70. */
const SECTIONS = [
  'amqp:header:list',
  'amqp:delivery-annotations:map',
  'amqp:message-annotations:map',
  'amqp:properties:list',
  'amqp:application-properties:map',
  'amqp:data:binary',
];
const [HEADER, ANNOTATIONS, PROPERTIES, APPLICATION_PROPERTIES, DATA] = [0, 2, 3, 4, 5];
/** The `type` of a message whose body is left encoded. */
const ENCODED = 'amqp-1.0';
const SHORT_STRING_BYTES = 255;
const QUEUE_ADDRESS = '/queues/';
/** The broker's own, which become properties or the route. */
const INTERNAL = /^x-(basic-|(routing-key|exchange|death)$)/;

type Pair = [key: string, value: unknown];

const exact = (value: bigint) => (Number.isSafeInteger(Number(value)) ? Number(value) : value);
const seconds = (ms: bigint) => exact(BigInt.asUintN(64, ms / 1000n));
const bytesOf = (value: Value | undefined) =>
  value && 'value' in value && Buffer.isBuffer(value.value) ? value.value : undefined;
const numberOf = (value: Value | undefined) => (value?.type === 'number' ? value.value : undefined);
const membersOf = (value: Value | undefined) => (value?.type === 'list' || value?.type === 'map' ? value.value : []);

function textOf(value: Value | undefined, maxBytes = Number.POSITIVE_INFINITY): string | undefined {
  const bytes = bytesOf(value);
  return bytes && bytes.length <= maxBytes ? readString(bytes) : undefined;
}

function pairsOf(map: Value | undefined): [string, Value][] {
  const members = membersOf(map);
  const pairs: [string, Value][] = [];
  for (let index = 0; index < members.length; index += 2) {
    const [key, value] = [textOf(members[index], SHORT_STRING_BYTES), members[index + 1]];
    if (key !== undefined && value && value.type !== 'other') pairs.push([key, value]);
  }
  return pairs;
}

function urnOf(uuid: Buffer): string {
  return `urn:uuid:${uuid.toString('hex').replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-')}`;
}

function toField(value: Value): unknown {
  switch (value.type) {
    case 'null':
    case 'other':
      return null;
    case 'boolean':
    case 'number':
      return value.value;
    case 'long':
    case 'ulong':
      return exact(BigInt.asIntN(64, value.value));
    case 'timestamp':
      return { '!': 'timestamp', value: seconds(value.value) };
    case 'uuid':
      return urnOf(value.value);
    case 'list':
      return value.value.filter(({ type }) => type !== 'other').map(toField);
    case 'map': {
      const table = Object.fromEntries(pairsOf(value).map(([key, member]) => [key, toField(member)]));
      return Object.hasOwn(table, '!') ? { '!': 'table', value: table } : table;
    }
    default:
      return readString(value.value);
  }
}

function toDeath(death: Value) {
  const fields = Object.fromEntries(pairsOf(death).map(([key, value]) => [key, toField(value)]));
  const { ttl, count, reason, queue, 'first-time': time, exchange, 'routing-keys': keys } = fields;
  const expiration = ttl !== undefined && { 'original-expiration': String(ttl) };
  return { ...expiration, count, reason, queue, time, exchange, 'routing-keys': keys };
}

function annotationHeaders([key, value]: [string, Value]): Pair[] {
  if (key === 'x-cc') return [['CC', toField(value)]];
  if (key === 'x-opt-deaths') return value.type === 'list' ? [['x-death', value.value.map(toDeath)]] : [];
  if (key === 'x-opt-rabbitmq-received-time' && value.type === 'timestamp')
    return [['timestamp_in_ms', exact(value.value)]];
  return key.startsWith('x-') && !INTERNAL.test(key) ? [[key, toField(value)]] : [];
}

/** An id that is not a short string goes to a header. */
function toId(id: Value | undefined, header: string, headers: Pair[]): string | undefined {
  if (id?.type === 'uuid') return urnOf(id.value);
  if (id?.type === 'ulong') return String(id.value);
  const short = id?.type === 'string' ? textOf(id, SHORT_STRING_BYTES) : undefined;
  const bytes = bytesOf(id);
  if (short === undefined && bytes) headers.push([header, id?.type === 'binary' ? Buffer.from(bytes) : textOf(id)]);
  return short;
}

function toReplyTo(address: string | undefined): string | undefined {
  if (!address?.startsWith(QUEUE_ADDRESS)) return address;
  // A byte at a time, since a name need not be UTF-8.
  const escaped = stringBytes(address).toString('latin1', QUEUE_ADDRESS.length);
  if (/%(?![\da-f]{2})/i.test(escaped)) return undefined;
  const name = escaped.replace(/%(..)/g, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)));
  return readString(Buffer.from(name, 'latin1'));
}

/** The broker sorts them by their bytes, and keeps the first of each name. */
function toTable(headers: Pair[]) {
  const sorted = [...new Map(headers.reverse())].map((pair) => ({ pair, bytes: stringBytes(pair[0]) }));
  return Object.fromEntries(sorted.sort((a, b) => a.bytes.compare(b.bytes)).map(({ pair }) => pair));
}

/** The body is a copy, so that a message that is held does not keep its whole batch in memory. */
function readSections(bytes: Buffer): { sections: (Value | undefined)[]; content: Buffer; isEncoded: boolean } {
  const reader = new ValueReader(bytes);
  const [sections, data]: [Value[], Buffer[]] = [[], []];
  while (reader.at < bytes.length) {
    const [start, descriptor] = [reader.at, reader.descriptor()];
    const index =
      descriptor.type === 'ulong' ? Number(descriptor.value) - 0x70 : SECTIONS.indexOf(textOf(descriptor) ?? '');
    if (!SECTIONS[index] && data.length === 0)
      return { sections, content: Buffer.from(bytes.subarray(start)), isEncoded: true };
    const value = reader.value();
    if (index !== DATA) {
      if (SECTIONS[index]) sections[index] = value;
    } else if (value.type === 'binary') data.push(value.value);
    else throw new TypeError('A data section is not binary.');
  }
  return { sections, content: Buffer.concat(data), isEncoded: false };
}

function convert(stream: string, offset: number, read: ReturnType<typeof readSections>): ConsumeMessage {
  const { sections, content, isEncoded } = read;
  const [durable, priority, ttl] = membersOf(sections[HEADER]);
  const [id, user, , , replyTo, correlation, contentType, encoding, , created, group] = membersOf(sections[PROPERTIES]);
  const annotations = pairsOf(sections[ANNOTATIONS]);
  const annotation = (name: string) => annotations.find(([key]) => key === name)?.[1];
  const headers: Pair[] = [['x-stream-offset', offset], ...annotations.flatMap(annotationHeaders)];
  const correlationId = toId(correlation, 'x-correlation-id', headers);
  const messageId = toId(id, 'x-message-id', headers);
  for (const [key, value] of pairsOf(sections[APPLICATION_PROPERTIES])) headers.push([key, toField(value)]);
  const userBytes = bytesOf(user);
  const properties: MessageProperties = {
    contentType: textOf(contentType),
    contentEncoding: textOf(encoding),
    headers: toTable(headers),
    deliveryMode:
      durable?.type === 'boolean' ? 1 + Number(durable.value) : numberOf(annotation('x-basic-delivery-mode')),
    priority: numberOf(priority) ?? numberOf(annotation('x-basic-priority')),
    correlationId,
    replyTo: toReplyTo(textOf(replyTo, SHORT_STRING_BYTES)),
    expiration: numberOf(ttl)?.toString() ?? textOf(annotation('x-basic-expiration')),
    messageId,
    timestamp: created?.type === 'timestamp' ? seconds(created.value) : undefined,
    type: isEncoded ? ENCODED : textOf(annotation('x-basic-type')),
    userId: userBytes && isUtf8(userBytes) && !userBytes.includes(0) ? textOf(user, SHORT_STRING_BYTES) : undefined,
    appId: textOf(group, SHORT_STRING_BYTES),
    clusterId: undefined,
  };
  const exchange = textOf(annotation('x-exchange')) ?? '';
  const routingKey = textOf(annotation('x-routing-key')) ?? stream;
  return { content, properties, fields: { consumerTag: '', deliveryTag: 0, redelivered: false, exchange, routingKey } };
}

/** Never throws. The broker stores whatever a producer sends, and what is not AMQP 1.0 becomes the body as it is. */
export function toDelivery(stream: string, offset: number, bytes: Buffer): ConsumeMessage {
  try {
    return convert(stream, offset, readSections(bytes));
  } catch {
    return convert(stream, offset, { sections: [], content: Buffer.from(bytes), isEncoded: true });
  }
}
