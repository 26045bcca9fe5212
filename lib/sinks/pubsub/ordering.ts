// A message's ordering key.
import { hash } from 'node:crypto';
import { crc32 } from 'node:zlib';
import { bodyOf } from '../../decode/index.ts';
import { Finder, type Path, parsePath } from '../../decode/path.ts';
import { CodedNumber, ExactNumber, type Value } from '../../decode/value.ts';
import type { Message } from '../../message.ts';
import type { Writable } from '../sink.ts';
import type { PubsubConfig } from './config.ts';

// https://cloud.google.com/pubsub/docs/ordering
const MAX_KEY_BYTES = 1024;

export const NO_REGION = 'Order holds only while all workers publish in one region, and the config names none.';

function find({ root, steps }: Path, message: Message): Value | undefined {
  const finder = new Finder();
  if (root === 'headers') return finder.follow(message.headers, steps);
  const body = bodyOf(message);
  const found = 'value' in body ? finder.follow(body.value, steps) : undefined;
  return found ?? (root === 'either' ? finder.follow(message.headers, steps.slice(1)) : undefined);
}

function toText(value: Value | undefined): string {
  if (value === undefined || value === null) return '';
  if (typeof value !== 'object') return String(value);
  return value instanceof ExactNumber || value instanceof CodedNumber ? value.text : JSON.stringify(value);
}

/** A message with no value for the key has no order to keep. */
export function orderingLanes({ ordering_key: text, ordering_buckets: buckets }: PubsubConfig) {
  const path = text === undefined ? undefined : parsePath(text);
  if (path && 'error' in path) throw new Error(path.error);
  return {
    laneNeedsValue: ({ orderingKey }: Message) => orderingKey === undefined && !!path && path.root !== 'headers',
    laneOf({ message }: Writable): string | undefined {
      const key = (message.orderingKey ?? toText(path && find(path, message))).toWellFormed();
      if (key === '') return undefined;
      if (buckets) return String(crc32(key) % buckets);
      return Buffer.byteLength(key) > MAX_KEY_BYTES ? `sha256:${hash('sha256', key, 'hex')}` : key;
    },
  };
}
