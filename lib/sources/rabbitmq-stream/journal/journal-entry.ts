// What a journal's streams hold, and the calls on them that the journal is built from.
import * as z from 'zod';
import { BrokerError } from '../../../amqp/errors.ts';
import { storedCheckpoint } from './stored-checkpoint.ts';

const count = z.int().min(0);

/** As it is stored, in JSON. Whatever a release has written must stay readable, and older entries end at `position`. */
const entry = z.object({
  id: z.string(),
  /** An entry numbered 0 holds nothing, and only shows its writer where an empty stream ends. */
  number: count,
  position: storedCheckpoint.optional(),
  /** The last offset that its writer had read. No entry up to there has this number or a higher one. */
  after: count.optional(),
  /** In place of a position: the stream in which the journal goes on. */
  movedTo: z.string().optional(),
  /** Streams that the journal has left, or was about to move to. The next owner deletes them. */
  unused: z.array(z.string()).optional(),
  /** The stream's size before this entry. See segment-gauge.ts. */
  size: z.object({ total: count, segment: count.optional(), limit: count }).optional(),
});

export type Entry = z.infer<typeof entry>;

export function parseEntry(text: string): Entry | undefined {
  try {
    return entry.parse(JSON.parse(text));
  } catch {
    // A binding or a slip of the hand can put anything in a stream.
    return undefined;
  }
}

/** One message of a stream. */
export interface Stored {
  offset: number;
  /** About what it takes on the broker's disk. */
  bytes: number;
  entry: Entry | undefined;
}

/** `readBack` resolves when the writer has seen it come back. It may land at any later time. */
export type Append = (text: string, readBack: Promise<unknown>) => void;

export const cannotKeep = (name: string, why: string) =>
  new BrokerError('channel_closed', `Cannot keep the journal ${name} (${why}).`);

/** RabbitMQ passes over deleted segments in silence, and a rival's entry may have been in them. */
export class Overtaken extends BrokerError {
  constructor(name: string) {
    super(
      'channel_closed',
      `Retention deleted entries of the journal ${name} before they were read.`,
      'If this repeats, keep the policy that sets its segment size from matching names that end in .journal.',
    );
  }
}

export interface JournalStore {
  /**
   * Shows `see` the stream's newest messages, and then every later one in order until `over` ends. If that fails, it aborts
   * `over`. Resolves once it has come to the end, or to undefined if there is no such stream.
   */
  follow(name: string, see: (stored: Stored) => void, over: AbortController): Promise<Append | undefined>;
  /** Shows `see` every message that is kept from one offset up to another, or else the first after those, if any. */
  read(name: string, from: number, end: number, see: (stored: Stored) => void): Promise<void>;
  create(name: string): Promise<void>;
  delete(name: string): Promise<void>;
}
