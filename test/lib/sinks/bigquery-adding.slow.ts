// Sinks add their configured columns through the real clients.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { Clock } from '../../../lib/clock.ts';
import { ExactlyOnce } from '../../../lib/sinks/bigquery/exactly-once.ts';
import { createBigQuerySink } from '../../../lib/sinks/bigquery/sink.ts';
import { STANDARD_COLUMNS } from '../../../lib/sinks/bigquery/table.ts';
import { startBigQuery } from '../../../local/google/bigquery/server.ts';
import { message, recordedLog } from '../../support/messages.ts';
import { until } from '../../support/wait.ts';
import { ACCEPTED, contextOf, ofMessages, TABLE } from './support.ts';

const PAYLOAD = { name: 'source_payload', type: 'STRING' };
const ID = { name: 'id', type: 'INT64' };
const KNOWN = [...STANDARD_COLUMNS, ID];
const COLUMNS = { id: { type: 'INT64' }, temp: { type: 'INT64', from: 'reading.temp' } };
const UPSERT = { key: ['id'], sequence: ['id'] };
const WRITER = ['bigquery.tables.get', 'bigquery.tables.updateData'];
const ABSENT = '{"temp":"The table did not have this column yet."}';
const reading = (id = 1) => message(JSON.stringify({ id, reading: { temp: 20 } }));

class SkippingClock extends Clock {
  skipped = 0;
  monotonic() {
    return super.monotonic() + this.skipped;
  }
}

async function setUp(t, columns = KNOWN, options = {}) {
  const server = await startBigQuery();
  await server.createTable(...TABLE, columns, options);
  const sinks = [];
  t.after(async () => {
    await Promise.all(sinks.map((sink) => sink.close()));
    await server.close();
    assert.deepEqual(server.faults.violations, []);
  });
  const env = { BIGQUERY_STORAGE_EMULATOR_HOST: server.host, BIGQUERY_EMULATOR_HOST: server.restUrl };

  /** As in a worker of its own, unless it is given another's clock. */
  function open(config = {}, clock = new SkippingClock()) {
    const { log, entries } = recordedLog();
    const table = { dataset: TABLE[1], table: TABLE[2], columns: COLUMNS, ...config };
    const sink = ofMessages(createBigQuerySink(table, contextOf('bigquery', { log, env, clock })));
    sinks.push(sink);
    const deliver = (...batch) => until(async () => (await sink.write(batch)).kind === 'accepted');
    /** Long enough for any schema to be read again, and for the patience with a new column to end. */
    const skip = () => (clock.skipped += 61_000);
    return { ...sink, deliver, skip, clock, logged: () => entries.map(({ message }) => message).join('\n') };
  }
  const stored = async (...names) => (await server.rows(...TABLE)).map((row) => names.map((name) => row[name]));
  const patches = () => server.restFaults.calls.filter(({ method }) => method === 'patch').map(({ status }) => status);
  const schema = async () =>
    (await (await fetch(`${server.restUrl}/projects/p/datasets/streaming/tables/events`)).json()).schema.fields;
  return { server, open, stored, patches, schema };
}

test('a worker with the old config does not fill a new column from a field that only has its name', async (t) => {
  const { open, stored, schema } = await setUp(t);
  const stay = { type: 'RECORD', from: 'booking', fields: { nights: { type: 'INT64' } } };
  const at = { type: 'TIMESTAMP', unit: 'days', description: 'x'.repeat(1024) };
  const body = {
    id: 1,
    temp: 999,
    reading: { temp: 20 },
    stay: { nights: 9 },
    booking: { nights: 2 },
    at: 3,
    plain: 4,
  };
  await open({ columns: { ...COLUMNS, stay, at, plain: { type: 'INT64' } } }).deliver(message(JSON.stringify(body)));
  await open({ columns: { id: COLUMNS.id } }).deliver(message(JSON.stringify(body)));

  const [now, old] = await stored('temp', 'stay', 'plain', 'conversion_errors');
  assert.deepEqual(now, [20n, { nights: 2n }, 4n, null]);
  assert.deepEqual(
    [...old.slice(0, 3), Object.keys(JSON.parse(old[3])).sort()],
    [null, null, 4n, ['at', 'stay', 'temp']],
  );
  assert.equal((await schema()).find(({ name }) => name === 'at').description.length, 1024);
});

test('twenty sinks add nested columns with one change, and every row has its values', async (t) => {
  const items = { name: 'items', type: 'RECORD', mode: 'REPEATED', fields: [{ name: 'sku', type: 'STRING' }] };
  const { open, stored, patches, server } = await setUp(t, [...KNOWN, items]);
  const fields = { sku: { type: 'STRING' }, size: { type: 'RECORD', fields: { cm: { type: 'INT64' } } } };
  const columns = { ...COLUMNS, items: { type: 'RECORD', mode: 'REPEATED', fields } };
  const body = (id) => JSON.stringify({ id, reading: { temp: 20 }, items: [{ sku: 'mug', size: { cm: 9 } }] });
  await Promise.all(Array.from({ length: 20 }, (_, id) => open({ columns }).deliver(message(body(id)))));
  assert.deepEqual(
    await stored('temp', 'items', 'conversion_errors'),
    Array(20).fill([20n, [{ sku: 'mug', size: { cm: 9n } }], null]),
  );
  t.diagnostic(`${server.restFaults.calls.length} calls, with patches that got ${patches()}.`);
  assert.deepEqual(
    patches().filter((status) => status !== 412),
    [200],
  );
});

describe('a sink', { concurrency: 4 }, () => {
  test('sends back what the table has as it was, and adds only what is configured', async (t) => {
    const properties = {
      description: 'Of {{projectId}}',
      policyTags: { names: ['projects/p/locations/us/taxonomies/1/policyTags/2'] },
      defaultValueExpression: "'none'",
      collation: 'und:ci',
      notYetInvented: { a: [1] },
    };
    const city = { name: 'City', type: 'STRING', mode: 'REQUIRED', properties };
    const place = { name: 'Place', type: 'RECORD', fields: [city], properties: { description: 'Ours' } };
    const odd = [
      { name: 'count', type: 'STRING' },
      { name: 'tags', type: 'RECORD', mode: 'REPEATED', fields: [ID] },
    ];
    const { open, schema } = await setUp(t, [place, { ...PAYLOAD, properties }, ...odd]);
    const [placeBefore, ...before] = await schema();
    const sink = open({
      exactly_once: true,
      columns: {
        stay: { type: 'RANGE<DATE>', description: 'Nights' },
        count: { type: 'INT64' },
        tags: { type: 'RECORD', fields: { more: { type: 'BOOL' } } },
        PLACE: {
          type: 'RECORD',
          description: 'Theirs',
          fields: { zips: { type: 'STRING', mode: 'REPEATED', description: 'All' }, city: { type: 'STRING' } },
        },
      },
    });
    await sink.deliver(message('{}'));
    assert.deepEqual(await schema(), [
      {
        ...placeBefore,
        fields: [...placeBefore.fields, { name: 'zips', type: 'STRING', mode: 'REPEATED', description: 'All' }],
      },
      ...before,
      { name: 'stay', type: 'RANGE', rangeElementType: { type: 'DATE' }, mode: 'NULLABLE', description: 'Nights' },
      { name: 'stream_offset', type: 'INTEGER', mode: 'NULLABLE' },
    ]);
    assert.equal(before[0].description, 'Of {{projectId}}');
    assert.match(sink.logged(), /Added Place.zips, stay, stream_offset to the BigQuery table streaming.events/);
    assert.match(sink.logged(), /count is STRING in the table and INT64 in the config\. It is left as it is/);
    assert.match(sink.logged(), /tags is ARRAY<RECORD> in the table and RECORD in the config/);
  });

  test('makes no REST call for a table that has its columns, and no call at all to start with none', async (t) => {
    const { open, server } = await setUp(t, [PAYLOAD, ID, { name: 'TEMP', type: 'STRING' }]);
    const plain = open({ columns: undefined });
    plain.start();
    await plain.deliver(reading());
    assert.equal(server.faults.requests, 2);
    const [typed, lacking] = [open(), open({ columns: { other: { type: 'BOOL' } } })];
    typed.start();
    await typed.deliver(reading());
    assert.deepEqual(server.restFaults.calls, []);
    // By the time that this one is done, a needless call of the others' would mostly have been made too.
    await lacking.deliver(message('{"other":true}'));
    assert.deepEqual(
      server.restFaults.calls.map(({ method }) => method),
      ['get', 'patch'],
    );
  });

  test('shares a table with its own worker, and with a config that is older', async (t) => {
    const { open, stored } = await setUp(t);
    const [old, first] = [open({ columns: { id: COLUMNS.id } }), open()];
    const second = open({ columns: { degrees: COLUMNS.temp } }, first.clock);
    await old.deliver(reading(0));
    await Promise.all([first.deliver(reading(1)), second.deliver(reading(2))]);
    old.skip();
    await old.deliver(reading(3));
    const rows = (await stored('id', 'temp', 'degrees')).sort(([a], [b]) => Number(a - b));
    assert.deepEqual(rows, [
      [0n, null, null],
      [1n, 20n, null],
      [2n, null, 20n],
      [3n, null, null],
    ]);
  });

  test('waits a minute for the Write API, and then stores rows that say what they lack', async (t) => {
    const { open, server, stored, patches } = await setUp(t);
    const [show, take] = [server.lagSchema(...TABLE, KNOWN), server.lagAppends(...TABLE, KNOWN)];
    const sink = open();
    assert.match((await sink.write([reading()])).problem, /does not take temp in streaming.events yet/);
    assert.deepEqual(await sink.write([message('{"id":0}')]), ACCEPTED);
    await until(() => patches().length > 0);
    for (const catchUp of [show, take, () => {}]) {
      sink.skip();
      assert.deepEqual(await sink.write([reading()]), ACCEPTED);
      catchUp();
    }
    assert.deepEqual(await stored('temp', 'conversion_errors'), [
      [null, null],
      [null, ABSENT],
      [null, '{"temp":"BigQuery did not take this new column yet."}'],
      [20n, null],
    ]);
    assert.deepEqual(patches(), [200]);
  });

  for (const [what, known, config] of [
    ['keep_body: false', KNOWN, { keep_body: false }],
    ['upsert', KNOWN, { upsert: UPSERT }],
    ['no conversion_errors column', [PAYLOAD, ID], {}],
    ['no body column', [ID], {}],
  ]) {
    test(`with ${what} waits for as long as the Write API lags`, async (t) => {
      const { open, server, stored, patches } = await setUp(t, known, { primaryKey: config.upsert?.key });
      const lags = [server.lagSchema(...TABLE, known), server.lagAppends(...TABLE, known)];
      const sink = open(config);
      sink.start();
      await until(() => patches().length > 0);
      for (const catchUp of lags) {
        sink.skip();
        const { kind, suspicion } = await sink.write([reading()]);
        assert.deepEqual([kind, suspicion], ['retry', undefined]);
        catchUp();
      }
      sink.skip();
      await sink.deliver(reading());
      assert.deepEqual(await stored('temp'), [[20n]]);
    });
  }

  for (const [what, config] of [
    ['rows', {}],
    ['upserts', { upsert: UPSERT }],
  ]) {
    test(`that may not patch stores ${what} with their bodies, and adds the column once it may`, async (t) => {
      const { open, server, stored, patches } = await setUp(t, KNOWN, {
        permissions: WRITER,
        primaryKey: config.upsert?.key,
      });
      const sink = open(config);
      await sink.deliver(reading(1));
      assert.deepEqual(await stored('source_payload', 'conversion_errors'), [[String(reading(1).body), ABSENT]]);
      assert.match(sink.logged(), /lacks configured columns \(temp\).*bigquery.tables.update.*Grant roles/);
      server.setPermissions(...TABLE, undefined);
      await until(() => /Added temp/.test(sink.logged()));
      await sink.deliver(reading(2));
      assert.deepEqual([await stored('temp'), patches().at(-1)], [[[null], [20n]], 200]);
    });
  }

  test('with add_columns: false leaves the table alone, and holds only what it would lose', async (t) => {
    const { open, server, stored } = await setUp(t);
    assert.deepEqual(await open({ add_columns: false }).write([reading()]), ACCEPTED);
    for (const config of [{ keep_body: false }, { exactly_once: true }]) {
      const { problem, fix } = await open({ add_columns: false, ...config }).write([reading()]);
      assert.match(`${problem}. ${fix}`, /lacks configured columns \(temp.*add_columns is false\. Add them yourself/);
    }
    assert.deepEqual([await stored('conversion_errors'), server.restFaults.calls], [[[ABSENT]], []]);
  });

  test('spends no write stream on rows that wait for stream_offset', async (t) => {
    const { open, server } = await setUp(t);
    const created = t.mock.method(server.committed, 'create');
    const { writeStreams, clock, skip } = open({ add_columns: false, exactly_once: true });
    const journal = { checkpoint: { next: 0 }, ended: new AbortController().signal, async save() {} };
    const partition = await ExactlyOnce.takeOver('bigquery', journal, writeStreams, clock);
    for (let attempt = 0; attempt < 5; attempt++) {
      assert.match((await partition.write([{ message: reading(), mark: { next: 1 } }])).problem, /stream_offset/);
      skip();
    }
    assert.equal(created.mock.callCount(), 1);
  });

  test('adds a column again when it is dropped, and when the table is created again', async (t) => {
    const { open, server, stored } = await setUp(t);
    const sink = open();
    await sink.deliver(reading());
    sink.skip();
    await sink.deliver(reading());
    await server.dropColumn(...TABLE, 'temp');
    await sink.deliver(reading());
    assert.deepEqual(await stored('temp'), [[null], [null], [20n]]);
    await server.dropTable(...TABLE);
    await server.createTable(...TABLE, STANDARD_COLUMNS);
    await sink.deliver(reading());
    assert.deepEqual(await stored('id', 'temp'), [[1n, 20n]]);
  });
});
