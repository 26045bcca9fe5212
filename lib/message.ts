import { hash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { Decoded, Format } from './decode/value.ts';

export type Json = null | boolean | number | string | Json[] | { [key: string]: Json };

/** One delivery of a message, in the terms that sinks need. It says nothing of the kind of queue it came from. */
export interface Message {
  /** While the message is held, this may be replaced by a copy. See `Delivery.compact`. */
  body: Buffer;
  /** The producer's id, else `contentId(body)`. */
  readonly id: string;
  /** Unique to this delivery, and the same across its retries. Its forms are in delivery-id.ts. */
  readonly deliveryId: string;
  /** The queue had handed it out before. */
  readonly redelivered: boolean;
  readonly queue: string;
  readonly exchange: string;
  readonly routingKey: string;
  /** The producer's routing key if it is not UTF-8, in which case `routingKey` is its base64. */
  readonly routingKeyBytes?: Buffer | undefined;
  /** A station replaced the producer's routing key, so no filter can tell whether the message is wanted. */
  readonly routingKeyLost?: boolean | undefined;
  readonly contentType?: string | undefined;
  readonly contentEncoding?: string | undefined;
  /** Absent when there are none. Keys are the producer's, so `__proto__` may be one. */
  readonly headers?: Readonly<Record<string, Json>> | undefined;
  /** The producer's clock in milliseconds, when it gave a time between the years 1 and 9999. */
  readonly publishedAt?: number | undefined;
  /** The worker's clock in milliseconds. */
  readonly receivedAt: number;
  /** A transform asks for the row with this key to be deleted. To a sink that does not upsert, it is like any other. */
  readonly isDelete?: boolean | undefined;
  /** Its offset, if `queue` is a stream. */
  readonly streamOffset?: number | undefined;
  /** The body's CRC-32, if the source has had to work it out. */
  readonly bodyChecksum?: number | undefined;
  /** A transform's choice, in place of a topic's `ordering_key`. */
  readonly orderingKey?: string | undefined;
  /** Set by the pipeline, unless it is JSON. */
  format?: Format<Pick<Message, 'body' | 'contentType' | 'contentEncoding' | 'headers'>> | undefined;
  /** Set by the pipeline, from when it decodes the body until the message is settled. */
  decoded?: Decoded | undefined;
}

/** Only the body is hashed, because dead-lettering changes the routing and the headers. */
export function contentId(body: Uint8Array | string): string {
  return `sha256:${hash('sha256', body, 'hex')}`;
}

/** A station, a parked copy or an envelope may bring one as if it were the producer's. */
export const isContentId = (id: string): boolean => /^sha256:[0-9a-f]{64}/.test(id);

/** Loses no value: one whose name is taken by a different value in `added` gets underscores until its name is free. */
export function mergeHeaders<Value>(
  headers: Readonly<Record<string, Value>> | undefined,
  added: Readonly<Record<string, Value>>,
): Record<string, Value> {
  const merged = { ...headers, ...added };
  for (const name of Object.keys(added)) {
    if (!headers || !Object.hasOwn(headers, name) || isDeepStrictEqual(headers[name], added[name])) continue;
    let free = name;
    while (Object.hasOwn(merged, free)) free += '_';
    // Assignment would set the prototype if the free name were `__proto__`.
    Object.defineProperty(merged, free, { value: headers[name], enumerable: true, writable: true, configurable: true });
  }
  return merged;
}
