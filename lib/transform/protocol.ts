// What a worker and the process that runs its transforms say to each other. Each request has one reply.
import type { DecodeOptions } from '../decode/index.ts';
import { contentId, isContentId, type Message } from '../message.ts';
import { firstDeliveryOf } from '../sources/delivery-id.ts';

export interface Spec {
  /** Absolute. */
  file: string;
  decode: DecodeOptions | undefined;
  sinks: readonly string[];
  /** The source keeps its messages in order, so that outputs may have an `orderingKey`. */
  ordered: boolean;
  /** For one message. */
  timeoutMs: number;
}

export type Input = Pick<
  Message,
  'body' | 'id' | 'queue' | 'exchange' | 'routingKey' | 'contentType' | 'contentEncoding' | 'headers' | 'publishedAt'
>;

/** What is absent stays as the message had it. */
export interface Output {
  id: string;
  body: string | Uint8Array | undefined;
  to: readonly string[] | undefined;
  /** As JSON. */
  headers: string | undefined;
  routingKey: string;
  contentType: string | undefined;
  isDelete: boolean;
  orderingKey: string | undefined;
}

export interface Fault {
  reason: 'transform_error' | 'transform_timeout' | 'transform_crash' | 'undecodable' | 'invalid_output' | 'too_large';
  /** It may quote the body. */
  detail: string;
  /** A file and a line, which are safe to log. */
  stack?: string | undefined;
}

/** No outputs means that the message is dropped. */
export type Result = Output[] | Fault;

export interface LoadRequest {
  load: Spec;
  key: number;
  /** The bundle, unless the process already has this file's for another pipeline. */
  code: string | undefined;
}
export interface LoadReply {
  error?: string;
}

type PackedInput = [
  bodyBytes: number,
  ...[Input['id'], Input['queue'], Input['exchange'], Input['routingKey']],
  ...[Input['contentType'], Input['contentEncoding'], Input['headers'], Input['publishedAt']],
];

/** One buffer and lists cross between processes at half the cost of many buffers and objects. */
export interface PackedInputs {
  bodies: Buffer;
  fields: PackedInput[];
}

/** A hash of the body never reaches a transform (see ids.ts). Its placeholder says nothing of the body. */
const idForTransform = ({ id, deliveryId }: Message) => (isContentId(id) ? contentId(firstDeliveryOf(deliveryId)) : id);

export function packInputs(inputs: readonly Message[]): PackedInputs {
  return {
    bodies: Buffer.concat(inputs.map(({ body }) => body)),
    fields: inputs.map((each) => {
      const { body, queue, exchange, routingKey, contentType, contentEncoding, headers, publishedAt } = each;
      const id = idForTransform(each);
      return [body.length, id, queue, exchange, routingKey, contentType, contentEncoding, headers, publishedAt];
    }),
  };
}

export function unpackInputs({ bodies, fields }: PackedInputs): Input[] {
  let end = 0;
  return fields.map(([bytes, id, queue, exchange, routingKey, contentType, contentEncoding, headers, publishedAt]) => {
    end += bytes;
    const body = bodies.subarray(end - bytes, end);
    return { body, id, queue, exchange, routingKey, contentType, contentEncoding, headers, publishedAt };
  });
}

export interface RunRequest {
  key: number;
  inputs: PackedInputs;
  /** The one input was in a batch that ended its process. */
  isSuspect: boolean;
}

export interface RunReply {
  /** For the first inputs, one at least. */
  results: Result[];
}
