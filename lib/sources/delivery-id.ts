// The forms of a delivery's id. They are stored in tables, where the deduplicating view and `millrace audit` read them.
//
//   <channel>:<delivery tag>   From a queue. Two tags of one channel are two messages, however alike they are
//   <partition>@<offset>       From a stream, and the same at each reading
//   <first>/<channel>:<tag>    From a retry queue. `first` is the id of the delivery that was parked or moved there
//   <anything else>            From MongoDB, or an earlier release
//
// A transform's later outputs add `#<place>`, and a row may add a digest (see sinks/bigquery/values.ts).
import { randomBytes } from 'node:crypto';
import { crc32 } from 'node:zlib';

export const OFFSET_MARK = '@';

/** It is billed in every row. Among ten million processes, two share these 72 bits once in a hundred million times. */
const PROCESS_ID = randomBytes(9).toString('base64url');
let issued = 0;

/** For a channel, or for a delivery that has none. */
export const uniqueId = (): string => `${PROCESS_ID}.${(issued++).toString(36)}`;

export const queueDeliveryId = (channel: string, tag: number): string => `${channel}:${tag}`;

/** Messages come in runs from one partition. */
let last = { partition: '', prefix: `0${OFFSET_MARK}` };

export function streamDeliveryId(partition: string, offset: number): string {
  if (partition !== last.partition) last = { partition, prefix: crc32(partition).toString(36) + OFFSET_MARK };
  return last.prefix + offset;
}

export const copyDeliveryId = (first: string | undefined, own: string): string => (first ? `${first}/${own}` : own);

export const firstDeliveryOf = (deliveryId: string): string => deliveryId.split('/', 1)[0] ?? '';
