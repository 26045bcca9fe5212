// Takes the messages out of a stream's entry, which may be a sub-entry batch that its producer has compressed.
import zlib from 'node:zlib';
import type { ConsumeMessage } from 'amqplib';
import { BrokerError, brokerSays } from '../../../amqp/errors.ts';
import { inflateZstd } from '../../../decode/compression.ts';
import { codeOf } from '../../../errors.ts';
import { inflateLz4, inflateSnappy } from './lz-frames.ts';
import { toDelivery } from './stored-message.ts';
import type { Entry } from './subscription.ts';

const MAX_BATCH_MIB = 64;
const MAX_BYTES = MAX_BATCH_MIB * 2 ** 20;
/** While a reader waits, a batch that inflates to more than this is left to the garbage collector. */
const KEPT_BYTES = 2 ** 20;
const SIZE_BYTES = 4;

/** By their numbers in the protocol. The rest are for producers to define. */
const INFLATE: ((bytes: Buffer) => Buffer | { error: string })[] = [
  (bytes) => bytes,
  (bytes) => zlib.gunzipSync(bytes, { maxOutputLength: MAX_BYTES }),
  (bytes) => inflateSnappy(bytes, MAX_BYTES),
  (bytes) => inflateLz4(bytes, MAX_BYTES),
  (bytes) => inflateZstd(bytes, MAX_BYTES),
];

function inflate({ compression, bytes }: Entry): Buffer {
  const inflated = INFLATE[compression]?.(bytes) ?? { error: `its compression, ${compression}, is the producer's own` };
  if (Buffer.isBuffer(inflated)) return inflated;
  throw new Error(inflated.error);
}

/** Each message follows its size. Returns where each size is, and lastly the end. */
function boundaries(batch: Buffer, count: number): number[] {
  const starts = [0];
  let at = 0;
  while (starts.length <= count && at + SIZE_BYTES <= batch.length) {
    at += SIZE_BYTES + batch.readUInt32BE(at);
    starts.push(at);
  }
  if (starts.length <= count || at !== batch.length)
    throw new Error(`it does not hold the ${count} messages that it claims`);
  return starts;
}

/**
 * Returns how to get the message at each of the entry's offsets. Only what has been delivered counts in the memory budget.
 * So a large batch is held weakly, and inflated again if need be: however many readers wait, none keeps one in memory.
 */
export function messagesIn(stream: string, entry: Entry): (offset: number) => ConsumeMessage {
  if (entry.kind === 'message') return (offset) => toDelivery(stream, offset, entry.bytes);
  let held: { deref(): Buffer | undefined };
  let starts: number[];
  try {
    const batch = inflate(entry);
    starts = boundaries(batch, entry.end - entry.offset);
    held = hold(batch);
  } catch (error) {
    throw unreadable(stream, entry, error);
  }
  return (offset) => {
    let batch = held.deref();
    if (!batch) {
      batch = inflate(entry);
      held = hold(batch);
    }
    const [start = 0, end] = starts.slice(offset - entry.offset, offset - entry.offset + 2);
    return toDelivery(stream, offset, batch.subarray(start + SIZE_BYTES, end));
  };
}

const hold = (batch: Buffer) => (batch.length > KEPT_BYTES ? new WeakRef(batch) : { deref: () => batch });

function unreadable(stream: string, { offset, end }: Entry, error: unknown): BrokerError {
  const isTooLarge = codeOf(error) === 'ERR_BUFFER_TOO_LARGE' || (error instanceof RangeError && !codeOf(error));
  const cause = isTooLarge ? `it inflates to over ${MAX_BATCH_MIB} MiB` : brokerSays(error);
  return new BrokerError(
    'compressed_batch',
    `The sub-entry batch at offsets ${offset} to ${end - 1} of ${stream} cannot be read (${cause}).`,
    `Have its messages sent again, and pass it with \`millrace rewind --partition ${stream} --to ${end}\` for each sink.`,
  );
}
