// What the counting sinks are told and what they tell, over IPC.
import type { TableField } from '../../lib/sinks/bigquery/schema.ts';

export interface SinkSettings {
  latencyMs: number;
  bigqueryDown?: boolean;
  storageDown?: boolean;
  /** Only the table of this name is down. */
  downTable?: string;
  /** Each AppendRows connection takes this many bytes a second, and queues the rest. */
  connectionBytesPerSecond?: number;
  /** Bodies begin with their number and the time at which they were published. Note both. */
  stamped?: boolean;
  /** Messages have a `label` in a header, since their bodies may be compressed or structured. Note those. */
  labelled?: boolean;
  /** Add up what each message and row has besides its body. */
  weighed?: boolean;
  /** Who answers INVALID_ARGUMENT to a request that has a message labelled `bad`. */
  refuser?: 'pubsub' | 'bigquery' | 'bigquery, naming no row';
  /** The table's columns besides the standard ones, as either API gives them. */
  columns?: readonly TableField[];
}

export interface Tally {
  pubsub: number;
  bigquery: number;
  /** If weighed: the keys and values of the attributes, and the rows' encoded fields other than the body. */
  addedBytes: { pubsub: number; bigquery: number };
  archive: { files: number; messages: number; bytes: number };
  /** The most AppendRows connections that were open at once. */
  connections: number;
  /** How many different stamped or labelled messages both sinks have, and how long the timed ones took to reach the later. */
  inBoth: number;
  delaysMs: number[];
  /** How many tables a worker has given more than fifty columns. */
  wideTables?: number;
}

export type SinkCommand = { reset: SinkSettings } | { change: Partial<SinkSettings> } | { read: true };

/** The same clock in every process, finer than a millisecond. */
export const clock = (): number => Number(process.hrtime.bigint()) / 1e6;

const STAMP_BYTES = 36;

/** The start of a JSON object, with its number and the time. */
export const stamp = (number: number) => `{"n":${String(number).padStart(9)},"t":${clock().toFixed(2).padStart(17)}`;

/** A JSON reading of exactly this size. */
export function body(number: number, bytes: number): Buffer {
  const fields = `,"sensor":"s${number % 500}","site":"north","ok":true,"temp":${(number % 400) / 10},"count":${number},"at":"2026-01-02T03:04:05Z","gps":{"lat":59.91,"lon":10.75},"note":"`;
  const buffer = Buffer.alloc(bytes, 'x');
  buffer.write(stamp(number) + fields);
  buffer.write('"}', bytes - 2);
  return buffer;
}

/** Ten columns that `body` fills, as the Storage API gives them. One is a record of two fields. */
export const TYPED_COLUMNS = [
  ...Object.entries({
    n: 'INT64',
    t: 'DOUBLE',
    sensor: 'STRING',
    site: 'STRING',
    ok: 'BOOL',
    temp: 'NUMERIC',
    count: 'INT64',
    at: 'TIMESTAMP',
    note: 'STRING',
  }).map(([name, type]) => ({ name, type })),
  { name: 'gps', type: 'STRUCT', fields: ['lat', 'lon'].map((name) => ({ name, type: 'DOUBLE' })) },
];

export interface Stamp {
  number: number;
  /** When it was published, if it is timed. */
  time?: number | undefined;
  bad?: boolean;
}

export function readStamp(bytes: Buffer): Stamp {
  return { number: Number(bytes.toString('latin1', 5, 14)), time: Number(bytes.toString('latin1', 19, STAMP_BYTES)) };
}

export type Role = 'good' | 'bad' | 'timed';
const LABEL = '~label~';

/** Text that reads the same in a Pub/Sub attribute and in a JSON column, so that a sink finds it without decoding. */
export const label = (role: Role, number: number) => `${LABEL}${role}~${number}~${clock().toFixed(2)}~`;

export function readLabel(message: Buffer): Stamp {
  // From the end, since headers follow the body.
  const at = message.lastIndexOf(LABEL);
  if (at < 0) throw new Error('A message reached a sink without its header');
  const [role, number, time] = message.toString('latin1', at + LABEL.length, at + 64).split('~');
  return { number: Number(number), time: role === 'timed' ? Number(time) : undefined, bad: role === 'bad' };
}
