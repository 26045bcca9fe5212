// The one mapping of AMQP's header types to JSON.
//
//   string, boolean, number, void    the same
//   table, array                     object, array; below 100 levels, one string of JSON text
//   byte array                       base64 text
//   string or key that is not UTF-8  base64 text; such a key gets underscores until it is free
//   timestamp                        ISO 8601 text with every digit, or the bare number if it is no plausible time
//   decimal                          exact decimal text
//   NaN, Infinity, -Infinity         those words, as text
//   integer of 2^53 or more          its digits, as text
import type { ConsumeMessage, MessageProperties } from 'amqplib';
import { type Json, mergeHeaders } from '../message.ts';
import { PROPERTY_HEADERS } from '../sources/properties.ts';
import { timestampText } from '../sources/timestamps.ts';
import { stringToText } from './strings.ts';

export type Table = Record<string, unknown>;

const DELIVERY_COUNT = 'x-delivery-count';

/** A quorum queue's counts of earlier deliveries. They are about the delivery, so they are no part of the message. */
const isDeliveryCount = (key: string) => key === DELIVERY_COUNT || key === 'x-acquired-count';

/** A station's shovel that replaces `user_id` says so with this `cluster_id`, since a shovel cannot add a header. */
export const USER_ID_REPLACED = 'millrace-shovel';

export function producerUserId({ userId, clusterId }: Partial<MessageProperties>): string | undefined {
  return clusterId === USER_ID_REPLACED ? undefined : userId;
}

/**
 * The headers to publish a message again with. The broker refuses a `user_id` property that is not the publisher's
 * own, so the producer's goes on as the header that the sinks would get anyway.
 */
export function headersToRepublish(properties: Partial<MessageProperties>): Table {
  const kept: Table = Object.fromEntries(
    Object.entries(properties.headers ?? {}).filter(([key]) => !isDeliveryCount(key)),
  );
  const userId = producerUserId(properties);
  return userId === undefined ? kept : mergeHeaders<unknown>(kept, { [PROPERTY_HEADERS.user_id]: userId });
}

/** Deletes the `x-first-death-*` and `x-last-death-*` headers that tell of one of these queues. */
export function forgetDeaths(headers: Table, queues: readonly unknown[]): void {
  for (const which of ['first', 'last'].filter((each) => queues.includes(headers[`x-${each}-death-queue`]))) {
    for (const part of ['queue', 'reason', 'exchange']) delete headers[`x-${which}-death-${part}`];
  }
}

/**
 * The deliveries that count towards the queue's limit. From RabbitMQ 4.3 a nack does not, and raises only
 * `x-acquired-count`.
 */
export function deliveriesOf({ fields, properties }: ConsumeMessage): number {
  // On a first delivery the header, if there is one, came from the producer. On a classic queue it always did.
  const count: unknown = fields.redelivered && properties.headers?.[DELIVERY_COUNT];
  return typeof count === 'number' ? count : 0;
}

/** BigQuery's JSON type stops at 500 levels, and recursive code at a few thousand. */
const MAX_DEPTH = 100;

function decimalText({ places, digits }: { places: number; digits: number }): string {
  // The digits are read as unsigned, but AMQP defines them as signed.
  const signed = digits | 0;
  const text = String(Math.abs(signed)).padStart(places + 1, '0');
  const point = text.length - places;
  return `${signed < 0 ? '-' : ''}${text.slice(0, point)}${places > 0 ? '.' : ''}${text.slice(point)}`;
}

/** Maps a scalar. A table or an array comes back with its members still to be mapped. */
function mapShallow(value: unknown): Exclude<Json, object> | Table | unknown[] {
  if (typeof value === 'string') return stringToText(value);
  if (typeof value === 'number') return Number.isFinite(value) ? value : String(value);
  if (typeof value === 'bigint') return String(value);
  if (typeof value === 'boolean') return value;
  if (typeof value !== 'object' || value === null) return null;
  if (Buffer.isBuffer(value)) return value.toString('base64');
  // The types that JavaScript lacks are wrapped, and so is any table that has a "!" key of its own.
  const { '!': type, value: inner } = value as Table;
  if (type === 'decimal') return decimalText(inner as { places: number; digits: number });
  if (type === 'table') return inner as Table;
  if (type !== 'timestamp') return value as Table | unknown[];
  return timestampText(inner as number | bigint) ?? mapShallow(inner);
}

/** Keys that are text keep their names, so the result does not depend on the order of the keys, which a broker may change. */
function withTextKeys<Value>(table: Record<string, Value>): Record<string, Value> {
  const keys = Object.keys(table);
  const entries = new Map(keys.filter((key) => key.isWellFormed()).map((key) => [key, table[key] as Value]));
  for (const key of keys.filter((each) => !each.isWellFormed())) {
    let name = stringToText(key);
    while (entries.has(name)) name += '_';
    entries.set(name, table[key] as Value);
  }
  return Object.fromEntries(entries);
}

/** JSON text, made without recursion: a header frame has room for tens of thousands of levels. */
function deepText(root: unknown): string {
  let text = '';
  const todo: (string | { value: unknown })[] = [{ value: root }];
  for (let next = todo.pop(); next !== undefined; next = todo.pop()) {
    if (typeof next === 'string') {
      text += next;
      continue;
    }
    const value = mapShallow(next.value);
    if (typeof value !== 'object' || value === null) {
      text += JSON.stringify(value);
      continue;
    }
    const isArray = Array.isArray(value);
    text += isArray ? '[' : '{';
    todo.push(isArray ? ']' : '}');
    for (const [index, [key, member]] of [
      ...Object.entries(isArray ? value : withTextKeys(value)).entries(),
    ].reverse()) {
      todo.push({ value: member }, `${index > 0 ? ',' : ''}${isArray ? '' : `${JSON.stringify(key)}:`}`);
    }
  }
  return text;
}

function valueToJson(raw: unknown, depth: number): Json {
  const value = mapShallow(raw);
  if (typeof value !== 'object' || value === null) return value;
  if (depth >= MAX_DEPTH) return deepText(raw);
  if (Array.isArray(value)) return value.map((member) => valueToJson(member, depth + 1));
  return tableToJson(value, depth + 1) ?? {};
}

function tableToJson(table: Table, depth: number, omit?: (key: string) => boolean): Record<string, Json> | undefined {
  let json: Record<string, Json> | undefined;
  let hasBinaryKey = false;
  for (const key in table) {
    if (omit?.(key)) continue;
    if (!key.isWellFormed()) hasBinaryKey = true;
    const value = valueToJson(table[key], depth);
    // Assigning to this key would set the prototype, whereas a computed key in a literal is an ordinary one.
    if (key === '__proto__') json = { ...json, [key]: value };
    else {
      json ??= {};
      json[key] = value;
    }
  }
  return json && hasBinaryKey ? withTextKeys(json) : json;
}

/** Undefined when the producer set none. */
export function headersToJson(headers: Table | undefined): Record<string, Json> | undefined {
  return headers && tableToJson(headers, 1, isDeliveryCount);
}

function jsonToField(value: Json): unknown {
  // Half a surrogate pair would be written as a byte.
  if (typeof value === 'string') return value.toWellFormed();
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map(jsonToField);
  return Object.hasOwn(value, '!') ? { '!': 'table', value: jsonToHeaders(value) } : jsonToHeaders(value);
}

/** The headers to publish, so that `headersToJson` gives these. */
export function jsonToHeaders(json: Readonly<Record<string, Json>>): Table {
  return Object.fromEntries(Object.entries(json).map(([key, value]) => [key.toWellFormed(), jsonToField(value)]));
}
