import * as grpc from '@grpc/grpc-js';
import { backoffMs } from '../../backoff.ts';
import { isCompressed } from '../../decode/wrapping.ts';
import { UNORDERED } from '../../google/batching.ts';
import { clientOptions } from '../../google/client.ts';
import { type Destination, explain, explainStatus } from '../../google/errors.ts';
import { readStatus, type Status, statusOf } from '../../google/status.ts';
import type { Message } from '../../message.ts';
import { ignore } from '../../waiting.ts';
import type { Outcome, Refusal, Sink, SinkContext } from '../sink.ts';
import { ColumnAdder } from './column-adder.ts';
import { ColumnWait } from './column-wait.ts';
import { type KnownTable, StreamExpired } from './connection.ts';
import { Connections, SchemaUnread } from './connections.ts';
import { addedColumns } from './definition.ts';
import { BatchEncoder, encodePaced, encodeRows } from './encode.ts';
import { ErrorCounts } from './error-counts.ts';
import { Evolver } from './evolve/evolver.ts';
import type { WriteStreams } from './exactly-once.ts';
import { errorsLag, extraFields, type PendingColumns } from './lag.ts';
import type { Layout, RowConfig } from './layout.ts';
import { exactlyOnce } from './partition-lanes.ts';
import { UnfitTable } from './unfit-table.ts';
import { NO_PRIMARY_KEY } from './upsert.ts';
import type { AppendResponse } from './write-api.ts';
import { type AppendTarget, CommittedStreams } from './write-streams.ts';

interface Table extends RowConfig {
  project?: string | undefined;
  dataset: string;
  table: string;
  add_columns?: boolean | undefined;
}

export interface TableSink extends Sink {
  writeStreams?: WriteStreams;
  /** Resolves once the Write API knows of a table that may be new, or else when that has taken too long. */
  awaitTable(): Promise<void>;
  /** For how many columns it holds a layout. */
  plannedColumns(): number;
  /** Frees that. The next write reads the schema again. */
  forgetLayout(): void;
}

/** Carries an error of the encoder's past the handling of Google's errors. */
class EncoderThrew extends Error {}

// The API limits only bytes. This bounds how long encoding one batch holds up the event loop.
const MAX_ROWS = 5000;
/** Google promises only 1 MB a second on a connection, so a prefetch window of small rows has to spread over a dozen. */
const UNORDERED_ROWS = 400;

// BigQuery tells of a new column only in its answer to an append, and a body with no column is never appended.
const MAX_SCHEMA_AGE_FOR_REFUSAL_MS = 2000;
const FIXED_BY_SCHEMA: Refusal['reason'][] = ['binary_body', 'missing_value', 'unfit_body'];

/** After this, a new table that BigQuery does not know of yet is reported as failing. */
const NEW_TABLE_MS = 30_000;
const UNKNOWN_TABLE = [grpc.status.NOT_FOUND, grpc.status.PERMISSION_DENIED];

const FIXES: Destination['fixes'] = {
  INVALID_ARGUMENT: "Check the table's name and schema. BigQuery can take minutes to notice a change of schema.",
  NOT_FOUND: 'Create the table, or correct its name.',
  // BigQuery does not let on whether a table exists.
  PERMISSION_DENIED: 'Create the table or correct its name, or else grant roles/bigquery.dataEditor on it.',
  RESOURCE_EXHAUSTED: "If it lasts, raise the project's Storage Write API quotas for throughput and connections.",
};

export function createBigQuerySink(config: Table, context: SinkContext): TableSink {
  const { dataset, table, upsert } = config;
  const { name, project, timeoutMs, log, env, clock, slice } = context;
  const path = `projects/${project}/datasets/${dataset}/tables/${table}`;
  const options = clientOptions('BIGQUERY_STORAGE_EMULATOR_HOST', project, env);
  const defaultStream: AppendTarget = {
    stream: `${path}/streams/_default`,
    send: (...append) => connections.append(...append),
  };
  const resource = `${dataset}.${table}`;
  const wanted = addedColumns(config);
  const mayAdd = config.add_columns !== false;
  const onDone = () => connections.forgetLag();
  const adder = new ColumnAdder({ ...context, path, resource, wanted, mayAdd, onDone });
  const evolver = config.evolve && mayAdd ? new Evolver({ ...context, path, resource, config, onDone }) : undefined;
  const closed = new AbortController();
  const columnWait = new ColumnWait(adder, resource, context);
  const connections: Connections = new Connections(options, defaultStream.stream, context, config, (fields) =>
    adder.see(fields),
  );
  const destination: Destination = {
    service: 'BigQuery',
    resource,
    api: 'bigquerystorage.googleapis.com',
    fixes: FIXES,
    // BigQuery usually names the rows that it refuses, so an answer that names none is often about the table.
    invalid: { odds: 'possible', reason: 'invalid_row' },
  };
  const warned = new Set<string>();
  /** Outlives a write, as the writer may be the one to send these messages again. */
  const refusedBefore = new WeakMap<Message, string>();
  const errorCounts = new ErrorCounts(config.project ? `${project}.${resource}` : resource);

  function warnOnce(warning: string): void {
    if (!warned.has(warning)) log.warn(`In the BigQuery table ${resource}, ${warning}.`);
    warned.add(warning);
  }

  const noPrimaryKey: Outcome = {
    kind: 'retry',
    problem: `The BigQuery table ${resource} takes no upserts`,
    fix: `Give it the primary key (${upsert?.key.join(', ')}) and clustering. \`millrace check\` prints the command.`,
  };

  async function encode(stream: string, layout: Layout, messages: readonly Message[]) {
    try {
      if (!layout.typed) return encodeRows(stream, layout, messages);
      return await encodePaced(new BatchEncoder(stream, layout, messages.length, refusedBefore), messages, slice);
    } catch (cause) {
      throw new EncoderThrew(undefined, { cause });
    }
  }

  /** Whether there is now another layout to try, after BigQuery refused a request for fields that it does not know. */
  async function replan(answer: Status, used: KnownTable, expired: AbortSignal): Promise<boolean> {
    const fields = extraFields(answer);
    if (fields.length === 0) return false;
    connections.leaveOut(fields);
    return !(await connections.ready(expired)).layout.descriptor.equals(used.layout.descriptor);
  }

  async function append(messages: readonly Message[], target: AppendTarget, expired: AbortSignal): Promise<Outcome> {
    const known = await connections.ready(expired);
    const { layout, lag, readAt } = known;
    // Judged before encoding, which can itself take longer than this.
    const fresh = clock.monotonic() - readAt <= MAX_SCHEMA_AGE_FOR_REFUSAL_MS;
    for (const warning of layout.warnings) warnOnce(warning);

    async function waitFor(pending: PendingColumns): Promise<Outcome> {
      const outcome = await columnWait.wait(pending);
      // No append will bring word of a column while none is sent.
      if (pending.absent.length > 0) connections.forgetSchema();
      return outcome ?? append(messages, target, expired);
    }

    if (lag && columnWait.mustWait(layout, lag, messages)) return waitFor(lag);
    let encoded = await encode(target.stream, layout, messages);
    if (lag && encoded.kind === 'refused') {
      // Only what the table as it really is would refuse is parked.
      encoded = await encode(target.stream, lag.whole, messages);
      if (encoded.kind === 'rows') return waitFor(lag);
    }
    expired.throwIfAborted();
    if (encoded.kind === 'refused' && encoded.refusals.some(({ reason }) => FIXED_BY_SCHEMA.includes(reason))) {
      if (fresh) return encoded;
      connections.forgetSchema();
      return append(messages, target, expired);
    }
    if (encoded.kind !== 'rows') return encoded;
    if (lag && encoded.unexplained && errorsLag(lag)) return waitFor(lag);
    // The connections may have ended, or the schema changed, while the batch was being encoded.
    if ((await connections.ready(expired)) !== known) return append(messages, target, expired);

    errorCounts.sending(messages, encoded.failed, encoded.gaps);
    let response: AppendResponse;
    try {
      response = await target.send(known, encoded.request, expired);
    } catch (error) {
      if (upsert && NO_PRIMARY_KEY.test(statusOf(error).details)) return noPrimaryKey;
      if (await replan(statusOf(error), known, expired)) return append(messages, target, expired);
      throw error;
    }
    if (response.error && (await replan(readStatus(response.error), known, expired)))
      return append(messages, target, expired);
    const keyless =
      upsert && [response.error, response.rowErrors?.[0]].some((each) => NO_PRIMARY_KEY.test(each?.message ?? ''));
    const outcome = keyless ? noPrimaryKey : classify(response, messages.length, destination);
    // Either can mean that the layout is out of date, and a new connection reads the schema again.
    if (response.updatedSchema) connections.useAllColumns();
    // Finding a bad row takes many failed appends, and Google counts short-lived connections against the quota.
    else if (outcome.kind === 'retry' && !(outcome.suspicion && fresh)) connections.retire();
    if (outcome.kind === 'accepted') {
      columnWait.accepted(lag);
      evolver?.see(messages.length, encoded.gaps);
      if (encoded.trimmed > 0) warnOnce('headers is left empty in rows that it would push past 10 MB');
      if (encoded.unexplained) warnOnce('some values do not fit. Add a JSON column named conversion_errors to see why');
    }
    if (outcome.kind !== 'refused') return outcome;

    // A typed value may be to blame, so such a row gets a second chance without them.
    const refusals: Refusal[] = [];
    for (const refusal of outcome.refusals) {
      const message = messages[refusal.index];
      if (message && encoded.canRetryUntyped(refusal.index)) refusedBefore.set(message, refusal.detail);
      else refusals.push(refusal);
    }
    return refusals.length > 0 ? { kind: 'refused', refusals } : append(messages, target, expired);
  }

  async function write(messages: readonly Message[], target: AppendTarget): Promise<Outcome> {
    try {
      return await clock.deadline(timeoutMs, (expired) =>
        append(messages, target, expired).catch((error) => {
          if (!(error instanceof StreamExpired) || expired.aborted) throw error;
          // The end of an idle stream can cross with a request. Should the rows have landed, their ids or offset mark the copies.
          // The pool's other streams have been idle for as long, so they are not tried.
          connections.retire();
          return append(messages, target, expired);
        }),
      );
    } catch (error) {
      if (error instanceof EncoderThrew) throw error.cause;
      if (!(error instanceof SchemaUnread)) return explain(error, destination, 'messages');
      const { cause } = error;
      if (!(cause instanceof UnfitTable)) return explain(cause, destination, 'names');
      return { kind: 'retry', problem: `The BigQuery table ${resource} ${cause.message}`, fix: cause.fix };
    }
  }

  /** Until the schema is known only compressed bodies are decoded ahead, since they can be far larger than they look. */
  const needsValue = (message: Message) =>
    connections.layout ? !!connections.layout.typed?.readsBody : !!config.evolve || isCompressed(message);

  async function awaitTable(): Promise<void> {
    const until = clock.monotonic() + NEW_TABLE_MS;
    const isUnknown = (error: unknown) =>
      error instanceof SchemaUnread && UNKNOWN_TABLE.includes(statusOf(error.cause).code);
    const read = () => clock.deadline(timeoutMs, (expired) => connections.ready(expired)).then(() => false, isUnknown);
    for (let failures = 1; !closed.signal.aborted && (await read()) && clock.monotonic() < until; failures++)
      await clock.pause(backoffMs(failures), closed.signal);
  }

  const sink: TableSink = {
    name,
    batching: { messages: config.exactly_once ? MAX_ROWS : UNORDERED_ROWS, ...UNORDERED },
    deletes: !!upsert,
    needsValue,
    awaitTable,
    plannedColumns: () => connections.layout?.size ?? 0,
    forgetLayout: () => connections.forgetLayout(),
    start() {
      // So that a quiet table gets its columns too. If this read fails, the first write makes it again, and says why.
      if (!mayAdd || Object.keys(wanted).length === 0) return;
      clock.deadline(timeoutMs, (expired) => connections.ready(expired)).catch(ignore);
    },
    write: (batch) =>
      write(
        batch.map(({ message }) => message),
        defaultStream,
      ),
    countErrors: (stored) => errorCounts.count(stored),
    close() {
      closed.abort();
      adder.close();
      evolver?.close();
      return connections.close();
    },
  };
  if (!config.exactly_once) return sink;
  const writeStreams = new CommittedStreams({ table: path, options, destination, clock, timeoutMs, write });
  return { ...sink, ...exactlyOnce(sink, writeStreams, clock), writeStreams };
}

/** Only an error that names a row refuses a message. */
function classify({ appendResult, error, rowErrors }: AppendResponse, rows: number, destination: Destination): Outcome {
  if (appendResult && !rowErrors?.length) return { kind: 'accepted' };
  const refusals = new Map<number, Refusal>();
  if (!error || error.code === grpc.status.INVALID_ARGUMENT) {
    for (const rowError of rowErrors ?? []) {
      // An int64, which the client gives as a string.
      const index = Number(rowError.index);
      if (index >= 0 && index < rows)
        refusals.set(index, { index, reason: 'invalid_row', detail: rowError.message ?? '' });
    }
  }
  if (refusals.size > 0) return { kind: 'refused', refusals: [...refusals.values()] };
  return explainStatus(readStatus(error ?? {}), destination, 'messages');
}
