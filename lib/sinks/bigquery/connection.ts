// The client's `managedwriter` is avoided: it can give one request's answer to another, and waits for ever on a
// stream that has ended.
import * as grpc from '@grpc/grpc-js';
import type { Clock, Timer } from '../../clock.ts';
import { type Channel, routeTo } from '../../google/channel.ts';
import { reuseOf } from '../../google/spare-buffers.ts';
import { statusOf } from '../../google/status.ts';
import type { CreateRequest } from './encode.ts';
import type { Plan } from './lag.ts';
import { type AppendResponse, appendRows } from './write-api.ts';

/** grpc-js keeps a copy of a call's latest request, outside our budget. So a call that ends on a large one is not left idle. */
const LARGE_BYTES = 1_000_000;
const IDLE_MS = 1000;

/** A table's schema, as it was at some moment by the monotonic clock. */
export interface KnownTable extends Plan {
  stream: string;
  readAt: number;
}

interface Append {
  stream: string;
  bytes: number;
  reuse(): void;
  resolve(response: AppendResponse): void;
  reject(error: unknown): void;
}

/** A connection ended through no fault of this append's, as idle ones do. That says nothing of its table's health. */
export class StreamExpired extends Error {
  readonly code = grpc.status.ABORTED;
}

/**
 * One AppendRows call. Answers carry no id and come in the order of the requests, so each settles the oldest append.
 * Once that order is in doubt the connection fails as a whole, and it is never reopened.
 */
export class Connection {
  readonly #call: grpc.ClientDuplexStream<Buffer, AppendResponse>;
  readonly #clock: Clock;
  #idle: Timer | undefined;
  readonly #onEnd: () => void;
  readonly #waiting: Append[] = [];
  #state: 'open' | 'draining' | 'ended' = 'open';
  /** The descriptor that each write stream was first given here. */
  readonly #descriptors = new Map<string, Buffer>();
  /** The write stream of the latest request. A request for any other has to describe its rows. */
  #latest: string | undefined;
  #answered = false;

  constructor(channel: Channel, stream: string, clock: Clock, onEnd: () => void) {
    this.#clock = clock;
    this.#onEnd = onEnd;
    this.#call = channel.stream(appendRows(), routeTo('write_stream', stream));
    // grpc-js keeps for the call's whole life a request that is written before the call has started.
    this.#call.cork();
    setImmediate(() => this.#call.uncork());
    this.#call.on('data', (response: AppendResponse) => this.#receive(response));
    this.#call.on('error', (error) => {
      const { code } = statusOf(error);
      // Only the oldest request can have been invalid. Those behind it must not be blamed for it.
      if (code === grpc.status.INVALID_ARGUMENT) this.#waiting.shift()?.reject(error);
      const expired = code === grpc.status.INVALID_ARGUMENT || (this.#answered && code === grpc.status.ABORTED);
      this.fail(expired ? new StreamExpired() : error);
    });
    // An end with the status OK raises no error, and leaves appends unanswered all the same.
    this.#call.on('end', () => this.fail(this.#answered ? new StreamExpired() : { code: grpc.status.UNAVAILABLE }));
  }

  /** Whether it takes new appends. */
  get open(): boolean {
    return this.#state === 'open';
  }

  /**
   * BigQuery may ignore a table's second descriptor and read the new rows by the first, which puts their values in the
   * wrong columns with no error. So a connection carries one descriptor for each table, for as long as it lives.
   */
  takes({ stream, layout: { descriptor } }: KnownTable): boolean {
    return this.open && (this.#descriptors.get(stream)?.equals(descriptor) ?? true);
  }

  /** Resolves with BigQuery's answer, which may be an error. After a rejection the rows may or may not be stored. */
  append(table: KnownTable, createRequest: CreateRequest): Promise<AppendResponse> {
    if (!this.takes(table)) return Promise.reject(new StreamExpired());
    const request = createRequest(this.#latest !== table.stream);
    this.#idle?.cancel();
    this.#latest = table.stream;
    this.#descriptors.set(table.stream, table.layout.descriptor);
    this.#call.write(request);
    const sent = { stream: table.stream, bytes: request.length, reuse: reuseOf(request) };
    return new Promise((resolve, reject) => this.#waiting.push({ ...sent, resolve, reject }));
  }

  get unansweredBytes(): number {
    return this.#waiting.reduce((sum, { bytes }) => sum + bytes, 0);
  }

  /** Takes no more appends, and ends once those under way are answered. */
  retire(): void {
    if (this.open) this.#state = 'draining';
    if (this.#waiting.length === 0) this.fail(undefined);
  }

  /** Ends the call now, and rejects every unanswered append. The error is for those of the oldest one's table. */
  fail(error: unknown): void {
    if (this.#state === 'ended') return;
    this.#state = 'ended';
    this.#idle?.cancel();
    // `destroy` would leave the call open on the server.
    this.#call.cancel();
    const blamed = this.#waiting[0]?.stream;
    for (const { stream, reject } of this.#waiting.splice(0)) reject(stream === blamed ? error : new StreamExpired());
    this.#onEnd();
  }

  #receive(response: AppendResponse): void {
    this.#answered = true;
    const oldest = this.#waiting.shift();
    if (response.appendResult) oldest?.reuse();
    oldest?.resolve(response);
    if (this.#state === 'draining') this.retire();
    else if (oldest && oldest.bytes > LARGE_BYTES && this.#waiting.length === 0) {
      this.#idle = this.#clock.after(IDLE_MS, () => this.retire());
    }
  }
}
