// What the commands know about parked messages, whichever system keeps them.
import type { Message } from '../message.ts';
import type { Destinations } from './needs.ts';

/** The reason of a message that something other than a worker put in the parking place. */
export const UNKNOWN_REASON = 'unknown';

export interface ParkedMessage {
  readonly message: Message;
  readonly reason: string;
  readonly detail: string | undefined;
  /** The sinks that lack it. Absent means all of them. */
  readonly sinks: readonly string[] | undefined;
  /** Those that are known to have it. */
  readonly storedIn?: readonly string[] | undefined;
  /** Only from a stream: what those names stood for. */
  readonly destinations?: Destinations | undefined;
  /** ISO 8601 in UTC, so that the order of the texts is that of the times. */
  readonly parkedAt: string | undefined;
}

/** One pass over the messages that are in a parking place when it starts. */
export interface Scan {
  /** What becomes of the picked messages. The others stay, in their order. */
  action: 'peek' | 'replay' | 'delete';
  /** Called once for each message, in order. Memory stays bounded as long as this keeps no bodies. */
  pick(parked: ParkedMessage): boolean;
  /** A promise that `pick` turns nothing down. */
  picksAll?: boolean;
  /** Awaited between batches, with how many have been read, of how many, and how many replayed or deleted. */
  progress(counts: { read: number; total: number; taken: number }): void | Promise<void>;
}

export interface ParkingPlace {
  readonly name: string;
  /**
   * A place that does not exist is empty, and is not created. If not every message can be read, as when someone else is
   * reading them, this rejects with a cause and a fix. Wherever it is cut short, no message is lost.
   */
  scan(scan: Scan): Promise<void>;
}
