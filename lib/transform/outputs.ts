// Makes a message of each of a transform's outputs. What an output does not set, it has from the original.
import { compressionHeader } from '../decode/wrapping.ts';
import type { Message } from '../message.ts';
import { STATION_ROUTING_KEY } from '../sources/properties.ts';
import type { Output } from './protocol.ts';

type Headers = Message['headers'];

/** An output that has the same headers as the one before it shares them, since a split repeats them in every output. */
export function toMessages(message: Message, outputs: readonly Output[]): Message[] {
  let text: string | undefined;
  let headers: Headers;
  return outputs.map((output, place) => {
    if (output.headers !== text) headers = output.headers === undefined ? undefined : JSON.parse(output.headers);
    text = output.headers;
    return toMessage(message, output, place, headers);
  });
}

function without(headers: Headers, name: string): Headers {
  if (!headers || !Object.hasOwn(headers, name)) return headers;
  const { [name]: _, ...others } = headers;
  return others;
}

function toMessage(message: Message, output: Output, place: number, returned: Headers): Message {
  const isOriginal = output.body === undefined;
  let headers = returned;
  const stale = !isOriginal && compressionHeader(headers);
  if (stale && headers?.[stale] === message.headers?.[stale]) headers = without(headers, stale);
  // A station's note of the key would bring back one that the transform replaced.
  if (output.routingKey !== message.routingKey) headers = without(headers, STATION_ROUTING_KEY);
  return {
    // Bytes are copied, since they are a view of the whole batch.
    body: isOriginal ? message.body : Buffer.from(output.body as string),
    id: output.id,
    deliveryId: place === 0 ? message.deliveryId : `${message.deliveryId}#${place}`,
    redelivered: message.redelivered,
    queue: message.queue,
    exchange: message.exchange,
    routingKey: output.routingKey,
    routingKeyBytes: output.routingKey === message.routingKey ? message.routingKeyBytes : undefined,
    routingKeyLost: message.routingKeyLost && output.routingKey === message.routingKey,
    contentType: output.contentType ?? (isOriginal ? message.contentType : undefined),
    contentEncoding: isOriginal ? message.contentEncoding : undefined,
    headers: headers && Object.keys(headers).length > 0 ? headers : undefined,
    publishedAt: message.publishedAt,
    receivedAt: message.receivedAt,
    isDelete: output.isDelete,
    streamOffset: message.streamOffset,
    orderingKey: output.orderingKey,
    format: typeof output.body === 'string' ? undefined : message.format,
  };
}
