// What a queue and a stream have in common: their entries, and the consumers that are given those.
import type { Envelope, Process } from '../run.ts';

export type Arguments = Record<string, unknown>;

export interface Entry {
  readonly envelope: Envelope;
  /** Its place in the order of publishing. In a stream, its offset. */
  readonly index: number;
  /** How often it has been returned to the queue. */
  returns: number;
}

export interface Consumer {
  readonly process: Process;
  /** Zero is no limit. */
  readonly prefetch: number;
  unacked: number;
  /** In a stream, where it reads next. */
  cursor: number;
  deliver(entry: Entry, headers: Arguments): void;
  /** The broker ends it, and tells the client. */
  cancelled(): void;
}

export const hasCredit = ({ prefetch, unacked }: Consumer) => prefetch === 0 || unacked < prefetch;
