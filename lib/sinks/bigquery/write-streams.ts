// A table's committed write streams. Each has a connection of its own, since only default streams can share one.
import * as grpc from '@grpc/grpc-js';
import type { ClientOptions } from 'google-gax';
import { Channel, routeTo } from '../../google/channel.ts';
import { GoogleClient } from '../../google/client.ts';
import { type Destination, explain } from '../../google/errors.ts';
import type { Method } from '../../google/protos.ts';
import { readStatus, type Status, statusOf } from '../../google/status.ts';
import type { Message } from '../../message.ts';
import type { Outcome, Retry, SinkContext } from '../sink.ts';
import { Connection, type KnownTable } from './connection.ts';
import type { CreateRequest } from './encode.ts';
import type { Appended, WriteStreams } from './exactly-once.ts';
import { API, type AppendResponse, createWriteStream, finalizeWriteStream } from './write-api.ts';

/** Where a batch goes, once it is encoded. */
export interface AppendTarget {
  stream: string;
  send(table: KnownTable, request: CreateRequest, expired: AbortSignal): Promise<AppendResponse>;
}

interface Parts extends Pick<SinkContext, 'clock' | 'timeoutMs'> {
  /** As `projects/…/tables/…`. */
  table: string;
  options: ClientOptions;
  destination: Destination;
  write(messages: readonly Message[], target: AppendTarget): Promise<Outcome>;
}

/** Finalized, or expired after three days without traffic. */
const isClosed = ({ code, reason }: Status) =>
  reason === 'STREAM_FINALIZED' || reason === 'STREAM_NOT_FOUND' || code === grpc.status.NOT_FOUND;

/** These refuse the request as it stands, so the same write stream can take the next one at the same offset. */
const STORES_NOTHING = [grpc.status.INVALID_ARGUMENT, grpc.status.FAILED_PRECONDITION];

export class CommittedStreams implements WriteStreams {
  readonly #parts: Parts;
  readonly #clients: GoogleClient<Channel>;
  readonly #open = new Map<string, { connection: Connection; table: KnownTable }>();

  constructor(parts: Parts) {
    this.#parts = parts;
    this.#clients = new GoogleClient(() => new Channel(API, parts.options));
  }

  create(): Promise<string | Retry> {
    const { table: parent, destination } = this.#parts;
    return this.#call(
      createWriteStream(),
      { parent, writeStream: { type: 'COMMITTED' } },
      routeTo('parent', parent),
    ).then(
      ({ name }) => name ?? '',
      (error) => explain(error, destination, 'names'),
    );
  }

  finalize(name: string): Promise<number | Retry | 'lost'> {
    this.release(name);
    return this.#call(finalizeWriteStream(), { name }, routeTo('name', name)).then(
      ({ rowCount }) => Number(rowCount),
      (error) => (isClosed(statusOf(error)) ? 'lost' : explain(error, this.#parts.destination, 'names')),
    );
  }

  async append(stream: string, offset: number, messages: readonly Message[]): Promise<Appended> {
    const state = { inDoubt: false, closed: false, isUntried: true };
    const answered = (status: Status, namesRows = false) => {
      state.closed = isClosed(status);
      return state.closed || namesRows || STORES_NOTHING.includes(status.code);
    };
    const send: AppendTarget['send'] = async (table, request, expired) => {
      state.isUntried = false;
      const client = await this.#clients.get();
      expired.throwIfAborted();
      const connection = this.#connectionTo(stream, table, client);
      const abandon = () => {
        this.#clients.renew(client);
        connection.fail(expired.reason);
      };
      expired.addEventListener('abort', abandon);
      // Only an answer that is known to store nothing lifts the doubt.
      const before = state.inDoubt;
      state.inDoubt = true;
      try {
        const response = await connection.append(table, (first) => request(first, offset));
        if (response.error?.code === grpc.status.ALREADY_EXISTS) return { appendResult: {} };
        if (answered(readStatus(response.error ?? {}), !!response.rowErrors?.length)) state.inDoubt = before;
        return response;
      } catch (error) {
        if (statusOf(error).code === grpc.status.ALREADY_EXISTS) return { appendResult: {} };
        if (answered(statusOf(error))) state.inDoubt = before;
        throw error;
      } finally {
        expired.removeEventListener('abort', abandon);
      }
    };
    return { outcome: await this.#parts.write(messages, { stream, send }), ...state };
  }

  release(stream: string): void {
    this.#open.get(stream)?.connection.retire();
    this.#open.delete(stream);
  }

  async close(): Promise<void> {
    await this.#clients.close();
    for (const { connection } of this.#open.values()) connection.fail({ code: grpc.status.CANCELLED });
  }

  /** A changed schema gets a new connection. */
  #connectionTo(stream: string, table: KnownTable, client: Channel): Connection {
    const open = this.#open.get(stream);
    if (open?.connection.open && open.table === table) return open.connection;
    this.release(stream);
    const connection = new Connection(client, stream, this.#parts.clock, () => {});
    this.#open.set(stream, { connection, table });
    return connection;
  }

  async #call<Request, Response>(method: Method<Request, Response>, request: Request, route: grpc.Metadata) {
    const { clock, timeoutMs } = this.#parts;
    let client: Channel | undefined;
    try {
      return await clock.deadline(timeoutMs, async () => {
        client = await this.#clients.get();
        return client.call(method, request, route, timeoutMs);
      });
    } catch (error) {
      if (statusOf(error).code === grpc.status.DEADLINE_EXCEEDED) this.#clients.renew(client);
      throw error;
    }
  }
}
