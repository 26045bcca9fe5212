import assert from 'node:assert/strict';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import protobuf from 'protobufjs';
import { systemClock } from '../../../lib/clock.ts';
import { Scheduler } from '../../../lib/pipeline/time-slice.ts';
import { BatchEncoder, encodePaced, encodeRows } from '../../../lib/sinks/bigquery/encode.ts';
import { planLayout } from '../../../lib/sinks/bigquery/layout.ts';
import { STANDARD_COLUMNS } from '../../../lib/sinks/bigquery/table.ts';
import { loadProtos } from '../../../local/google/protos.ts';
import { message } from '../../support/messages.ts';
import { ACCEPTED, refusals, setUpBigQuery, TABLE } from './support.ts';

const json = (value) => message(JSON.stringify(value));
const column = (name, type, mode?, fields?) => ({ name, type, mode, fields });
const setUp = (t, typed, options = {}) => setUpBigQuery(t, { columns: [...STANDARD_COLUMNS, ...typed], ...options });
const errorsOf = (row) => JSON.parse(row.conversion_errors);
const protos = loadProtos('@google-cloud/bigquery-storage');

test('fills a column of every type, alone, in an array and in nested records', async (t) => {
  const long = 'é'.repeat(20_000);
  const cases = [
    ['STRING', long, long],
    ['BYTES', '/wA=', Buffer.from([255, 0])],
    ['INT64', '-9223372036854775807', -9223372036854775807n],
    ['FLOAT64', 2, 2],
    ['NUMERIC', '12345678901234567890.123456789', '12345678901234567890.123456789'],
    ['BIGNUMERIC', -1e-30, `-0.${'0'.repeat(29)}1`],
    ['BOOL', 'false', false],
    ['TIMESTAMP', '1970-01-01T00:00:00.000001+01:00', -3_599_999_999n],
    ['DATE', '1969-12-31', '1969-12-31'],
    ['TIME', '05:06:07.000008', '05:06:07.000008'],
    ['DATETIME', '2026-03-04 05:06', '2026-03-04T05:06:00'],
    ['INTERVAL', 'P14M3DT4H', '1-2 3 4:0:0'],
    ['GEOGRAPHY', 'POINT(1 2)', 'POINT(1 2)'],
    ['JSON', { a: [1, null] }, '{"a":[1,null]}'],
    ['RANGE<DATE>', { start: '2026-03-04' }, { start: '2026-03-04', end: null }],
    ['RANGE<DATETIME>', [null, '2026-03-04'], { start: null, end: '2026-03-04T00:00:00' }],
    ['RANGE<TIMESTAMP>', [0, 1e9], { start: 0n, end: 10n ** 15n }],
  ];
  const flat = cases.flatMap(([type], index) => [
    column(`one${index}`, type),
    column(`many${index}`, type, 'REPEATED'),
  ]);
  const shape = (side) => {
    const values = Object.fromEntries(
      cases.flatMap((each, index) => [
        [`one${index}`, each[side]],
        [`many${index}`, [each[side], each[side]]],
      ]),
    );
    return { ...values, outer: [{ inner: values }] };
  };
  const { sink, stored } = await setUp(t, [
    ...flat,
    column('outer', 'RECORD', 'REPEATED', [column('inner', 'RECORD', 'NULLABLE', flat)]),
  ]);
  assert.deepEqual(await sink.write([json(shape(1))]), ACCEPTED);
  const [row] = await stored();
  assert.deepEqual(row, { ...row, ...shape(2), conversion_errors: null });
});

test('a value that does not fit is null and explained, and the body and the other values are kept', async (t) => {
  const { sink, stored } = await setUp(t, [column('id', 'INT64'), column('day', 'DATE')]);
  const text = '{"ID": 9007199254740993, "day": "03/04/2026"}';
  const zipped = message(gzipSync('{"id": 1}'), { contentEncoding: 'gzip' });
  assert.deepEqual(await sink.write([message(text), message('text'), zipped]), ACCEPTED);
  const [first, second, third] = await stored();
  assert.deepEqual([first.source_payload, first.id, first.day], [text, 9007199254740993n, null]);
  assert.match(errorsOf(first).day, /^"03\/04\/2026" is not a time such as/);
  assert.deepEqual(errorsOf(second), { $body: 'The body is not JSON.' });
  assert.deepEqual([third.source_payload_bytes, third.id, third.conversion_errors], [zipped.body, 1n, null]);
});

test('a row that BigQuery refuses goes again without its typed values, and is refused only if that fails', async (t) => {
  const validate = (row) => (row.n === 13n || row.id === 0n ? 'unlucky' : undefined);
  const { sink, stored } = await setUp(t, [column('n', 'INT64'), column('id', 'INT64', 'REQUIRED')], { validate });
  const batch = [json({ id: 1, n: 13 }), json({ id: 2, n: 2 }), json({ id: 0, n: 3 })];
  assert.deepEqual(refusals(await sink.write(batch)), [[2, 'invalid_row']]);
  assert.deepEqual(await sink.write(batch.slice(0, 2)), ACCEPTED);
  const rows = await stored();
  assert.deepEqual(
    rows.map(({ id, n }) => [id, n]),
    [
      [1n, null],
      [2n, 2n],
    ],
  );
  assert.match(errorsOf(rows[0]).$row, /unlucky/);
});

test('a message with no fitting value for a REQUIRED column is refused', async (t) => {
  const { sink } = await setUp(t, [column('id', 'INT64', 'REQUIRED')]);
  const outcome = await sink.write([json({ id: 1 }), json({}), json({ id: 'x' })]);
  assert.deepEqual(refusals(outcome), [
    [1, 'missing_value'],
    [2, 'missing_value'],
  ]);
  assert.match(outcome.refusals[1].detail, /id is REQUIRED. "x" is not a number/);
});

test('a table without the body takes only messages of which nothing would be lost', async (t) => {
  const { sink, stored } = await setUpBigQuery(t, { columns: [column('id', 'INT64')] });
  const outcome = await sink.write([json({ id: 'x' }), message('text'), json({ id: 1, more: 2 }), json({ id: 1 })]);
  assert.deepEqual(
    refusals(outcome),
    [0, 1, 2].map((index) => [index, 'unfit_body']),
  );
  assert.match(outcome.refusals[2].detail, /No column takes \$\.more/);
  assert.deepEqual(await sink.write([json({ id: 1 }), json({})]), ACCEPTED);
  assert.deepEqual(await stored(), [{ id: 1n }, { id: null }]);
});

test('a value that would push its row past 10 MB is dropped, and the rest stay', async (t) => {
  const { sink, stored } = await setUp(t, [column('note', 'STRING'), column('id', 'INT64')]);
  assert.deepEqual(await sink.write([json({ note: 'x'.repeat(6e6), id: 1 })]), ACCEPTED);
  const [row] = await stored();
  assert.deepEqual([row.note, row.id, errorsOf(row)], [null, 1n, { note: 'The value would push the row past 10 MB.' }]);
});

test('a configured column that the table lacks gets one warning, and is filled once it is added', async (t) => {
  const configured = { temp: { type: 'FLOAT64', from: 'reading.temp' } };
  const { sink, server, stored, entries } = await setUp(t, [], { configured, add_columns: false });
  const send = () => sink.write([json({ reading: { temp: 1.5 } })]);
  await send();
  await server.addColumn(...TABLE, column('temp', 'FLOAT64'));
  await send();
  await send();
  assert.equal((await stored()).at(-1).temp, 1.5);
  assert.deepEqual(
    entries.map(({ severity }) => severity),
    ['WARNING', 'INFO'],
  );
  assert.match(entries[0].message, /lacks configured columns \(temp\)/);
});

test('the schema is read again after a minute, with no word from BigQuery', async (t) => {
  const { sink, server, stored } = await setUp(t, []);
  await sink.write([json({ id: 1 })]);
  await server.addColumn(...TABLE, column('id', 'INT64'));
  const now = performance.now.bind(performance);
  t.mock.method(performance, 'now', () => now() + 61_000);
  await sink.write([json({ id: 2 })]);
  assert.deepEqual(
    (await stored()).map(({ id }) => id),
    [null, 2n],
  );
});

test('every request asks for the defaults, and a name that no proto field can have is given as an option', () => {
  const layout = planLayout([
    { name: 'source_payload', type: 'STRING' },
    { name: 'Tenant', type: 'STRING', mode: 'REQUIRED', defaultValueExpression: "'a'" },
    { name: 'größe', type: 'INT64' },
  ]);
  const { request } = encodeRows('stream', layout, [json({})]);
  for (const first of [true, false]) {
    const decoded = protos.lookupType('storage.v1.AppendRowsRequest').decode(request(first));
    assert.deepEqual(decoded.missingValueInterpretations, { Tenant: 2 });
  }
  const option = protobuf.Writer.create()
    .uint32(454_943_157 * 8 + 2)
    .string('größe')
    .finish();
  assert.ok(layout.descriptor.includes(option));
});

test('slow bodies let other work run between them', async (t) => {
  let now = 0;
  t.mock.method(performance, 'now', () => (now += 25));
  const layout = planLayout([...STANDARD_COLUMNS, column('id', 'INT64')]);
  const batch = [1, 2, 3].map((id) => json({ id }));
  const encode = () => encodePaced(new BatchEncoder('stream', layout, 3), batch, new Scheduler(systemClock).slice());
  const order = [];
  setImmediate(() => order.push('other work'));
  order.push((await encode()).kind);
  assert.deepEqual(order, ['other work', 'rows']);
});
