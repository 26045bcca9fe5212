import { type Json, type Message, mergeHeaders } from '../../message.ts';
import { headerBytes } from '../../pipeline/header-bytes.ts';
import { uniqueId } from '../delivery-id.ts';
import type { Recipients } from '../needs.ts';
import type { Delivery } from '../source.ts';
import { plausibleMs } from '../timestamps.ts';
import type { BsonDocument } from './bson-document.ts';
import type { Note } from './document.ts';
import { driver } from './driver.ts';
import { jsonText, jsonValue } from './json.ts';
import { unwrapKombu } from './kombu.ts';

export interface StoredMessage {
  note: Note | undefined;
  message: Message;
  /** What holding it costs. */
  bytes: number;
  replay: Recipients | undefined;
  /** Why no sink should be given it. */
  fault: Delivery['fault'];
}

/** About the queue and not the message. `expire_at` is kombu's. */
const BOOKKEEPING = new Set('_id queue payload priority visibleAt lease tries millrace expire_at'.split(' '));
const JSON_TYPE = 'application/json';
const isText = (value: unknown) => typeof value === 'string';
/** Fields with a place of their own in a message, if they have the right type. */
const PLACED = new Map<string, (value: unknown) => boolean>([
  ['messageId', isText],
  ['routingKey', isText],
  ['contentType', isText],
  ['headers', (value) => value instanceof Map],
  ['publishedAt', (value) => value instanceof Date && plausibleMs(value.getTime()) !== undefined],
]);

export function readDocument(document: BsonDocument, receivedAt: number): StoredMessage {
  const stored = document.get('millrace');
  const note: Note | undefined = stored instanceof Map ? Object.fromEntries(stored) : undefined;
  const [sinks, storedIn] = [note?.sinks, note?.storedIn].map((list) =>
    Array.isArray(list) ? list.filter(isText) : undefined,
  );
  const json = document.json('payload');
  const payload = json ?? document.get('payload');
  const message = toMessage(document, payload, json !== undefined, note, receivedAt);
  return {
    note,
    message,
    bytes: message.body.length + headerBytes(message.headers),
    replay: note && { sinks: sinks ?? [], storedIn },
    fault: faultOf(document, payload),
  };
}

/** Call it once every field that is delivered has been read. */
function faultOf(document: BsonDocument, payload: unknown): StoredMessage['fault'] {
  if (document.loss) return { reason: 'unreadable', detail: document.loss };
  if (payload === undefined) return { reason: 'no_payload', detail: 'The document has no payload field.' };
  // To deliver it would delete it from every queue in the list.
  if (isText(document.get('queue'))) return undefined;
  return { reason: 'queue_list', detail: "The document's queue is a list. Insert one document for each queue." };
}

function toMessage(
  document: BsonDocument,
  payload: unknown,
  isJson: boolean,
  note: Note | undefined,
  receivedAt: number,
): Message {
  const name = document.get('queue');
  const queue = isText(name) ? name : jsonText(name);
  const placed: Partial<Record<string, unknown>> = {};
  // The document is about to be deleted, so any other field of the producer's goes along as a header.
  const others: [string, Json][] = [];
  for (const key of document.names()) {
    if (BOOKKEEPING.has(key)) continue;
    const value = document.get(key);
    if (PLACED.get(key)?.(value)) placed[key] = value;
    else others.push([key, jsonValue(value)]);
  }
  const own = placed as { messageId?: string; routingKey?: string; contentType?: string; publishedAt?: Date };
  // kombu writes no messageId, so our own producer can send any text and have it arrive as it is.
  const kombu = !isJson && isText(payload) && own.messageId === undefined ? unwrapKombu(payload) : undefined;
  const content = kombu ?? contentOf(payload, isJson);
  let headers = placed.headers ? (jsonValue(placed.headers) as Record<string, Json>) : undefined;
  if (kombu?.headers) headers = mergeHeaders(headers, kombu.headers);
  if (others.length > 0) headers = mergeHeaders(Object.fromEntries(others), headers ?? {});
  return {
    body: content.body,
    id: own.messageId || kombu?.id || idText(note?.id ?? document.get('_id')),
    deliveryId: uniqueId(),
    redelivered: Number(jsonText(document.get('tries'))) > 1,
    queue,
    exchange: kombu?.exchange ?? '',
    routingKey: own.routingKey ?? kombu?.routingKey ?? queue,
    contentType: own.contentType ?? content.contentType,
    contentEncoding: kombu?.contentEncoding,
    headers: headers && Object.keys(headers).length > 0 ? headers : undefined,
    publishedAt: own.publishedAt?.getTime() ?? kombu?.publishedAt,
    receivedAt,
  };
}

function contentOf(payload: unknown, isJson: boolean): Pick<Message, 'body' | 'contentType'> {
  if (payload === undefined || isText(payload)) {
    return { body: Buffer.from(payload ?? ''), contentType: isJson ? JSON_TYPE : undefined };
  }
  if (payload instanceof driver().Binary) {
    const bytes = payload.value();
    return { body: Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length) };
  }
  return { body: Buffer.from(jsonText(payload)), contentType: JSON_TYPE };
}

function idText(id: unknown): string {
  const value = jsonValue(id);
  return typeof value === 'string' && value !== '' ? value : jsonText(id);
}
