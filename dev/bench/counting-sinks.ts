// A process that plays Pub/Sub, BigQuery, Cloud Storage and Monitoring as cheaply as it can: it counts messages, and checks
// and stores nothing.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import type { AddressInfo } from 'node:net';
import express from 'express';
import protobuf from 'protobufjs';
import { STANDARD_COLUMNS } from '../../lib/sinks/bigquery/table.ts';
import { loadProtos } from '../../local/google/protos.ts';
import { LOOPBACK } from '../../local/processes.ts';
import { serveGrpc } from './bare-grpc.ts';
import { storageRoutes } from './counting-storage.ts';
import { fieldsOf, forgetTables, tableRoutes, widerThan, withStorageTypes } from './counting-tables.ts';
import { clock, readLabel, readStamp, type SinkCommand, type SinkSettings, type Tally } from './tally.ts';

const noTally = (): Tally => ({
  pubsub: 0,
  bigquery: 0,
  addedBytes: { pubsub: 0, bigquery: 0 },
  archive: { files: 0, messages: 0, bytes: 0 },
  connections: 0,
  inBoth: 0,
  delaysMs: [],
});

let settings: SinkSettings = { latencyMs: 0 };
let tally = noTally();
let seen = new Map<number, number>();
let connections = 0;
/** By write stream. */
const rowCounts = new Map<string, number>();

/** The contents of each length-delimited field with this number. */
function fields(message: Buffer | undefined, number: number): Buffer[] {
  const found: Buffer[] = [];
  const reader = protobuf.Reader.create(message ?? Buffer.alloc(0));
  while (reader.pos < reader.len) {
    const tag = reader.uint32();
    if (tag === number * 8 + 2) found.push(reader.bytes() as Buffer);
    else reader.skipType(tag & 7);
  }
  return found;
}

function addedBytes(sink: 'pubsub' | 'bigquery', message: Buffer): number {
  if (sink === 'bigquery') return message.length - (fields(message, 1)[0]?.length ?? 0);
  return Buffer.concat(fields(message, 2).flatMap((entry) => [...fields(entry, 1), ...fields(entry, 2)])).length;
}

/** In a Pub/Sub message and in our rows, the body is the first field. */
function count(sink: 'pubsub' | 'bigquery', messages: Buffer[]): void {
  tally[sink] += messages.length;
  if (settings.weighed) for (const message of messages) tally.addedBytes[sink] += addedBytes(sink, message);
  if (!settings.stamped && !settings.labelled) return;
  for (const message of messages) {
    const { number, time } = settings.labelled ? readLabel(message) : readStamp(fields(message, 1)[0] ?? message);
    const before = seen.get(number) ?? 0;
    const after = before | (sink === 'pubsub' ? 1 : 2);
    seen.set(number, after);
    if (after !== 3 || before === 3) continue;
    tally.inBoth++;
    if (time !== undefined) tally.delaysMs.push(clock() - time);
  }
}

/** A request's first field names its write stream. */
const isDown = (request: Buffer) =>
  settings.bigqueryDown || (settings.downTable && fields(request, 1)[0]?.includes(`/tables/${settings.downTable}/`));

const usualFields = () => [...STANDARD_COLUMNS, ...(settings.columns ?? [])];

const later = (answer: () => void, ms = settings.latencyMs) => (ms > 0 ? setTimeout(answer, ms) : answer());

const protos = loadProtos('@google-cloud/bigquery-storage');
const WriteStream = protos.lookupType('storage.v1.WriteStream');
const AppendRowsResponse = protos.lookupType('storage.v1.AppendRowsResponse');
const FinalizeResponse = protos.lookupType('storage.v1.FinalizeWriteStreamResponse');
const MESSAGE_ID = Buffer.from('\n\x101234567890123456');
const APPENDED = Buffer.from([0x0a, 0]);
const INVALID_ARGUMENT = 3;
const UNAVAILABLE = 14;
const INVALID = 'Request contains an invalid argument.';

/** BigQuery's answer to rows of which some are bad. It then stores none of them. */
function refusalOf(rows: Buffer[]): Uint8Array | undefined {
  if (!settings.refuser?.startsWith('bigquery')) return undefined;
  const bad = rows.flatMap((row, index) =>
    readLabel(row).bad ? [{ index, code: 'FIELDS_ERROR', message: INVALID }] : [],
  );
  if (bad.length === 0) return undefined;
  const rowErrors = settings.refuser === 'bigquery' ? bad : [];
  const response = AppendRowsResponse.fromObject({ error: { code: INVALID_ARGUMENT, message: INVALID }, rowErrors });
  return AppendRowsResponse.encode(response).finish();
}

const [windowBytes, certFile, keyFile] = process.argv.slice(2);
const tls = certFile && keyFile ? { cert: readFileSync(certFile), key: readFileSync(keyFile) } : undefined;
const methods: Parameters<typeof serveGrpc>[1] = {
  CreateTimeSeries: (call) => () => {
    call.reply(Buffer.alloc(0));
    call.end();
  },

  Publish: (call) => (request) => {
    const messages = fields(request, 2);
    if (settings.refuser === 'pubsub' && messages.some((message) => readLabel(message).bad)) {
      later(() => call.end(INVALID_ARGUMENT, INVALID));
      return;
    }
    count('pubsub', messages);
    later(() => {
      call.reply(Buffer.alloc(MESSAGE_ID.length * messages.length, MESSAGE_ID));
      call.end();
    });
  },

  GetWriteStream: (call) => (request) => {
    if (isDown(request)) return call.end(UNAVAILABLE);
    const table = String(fields(request, 1)[0]).split('/')[5] ?? '';
    const columns = withStorageTypes(fieldsOf(table) ?? usualFields());
    call.reply(WriteStream.encode(WriteStream.fromObject({ tableSchema: { fields: columns } })).finish());
    call.end();
  },

  CreateWriteStream: (call) => (request) => {
    const name = `${fields(request, 1)[0]}/streams/${randomUUID()}`;
    call.reply(WriteStream.encode(WriteStream.fromObject({ name })).finish());
    call.end();
  },

  FinalizeWriteStream: (call) => (request) => {
    if (isDown(request)) return call.end(UNAVAILABLE);
    const rowCount = rowCounts.get(String(fields(request, 1)[0])) ?? 0;
    call.reply(FinalizeResponse.encode(FinalizeResponse.fromObject({ rowCount })).finish());
    call.end();
  },

  AppendRows(call) {
    tally.connections = Math.max(tally.connections, ++connections);
    call.onClose(() => connections--);
    let freeAt = 0;
    let answered = Promise.resolve();
    return (request) => {
      if (isDown(request)) return call.end(UNAVAILABLE);
      freeAt = Math.max(freeAt, clock()) + (1000 * request.length) / (settings.connectionBytesPerSecond ?? Infinity);
      const rows = fields(fields(fields(request, 4)[0], 2)[0], 1);
      const queued = Math.max(0, freeAt - clock());
      const refusal = refusalOf(rows);
      const stream = String(fields(request, 1)[0]);
      if (!refusal) rowCounts.set(stream, (rowCounts.get(stream) ?? 0) + rows.length);
      if (!refusal) later(() => count('bigquery', rows), queued);
      const due = new Promise<void>((resolve) => later(resolve, queued + settings.latencyMs));
      answered = Promise.all([answered, due]).then(() => call.reply(refusal ?? APPENDED));
    };
  },
};
const port = await serveGrpc(Number(windowBytes), methods, tls);

const app = express().use(tableRoutes(usualFields));
app.use(storageRoutes({ tally: () => tally, isDown: () => !!settings.storageDown, later }));
// tabledata.insertAll, for the baseline.
app.use(async (request, response) => {
  const text = Buffer.concat(await request.toArray());
  for (let at = text.indexOf('"json":'); at >= 0; at = text.indexOf('"json":', at + 1)) tally.bigquery++;
  later(() => response.setHeader('content-type', 'application/json').end('{}'));
});
const rest = app.listen(0, LOOPBACK);
await once(rest, 'listening');

process.on('message', (command: SinkCommand) => {
  if ('reset' in command) {
    settings = command.reset;
    tally = noTally();
    seen = new Map();
    forgetTables();
  }
  if ('change' in command) settings = { ...settings, ...command.change };
  process.send?.('read' in command ? { ...tally, wideTables: widerThan(50) } : {});
});
const restUrl = `http://${LOOPBACK}:${(rest.address() as AddressInfo).port}`;
process.send?.({
  PUBSUB_EMULATOR_HOST: `${LOOPBACK}:${port}`,
  BIGQUERY_STORAGE_EMULATOR_HOST: `${LOOPBACK}:${port}`,
  MONITORING_EMULATOR_HOST: `${LOOPBACK}:${port}`,
  BIGQUERY_EMULATOR_HOST: restUrl,
  STORAGE_EMULATOR_HOST: restUrl,
});
