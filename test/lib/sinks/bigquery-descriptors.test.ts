// The stand-in ends a connection that describes one table in two ways, and the set-up fails a test in which it did.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { systemClock } from '../../../lib/clock.ts';
import { Scheduler } from '../../../lib/pipeline/time-slice.ts';
import { createBigQuerySink } from '../../../lib/sinks/bigquery/sink.ts';
import { message, recordedLog } from '../../support/messages.ts';
import { until } from '../../support/wait.ts';
import { ACCEPTED, BINARY, contextOf, ofMessages, refusals, setUpBigQuery, TABLE } from './support.ts';

const text = (name, more = {}) => ({ name, type: 'STRING', ...more });
const PLACES = [text('source_payload'), text('city'), text('country')];
const BYTES = { name: 'source_payload_bytes', type: 'BYTES' };
const lyon = () => message('{"city":"Lyon","country":"FR"}');
const places = (rows) => rows.map(({ city, country }) => [city, country]);

async function setUp(t, options) {
  const slice = new Scheduler(systemClock).slice();
  const rig = await setUpBigQuery(t, { columns: PLACES, slice, ...options });
  const now = performance.now.bind(performance);
  let skipped = 0;
  t.mock.method(performance, 'now', () => now() + skipped);
  /** Another sink of the same pipeline, which shares its connections. */
  function sibling(config) {
    const env = { BIGQUERY_STORAGE_EMULATOR_HOST: rig.server.host };
    const context = contextOf('sibling', { log: recordedLog().log, env, slice });
    const sink = ofMessages(createBigQuerySink({ dataset: 'streaming', table: 'events', ...config }, context));
    t.after(() => sink.close());
    return sink;
  }
  return { ...rig, sibling, skip: (ms) => (skipped += ms) };
}

test('a column that is found while a message is about to be refused moves no value into another column', async (t) => {
  const { sink, server, stored, skip } = await setUp(t);
  await sink.write([lyon()]);
  await server.addColumn(...TABLE, BYTES);
  skip(3000);
  assert.deepEqual(await sink.write([message(BINARY), lyon()]), ACCEPTED);
  const rows = await stored();
  assert.deepEqual(places(rows), [
    ['Lyon', 'FR'],
    [null, null],
    ['Lyon', 'FR'],
  ]);
  assert.deepEqual(rows[1].source_payload_bytes, BINARY);
  await until(() => server.connections === 1, 'the old connection to close');
});

test('appends that are under way when the schema changes are answered, and stored once', async (t) => {
  const { sink, server, count, skip } = await setUp(t);
  await sink.write([lyon()]);
  server.faults.set({ latencyMs: 300, times: 2 });
  const before = server.faults.requests;
  const slow = [sink.write([lyon()]), sink.write([lyon()])];
  await until(() => server.faults.requests === before + 2);
  await server.addColumn(...TABLE, BYTES);
  skip(3000);
  assert.deepEqual(await Promise.all([...slow, sink.write([message(BINARY)])]), [ACCEPTED, ACCEPTED, ACCEPTED]);
  assert.equal(await count(), 4);
});

test("a new column moves an upsert's pseudocolumns, and the change is still read as one", async (t) => {
  const columns = [text('source_payload'), text('city'), { name: 'version', type: 'INT64' }];
  const upsert = { key: ['city'], sequence: ['version'] };
  const { sink, server, stored, skip } = await setUp(t, { columns, upsert, primaryKey: ['city'] });
  await sink.write([message('{"city":"Lyon","version":1}')]);
  await server.addColumn(...TABLE, text('country'));
  skip(3000);
  assert.deepEqual(refusals(await sink.write([message('{}')])), [[0, 'missing_value']]);
  assert.deepEqual(await sink.write([message('{"city":"Lyon","version":2,"country":"FR"}')]), ACCEPTED);
  assert.deepEqual(places(await stored()), [['Lyon', 'FR']]);
});

test('two sinks that describe one table differently keep a connection each, and share them with other tables', async (t) => {
  const { sink, server, stored, sibling, skip } = await setUp(t);
  await server.createTable('p', 'streaming', 'other', PLACES.toReversed());
  const sinks = [sink, sibling({ keep_body: false }), sibling({ table: 'other' })];
  for (let round = 0; round < 5; round++, skip(61_000)) {
    for (const each of sinks) assert.deepEqual(await each.write([lyon()]), ACCEPTED);
  }
  assert.deepEqual(places(await stored()), Array(10).fill(['Lyon', 'FR']));
  assert.deepEqual(places(await server.rows('p', 'streaming', 'other')), Array(5).fill(['Lyon', 'FR']));
  assert.deepEqual([server.connections, server.connectionsOpened], [2, 2]);
});

test('a sink that has yet to see a new column does not use the connection of one that has', async (t) => {
  const { sink, server, stored, sibling, skip } = await setUp(t);
  const other = sibling();
  for (const each of [sink, other]) await each.write([lyon()]);
  assert.equal(server.connectionsOpened, 1);
  await server.addColumn(...TABLE, BYTES);
  skip(3000);
  assert.deepEqual([await sink.write([message(BINARY)]), await other.write([lyon()])], [ACCEPTED, ACCEPTED]);
  assert.deepEqual(places(await stored()).at(-1), ['Lyon', 'FR']);
});

test('reading the same schema again, or sending a row without its typed values, keeps the connection', async (t) => {
  const validate = (row) => (row.city === 'Atlantis' ? 'no such city' : undefined);
  const { sink, server, skip } = await setUp(t, { validate });
  for (const ms of [3000, 61_000, 3000]) {
    assert.deepEqual(await sink.write([message('{"city":"Atlantis"}'), lyon()]), ACCEPTED);
    skip(ms);
    assert.deepEqual(refusals(await sink.write([message(BINARY)])), [[0, 'binary_body']]);
  }
  assert.equal(server.connectionsOpened, 1);
});

test('a committed stream gets a new connection for a new column, and only for that', async (t) => {
  const columns = [...PLACES, { name: 'stream_offset', type: 'INT64' }];
  const { sink, server, stored, skip } = await setUp(t, { columns, exactly_once: true });
  const stream = await sink.writeStreams.create();
  let offset = 0;
  async function append(one) {
    assert.deepEqual((await sink.writeStreams.append(stream, offset++, [one])).outcome, ACCEPTED);
    skip(61_000);
  }
  await append(lyon());
  await append(lyon());
  await server.addColumn(...TABLE, BYTES);
  await append(message(BINARY));
  await append(lyon());
  assert.deepEqual(places(await stored()).slice(2), [
    [null, null],
    ['Lyon', 'FR'],
  ]);
  assert.equal(server.connectionsOpened, 2);
});
