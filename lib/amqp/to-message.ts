import type { MessageProperties } from 'amqplib';
import { compact } from '../compact.ts';
import { contentId, type Json, type Message, mergeHeaders } from '../message.ts';
import { copyDeliveryId } from '../sources/delivery-id.ts';
import type { Destinations } from '../sources/needs.ts';
import { PROPERTY_HEADERS } from '../sources/properties.ts';
import { timestampMs } from '../sources/timestamps.ts';
import { headersToJson, producerUserId } from './headers.ts';
import { producerRoute } from './station-route.ts';
import { isBinary, stringBytes, stringToText } from './strings.ts';

export interface StreamPlace {
  name: string;
  offset: number;
  bodyChecksum?: number;
}

/** A message as its producer sent it: what amqplib delivers, or what a stored copy is read back into. */
export interface Original {
  content: Buffer;
  fields: { exchange: string; routingKey: string; redelivered: boolean };
  properties: Partial<MessageProperties>;
  /** The rest come only from a stored copy. */
  id?: string | undefined;
  firstDelivery?: string | undefined;
  sinks?: string[] | undefined;
  storedIn?: string[] | undefined;
  destinations?: Destinations | undefined;
  incarnation?: number | undefined;
  wasParked?: boolean | undefined;
  stream?: StreamPlace | undefined;
  /** Stands in for `properties.headers` when the copy kept them as JSON. */
  jsonHeaders?: Record<string, Json> | undefined;
}

const textOf = (string: string | undefined) => string && stringToText(string);

/** `receivedAt` and `deliveryId` are only needed for a message that goes to the sinks. */
export function toMessage(original: Original, source: string, receivedAt = 0, deliveryId = ''): Message {
  const { content, fields, properties, id, jsonHeaders, stream } = original;
  const queue = stream?.name ?? source;
  const headers = withProperties(jsonHeaders ?? headersToJson(properties.headers), properties);
  const route = producerRoute(fields, jsonHeaders ?? properties.headers, queue, jsonHeaders !== undefined);
  const { exchange, routingKeyLost } = route;
  // Headers that a copy kept as JSON name a binary key by its base64, and the copy itself has the bytes.
  const routingKey = route.routingKey === textOf(fields.routingKey) ? fields.routingKey : route.routingKey;
  return {
    body: content,
    id: textOf(id || properties.messageId) || contentId(content),
    deliveryId: copyDeliveryId(original.firstDelivery, deliveryId),
    redelivered: fields.redelivered,
    queue,
    exchange: stringToText(exchange),
    routingKey: stringToText(routingKey),
    routingKeyBytes: isBinary(routingKey) ? compact(stringBytes(routingKey)) : undefined,
    routingKeyLost,
    contentType: textOf(properties.contentType),
    contentEncoding: textOf(properties.contentEncoding),
    headers,
    // Some clients send zero for "not set".
    publishedAt: properties.timestamp ? timestampMs(properties.timestamp) : undefined,
    receivedAt,
    streamOffset: stream?.offset,
    bodyChecksum: stream?.bodyChecksum,
  };
}

/** They come last, so that at Pub/Sub's limit of 100 attributes they push out none of the producer's headers. */
function withProperties(headers: Message['headers'], properties: Original['properties']): Message['headers'] {
  const { correlationId, replyTo, type, appId, priority } = properties;
  const userId = producerUserId(properties);
  if ((correlationId ?? replyTo ?? type ?? appId ?? userId ?? priority) === undefined) return headers;
  const added: Record<string, Json> = {};
  if (correlationId !== undefined) added[PROPERTY_HEADERS.correlation_id] = stringToText(correlationId);
  if (replyTo !== undefined) added[PROPERTY_HEADERS.reply_to] = stringToText(replyTo);
  if (type !== undefined) added[PROPERTY_HEADERS.type] = stringToText(type);
  if (appId !== undefined) added[PROPERTY_HEADERS.app_id] = stringToText(appId);
  if (userId !== undefined) added[PROPERTY_HEADERS.user_id] = stringToText(userId);
  if (priority !== undefined) added[PROPERTY_HEADERS.priority] = priority;
  return mergeHeaders(headers, added);
}
