import assert from 'node:assert/strict';
import { test } from 'node:test';
import { protos } from '@google-cloud/bigquery-storage';
import { status } from '@grpc/grpc-js';
import { encodeRows } from '../../../lib/sinks/bigquery/encode.ts';
import { planLayout } from '../../../lib/sinks/bigquery/layout.ts';
import { STANDARD_COLUMNS } from '../../../lib/sinks/bigquery/table.ts';
import { message } from '../../support/messages.ts';
import { until } from '../../support/wait.ts';
import { ACCEPTED, BINARY, refusals, setUpBigQuery, TABLE } from './support.ts';

const PAYLOAD_ONLY = [{ name: 'source_payload', type: 'STRING' }];
const validate = (row) => (row.source_payload === 'bad' ? 'bad value' : undefined);
const writeEach = (sink, bodies) => Promise.all(bodies.map((body) => sink.write([message(body)])));
const kinds = (outcomes) => outcomes.map(({ kind }) => kind);

test('writes side by side share one connection, and each gets its own answer', async (t) => {
  const { sink, server, stored } = await setUpBigQuery(t, { validate });
  const outcomes = await writeEach(sink, ['a', 'bad', 'b', 'bad', 'c']);
  assert.deepEqual(kinds(outcomes), ['accepted', 'refused', 'accepted', 'refused', 'accepted']);
  assert.deepEqual(
    (await stored()).map((row) => row.source_payload),
    ['a', 'b', 'c'],
  );
  assert.equal(server.connections, 1);
});

test('opens another connection for each write that would queue, and goes back to the first when the load falls', async (t) => {
  const { sink, server, count } = await setUpBigQuery(t);
  const large = Array(4).fill('x'.repeat(300_000));
  assert.deepEqual(new Set(kinds(await writeEach(sink, large))), new Set(['accepted']));
  assert.equal(server.connections, 4);
  await writeEach(sink, large);
  assert.deepEqual([server.connections, await count()], [4, 8]);
  server.endStreams(status.ABORTED);
  await writeEach(sink, ['a', 'b', 'c']);
  assert.deepEqual([server.connections, await count()], [1, 11]);
});

test('row errors store nothing, and resending the rest finds those that the list left out', async (t) => {
  const { sink, count } = await setUpBigQuery(t, { validate });
  let batch = [message('good'), ...Array.from({ length: 101 }, () => message('bad'))];
  for (const listed of [100, 1]) {
    const outcome = await sink.write(batch);
    assert.equal(outcome.refusals.length, listed);
    assert.deepEqual(outcome.refusals[0], { index: 1, reason: 'invalid_row', detail: 'bad value' });
    assert.equal(await count(), 0);
    batch = batch.filter((_, i) => !outcome.refusals.some(({ index }) => index === i));
  }
  assert.deepEqual(await sink.write(batch), ACCEPTED);
  assert.equal(await count(), 1);
});

test('an error that names no row is a retry, whether in the answer or as the status', async (t) => {
  const { sink, server } = await setUpBigQuery(t);
  for (const fail of [status.INVALID_ARGUMENT, status.RESOURCE_EXHAUSTED, status.INTERNAL]) {
    for (const inBand of [true, undefined]) {
      assert.deepEqual(await sink.write([message('a')]), ACCEPTED);
      server.faults.set({ fail, inBand, message: 'secret body', times: 1 });
      const { kind, problem } = await sink.write([message('a')]);
      assert.equal(kind, 'retry');
      assert.match(problem, new RegExp(`^BigQuery [a-z ]+ streaming.events \\(${status[fail]}\\)$`));
    }
  }
});

test('a text that may quote a row is left out, though its reason is not, and any other is repeated', async (t) => {
  const { sink, server } = await setUpBigQuery(t);
  const fail = status.INVALID_ARGUMENT;
  server.faults.set({ fail, message: 'It is a view', times: 1 });
  assert.equal((await sink.write([message('a')])).details, 'It is a view');
  const info = { type: 'google.rpc.ErrorInfo', value: { reason: 'BAD_ROW', domain: 'bigquery.googleapis.com' } };
  const storage = { type: 'google.cloud.bigquery.storage.v1.StorageError', value: { code: 'CMEK_NOT_PROVIDED' } };
  for (const inBand of [true, undefined]) {
    for (const [detail, text, expected] of [
      [undefined, 'Cannot parse secret', /\(INVALID_ARGUMENT\) left out/],
      [info, 'Cannot parse secret', /BAD_ROW\) left out/],
      [storage, 'No key', /CMEK_NOT_PROVIDED\) No key$/],
    ]) {
      await sink.write([message('a')]);
      server.faults.set({ fail, inBand, detail, message: text, times: 1 });
      const outcome = await sink.write([message('secret')]);
      assert.match(`${outcome.problem} ${outcome.details}`, expected);
      assert.doesNotMatch(JSON.stringify({ ...outcome, suspicion: undefined }), /secret/);
    }
  }
});

test('every request names its stream, and only the first describes the rows', () => {
  const { request } = encodeRows('the-stream', planLayout(PAYLOAD_ONLY), [message('a')]);
  const { AppendRowsRequest } = protos.google.cloud.bigquery.storage.v1;
  for (const first of [true, false]) {
    const { writeStream, protoRows } = AppendRowsRequest.decode(request(first));
    assert.deepEqual([writeStream, !!protoRows.writerSchema], ['the-stream', first]);
  }
});

test('an error in one answer spares the appends behind it, and their connection is then closed', async (t) => {
  const { sink, server, count } = await setUpBigQuery(t);
  server.faults.set({ fail: status.RESOURCE_EXHAUSTED, inBand: true, times: 1 });
  assert.deepEqual(kinds(await writeEach(sink, ['a', 'b', 'c'])), ['retry', 'accepted', 'accepted']);
  assert.equal(await count(), 2);
  await until(() => server.connections === 0);
});

test('an idle stream that the server ends fails no write, even one that crosses with the end', async (t) => {
  const { sink, server, count } = await setUpBigQuery(t);
  await sink.write([message('a')]);
  for (const code of [status.OK, status.ABORTED]) {
    server.endStreams(code);
    assert.deepEqual(await writeEach(sink, ['b', 'c']), [ACCEPTED, ACCEPTED]);
  }
  assert.equal(await count(), 5);
});

test('every append settles when the stream ends under it, and the next write reconnects', async (t) => {
  const { sink, server } = await setUpBigQuery(t);
  await sink.write([message('a')]);
  for (const [code, kind] of [
    [status.UNAVAILABLE, 'retry'],
    [status.OK, 'accepted'],
  ]) {
    const before = server.faults.injected;
    server.faults.set({ hang: true, times: 3 });
    const pending = writeEach(sink, ['b', 'c', 'd']);
    await until(() => server.faults.injected === before + 3);
    server.endStreams(code);
    assert.deepEqual(kinds(await pending), [kind, kind, kind]);
    assert.deepEqual(await sink.write([message('e')]), ACCEPTED);
  }
});

test('a row that lands twice after a lost reply is the same row', async (t) => {
  const { sink, server, stored } = await setUpBigQuery(t);
  const batch = [message('a')];
  server.faults.set({ loseReply: true, times: 1 });
  assert.deepEqual(kinds([await sink.write(batch), await sink.write(batch)]), ['retry', 'accepted']);
  const [first, ...copies] = await stored();
  assert.deepEqual(copies, [first]);
});

test('a table dropped and made again with other columns refuses no message', async (t) => {
  const { sink, server, stored } = await setUpBigQuery(t);
  await sink.write([message('a')]);
  await server.dropTable(...TABLE);
  for (const permission of ['TABLES_UPDATE_DATA', 'TABLES_GET']) {
    const { fix, details } = await sink.write([message('b')]);
    assert.match(fix, /^Create the table or correct its name, or else grant/);
    assert.match(details, new RegExp(`${permission}.*may not exist`));
  }
  await server.createTable(...TABLE, STANDARD_COLUMNS);
  assert.deepEqual(await sink.write([message('b')]), ACCEPTED);

  await server.dropTable(...TABLE);
  await server.createTable(...TABLE, PAYLOAD_ONLY);
  assert.deepEqual(await sink.write([message('c')]), ACCEPTED);
  assert.deepEqual(await stored(), [{ source_payload: 'c' }]);
});

test('a new column is filled without a restart, and no answer goes astray on the way', async (t) => {
  const { sink, server, stored } = await setUpBigQuery(t, { columns: PAYLOAD_ONLY, validate });
  await sink.write([message('a')]);
  await server.addColumn(...TABLE, { name: 'queue', type: 'STRING' });
  assert.deepEqual(kinds(await writeEach(sink, ['b', 'bad'])), ['accepted', 'refused']);
  assert.deepEqual(await sink.write([message('c')]), ACCEPTED);
  assert.deepEqual((await stored()).at(-1), { source_payload: 'c', queue: 'events' });
});

test('a column added for binary bodies is noticed even when no other body comes', async (t) => {
  const { sink, server } = await setUpBigQuery(t, { columns: PAYLOAD_ONLY });
  assert.deepEqual(refusals(await sink.write([message(BINARY)])), [[0, 'binary_body']]);
  await server.addColumn(...TABLE, { name: 'source_payload_bytes', type: 'BYTES' });
  const now = performance.now.bind(performance);
  t.mock.method(performance, 'now', () => now() + 31_000);
  assert.deepEqual(await sink.write([message(BINARY)]), ACCEPTED);
});

test('closing settles the appends under way and ends the stream', async (t) => {
  const { sink, server } = await setUpBigQuery(t);
  await sink.write([message('a')]);
  server.faults.set({ hang: true });
  const pending = sink.write([message('b')]);
  await until(() => server.faults.injected === 1);
  await sink.close();
  assert.match((await pending).problem, /CANCELLED/);
  await until(() => server.connections === 0);
});

test('batches are short enough to spread over connections, except with exactly_once, which has one for a partition', async (t) => {
  const rows = async (options) => (await setUpBigQuery(t, options)).sink.batching.messages;
  assert.deepEqual([await rows({}), await rows({ exactly_once: true })], [400, 5000]);
});
