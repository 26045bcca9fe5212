// A message's ordering key.
import { hash } from 'node:crypto';
import { crc32 } from 'node:zlib';
import { bodyOf } from '../../decode/index.ts';
import { Finder, parsePath } from '../../decode/path.ts';
import { CodedNumber, ExactNumber, type Value } from '../../decode/value.ts';
import type { Message } from '../../message.ts';
import type { PubsubConfig } from './config.ts';

// https://cloud.google.com/pubsub/docs/ordering
const MAX_KEY_BYTES = 1024;

export const NO_REGION = 'Order holds only while all workers publish in one region, and the config names none.';

function finderOf(text: string): (message: Message) => Value | undefined {
  const path = parsePath(text);
  if ('error' in path) throw new Error(path.error);
  const { root, steps } = path;
  return (message) => {
    const finder = new Finder();
    if (root === 'headers') return finder.follow(message.headers, steps);
    const body = bodyOf(message);
    const found = 'value' in body ? finder.follow(body.value, steps) : undefined;
    return found ?? (root === 'either' ? finder.follow(message.headers, steps.slice(1)) : undefined);
  };
}

function toText(value: Value | undefined): string {
  if (value === undefined || value === null) return '';
  if (typeof value !== 'object') return String(value);
  return value instanceof ExactNumber || value instanceof CodedNumber ? value.text : JSON.stringify(value);
}

/** A message with no value for the key has no order to keep. */
export function orderingKeys({ ordering_key: path, ordering_buckets: buckets }: PubsubConfig) {
  const find = path === undefined ? undefined : finderOf(path);
  return (message: Message): string | undefined => {
    const key = (message.orderingKey ?? toText(find?.(message))).toWellFormed();
    if (key === '') return undefined;
    if (buckets) return String(crc32(key) % buckets);
    return Buffer.byteLength(key) > MAX_KEY_BYTES ? `sha256:${hash('sha256', key, 'hex')}` : key;
  };
}
