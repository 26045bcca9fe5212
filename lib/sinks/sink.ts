// What a pipeline knows about a sink, whatever its kind.
import type { Clock } from '../clock.ts';
import type { Message } from '../message.ts';
import type { ConversionCounts, SinkFailure } from '../pipeline/events.ts';
import type { TimeSlice } from '../pipeline/time-slice.ts';
import type { Log } from '../telemetry/log.ts';

export interface Refusal {
  /** The message's place in the batch. */
  index: number;
  /** A fixed phrase, such as `too_large`. It is stored with the parked message, and users select by it. */
  reason: string;
  /** May quote the body, so it is stored with the parked message and never logged. */
  detail: string;
  /** Of an error that nobody foresaw. It is safe to log. */
  stack?: string | undefined;
}

/** A failure that names no message, though one may have caused it. It is that message's refusal if it turns out so. */
export interface Suspicion extends Omit<Refusal, 'index'> {
  /** `likely` and `possible` mean that nothing was stored. `unlikely` is for timeouts and the like. */
  odds: 'likely' | 'possible' | 'unlikely';
}

/** The sink may or may not have stored the batch. Its `suspicion` is not safe to log. */
export interface Retry extends SinkFailure {
  kind: 'retry';
  suspicion?: Suspicion;
  /** The sink was reached, and found fault with the request. */
  invalid?: true;
}

export type Outcome =
  /** Every message is stored. */
  | { kind: 'accepted' }
  /** Nothing is stored. These messages, one at least, can never be; the others should be sent again. */
  | { kind: 'refused'; refusals: Refusal[] }
  /** Nothing is stored, because the batch is too large. Only for a batch of two or more. */
  | { kind: 'split' }
  | Retry;

/** A sink makes one attempt and classifies the answer. Retrying is its writer's job. */
export interface Sink {
  /** Unique in its pipeline. Parked messages and metrics carry it. */
  readonly name: string;
  /** The most messages that one write may hold. One that holds none only asks whether the sink answers. */
  readonly maxMessages: number;
  /** It acts on a message's `isDelete`. */
  readonly deletes?: boolean;
  /** Whether to decode the message ahead, within the worker's budget. A sink gets the value from `bodyOf` in any case. */
  readsValue?(message: Message): boolean;
  /** Settles by the sink's deadline. It rejects only with an error of our own code. Several may be under way at once. */
  write(messages: readonly Message[], orderingKey?: string): Promise<Outcome>;
  /** Asked once about each stored message, however it came to be stored. Undefined if the sink converts no values. */
  countErrors?(stored: readonly { message: Message }[]): ConversionCounts | undefined;
  /** Only if it keeps an order. Messages with one key are written together, and each batch after the last is accepted. */
  orderingKeyOf?(message: Message): string | undefined;
  /** Only if it writes each row once. `write` is then for replays alone. */
  readonly writeStreams?: WriteStreams | undefined;
  close(): Promise<void>;
}

export interface Appended {
  outcome: Outcome;
  /** The rows may have been stored, or may yet be. */
  inDoubt: boolean;
  /** The write stream takes no more rows. */
  closed: boolean;
}

/** BigQuery's committed streams. An append lands whole or not at all, and only at the stream's end. No call rejects, unless as `write` does. */
export interface WriteStreams {
  create(): Promise<string | Retry>;
  /** One row for each message. Rows that are at this offset already count as accepted. */
  append(stream: string, offset: number, messages: readonly Message[]): Promise<Appended>;
  /** Stops all further appends, and counts the rows. `lost` means that the count can no longer be had. */
  finalize(stream: string): Promise<number | Retry | 'lost'>;
  /** This process will not append to it again. */
  release(stream: string): void;
}

/** What a sink of any kind is created with, besides its own config. */
export interface SinkContext {
  name: string;
  /** The sink's own, or else the config's. */
  project: string;
  region: string | undefined;
  /** A transform's outputs may bring ordering keys, and the source keeps their order. */
  takesOrderingKeys: boolean;
  timeoutMs: number;
  log: Log;
  env: NodeJS.ProcessEnv;
  clock: Clock;
  /** For long work on the event loop. The sinks of a pipeline have the same one. */
  slice: TimeSlice;
  /** Told how many headers or properties were left out of a batch that has been accepted. */
  onOmitted(count: number): void;
}
