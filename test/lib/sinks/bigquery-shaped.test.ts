// Upserts, tables that keep no body, and tables that share connections.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { status } from '@grpc/grpc-js';
import * as fc from 'fast-check';
import { toSections } from '../../../lib/sinks/bigquery/sequence.ts';
import { createBigQuerySink } from '../../../lib/sinks/bigquery/sink.ts';
import { deduplicatedViewSql, STANDARD_COLUMNS } from '../../../lib/sinks/bigquery/table.ts';
import { message, recordedLog } from '../../support/messages.ts';
import { until } from '../../support/wait.ts';
import { ACCEPTED, contextOf, ofMessages, refusals, setUpBigQuery } from './support.ts';

const COLUMNS = [
  ...STANDARD_COLUMNS,
  { name: 'id', type: 'STRING' },
  { name: 'at', type: 'INT64' },
  { name: 'n', type: 'INT64' },
];
const UPSERT = { columns: COLUMNS, upsert: { key: ['id'], sequence: ['at'] }, primaryKey: ['id'] };
const json = (value, fields) => message(JSON.stringify(value), fields);

test('an upserted table has each key’s latest state, in whatever order and however often changes come', async (t) => {
  const { sink, stored } = await setUpBigQuery(t, UPSERT);
  const history = [-5, 0, 9, 10, 16, 2 ** 40];
  const order = fc.array(fc.tuple(fc.constantFrom(...history), fc.nat(1)), { minLength: 1, maxLength: 12 });
  const expected = [];
  for (const [id, arrivals] of (await fc.sample(order, { seed: 1, numRuns: 40 })).entries()) {
    const isDelete = (at) => (at + id) % 3 === 0;
    for (const part of [0, 1]) {
      const batch = arrivals
        .filter(([, each]) => each === part)
        .map(([at]) => json({ id, at }, { isDelete: isDelete(at) }));
      if (batch.length > 0) assert.deepEqual(await sink.write(batch), ACCEPTED);
    }
    const latest = Math.max(...arrivals.map(([at]) => at));
    if (!isDelete(latest)) expected.push(`${id} ${latest}`);
  }
  assert.deepEqual((await stored()).map(({ id, at }) => `${id} ${at}`).sort(), expected.sort());
});

test('sequence numbers sort as their values do, in a form that never changes', () => {
  for (const [type, ...rising] of [
    ['INT64', String(-(2n ** 63n)), '-1', '0', '15', '16', String(2n ** 63n - 1n)],
    ['NUMERIC', '-10', '-0.000000001', '0', '0.5', '99999999999999999999999999999'],
    ['DATETIME', '0001-01-01 00:00:00.000000', '1969-12-31 23:59:59.999999', '1970-01-01 00:00:00.000001'],
    ['STRING', '0/9', '10', '0/B', '0/16B3748', '0/FFFFFFFF', '1/0', 'A/1', '10/0', 'FFFFFFFF/FFFFFFFF'],
    ['STRING', '00000027:00000758:ffff', '00000027:00000759:0001', '00000028:00000000:0000'],
    ['STRING', '[null,"24000000"]', '["9","10"]', '["9","100"]', '["10","9"]'],
  ]) {
    const sections = rising.map((value) => toSections(type, value));
    assert.deepEqual([...new Set(sections)].sort(), sections);
  }
  assert.deepEqual(
    [toSections('INT64', '255'), toSections('NUMERIC', '1'), toSections('STRING', '1/FF')],
    ['80000000000000FF', '8000000000000000/000000003B9ACA00', '8000000000000000/00000001000000FF'],
  );
});

test('a change with no key or sequence is refused, and a refused one never blanks the stored row', async (t) => {
  const validate = ({ n }) => (n === 13n ? 'Unlucky' : undefined);
  const { sink, stored } = await setUpBigQuery(t, { ...UPSERT, validate });
  await sink.write([json({ id: 'a', at: 1, n: 1 })]);
  const outcome = await sink.write([json({ at: 2 }), json({ id: 'a', at: 'soon' })]);
  assert.deepEqual(refusals(outcome), [
    [0, 'missing_value'],
    [1, 'missing_value'],
  ]);
  assert.deepEqual(refusals(await sink.write([json({ id: 'a', at: 2, n: 13 })])), [[0, 'invalid_row']]);
  assert.deepEqual(
    (await stored()).map(({ n }) => n),
    [1n],
  );
});

for (const type of ['INT64', 'STRING']) {
  test(`an LSN orders changes in a sequence of the type ${type}, and is no number elsewhere`, async (t) => {
    const columns = COLUMNS.map((column) => (column.name === 'at' ? { ...column, type } : column));
    const { sink, stored } = await setUpBigQuery(t, { ...UPSERT, columns });
    for (const [at, n] of [
      ['0/16B3748', 1],
      ['10/0', 3],
      ['9/FFFFFFFF', 2],
    ]) {
      assert.deepEqual(await sink.write([json({ id: 'a', at, n }), json({ id: 'b', at, n: '3/4' })]), ACCEPTED);
    }
    assert.deepEqual((await stored()).map(({ id, n }) => `${id} ${n}`).sort(), ['a 3', 'b null']);
    assert.deepEqual(refusals(await sink.write([json({ id: 'a', at: 'soon' })])), [[0, 'missing_value']]);
  });
}

test('a change wins over the snapshot’s row, even from an earlier position', async (t) => {
  const columns = [...COLUMNS, { name: 'snapshot', type: 'STRING' }];
  const { sink, stored } = await setUpBigQuery(t, {
    ...UPSERT,
    columns,
    upsert: { key: ['id'], sequence: ['snapshot', 'at'] },
  });
  const phases = ['true', 'first', 'last', 'first_in_data_collection', 'last_in_data_collection'];
  await sink.write(phases.map((id, n) => json({ id, at: 150, snapshot: n % 2 ? 'false' : 'incremental' })));
  assert.deepEqual(await sink.write(phases.map((id) => json({ id, at: 200, snapshot: id }))), ACCEPTED);
  assert.deepEqual(
    (await stored()).map(({ at }) => at),
    Array(5).fill(150n),
  );
});

test('Debezium’s placeholder never replaces a stored value, and stops no change that leaves it out', async (t) => {
  const { sink, stored } = await setUpBigQuery(t, {
    ...UPSERT,
    columns: [...COLUMNS, { name: 'bio', type: 'STRING' }],
  });
  const toast = '__debezium_unavailable_value';
  await sink.write([json({ id: 'a', at: 1, bio: 'Long' }), json({ id: 'b', at: 1 })]);
  const outcome = await sink.write([json({ id: 'a', at: 2, bio: toast }), json({ id: 'a', at: 2, n: toast })]);
  assert.deepEqual(refusals(outcome), [
    [0, 'missing_value'],
    [1, 'missing_value'],
  ]);
  assert.match(outcome.refusals[0].detail, /^\$\.bio is Debezium's placeholder.*REPLICA IDENTITY FULL/);
  const harmless = [json({ id: 'b', at: 2, bio: toast }, { isDelete: true }), json({ id: 'c', at: 1, manual: toast })];
  assert.deepEqual(await sink.write(harmless), ACCEPTED);
  assert.deepEqual((await stored()).map(({ id, bio }) => `${id} ${bio}`).sort(), ['a Long', 'c null']);
});

test('a table with no primary key holds its upserts, and says why', async (t) => {
  const { sink } = await setUpBigQuery(t, { ...UPSERT, primaryKey: undefined });
  const { kind, problem, suspicion } = await sink.write([json({ id: 'a', at: 1 })]);
  assert.deepEqual(
    [kind, problem, suspicion],
    ['retry', 'The BigQuery table streaming.events takes no upserts', undefined],
  );
});

test('keep_body: false stores no body, and refuses a message whose value would be lost', async (t) => {
  const { sink, stored } = await setUpBigQuery(t, { columns: COLUMNS, keep_body: false });
  assert.deepEqual(await sink.write([json({ n: 1, card: '4111-1111' })]), ACCEPTED);
  assert.doesNotMatch(String(Object.values((await stored())[0])), /4111-1111/);
  const outcome = await sink.write([json({ n: 'many' }), message('not JSON'), json([{ n: 1 }])]);
  assert.deepEqual(
    refusals(outcome),
    [0, 1, 2].map((index) => [index, 'unfit_body']),
  );
});

test('with no body, the view still tells a reused id from a copy', async (t) => {
  const { sink, server } = await setUpBigQuery(t, { columns: COLUMNS, keep_body: false });
  await sink.write([1, 2, 2].map((n) => json({ n }, { id: 'reused' })));
  // One body can become different rows, if a transform reads its routing key.
  await sink.write(
    [
      [3, false],
      [3, true],
      [4, true],
    ].map(([n, redelivered]) => json({ n }, { id: 'sha256:0', redelivered })),
  );
  const rows = await server.query(deduplicatedViewSql('p.streaming.events'));
  assert.deepEqual(rows.map(({ n }) => n).sort(), [1n, 2n, 3n, 4n]);
});

test('with no body, a configured column that the table lacks holds the messages', async (t) => {
  const configured = { later: { type: 'INT64' } };
  const { sink, count } = await setUpBigQuery(t, { columns: COLUMNS, keep_body: false, configured });
  assert.match((await sink.write([json({ later: 1 })])).problem, /lacks configured columns \(later\)/);
  assert.equal(await count(), 0);
});

test('tables share a connection, and one that is refused neither fails nor repeats the others', async (t) => {
  const { server } = await setUpBigQuery(t);
  const context = contextOf('any', { log: recordedLog().log, env: { BIGQUERY_STORAGE_EMULATOR_HOST: server.host } });
  const names = Array.from({ length: 20 }, (_, n) => `t${n}`);
  const columnsOf = (name) => [...STANDARD_COLUMNS, { name, type: 'INT64' }];
  for (const name of names) await server.createTable('p', 'd', name, columnsOf(name));
  const sinks = names.map((table) => ofMessages(createBigQuerySink({ dataset: 'd', table }, context)));
  t.after(() => Promise.all(sinks.map((sink) => sink.close())));
  const round = async () =>
    (await Promise.all(sinks.map((sink, n) => sink.write([json({ [names[n]]: n })])))).map(({ kind }) => kind);
  const accepted = names.map(() => 'accepted');

  assert.deepEqual([await round(), await round(), server.connections], [accepted, accepted, 1]);
  await server.dropTable('p', 'd', 't3');
  for (const _ of [1, 2, 3]) assert.deepEqual(await round(), accepted.with(3, 'retry'));
  await server.createTable('p', 'd', 't3', columnsOf('t3'));
  assert.deepEqual([await round(), await round()], [accepted, accepted]);
  await until(() => server.connections === 1);
  assert.deepEqual(
    (await server.rows('p', 'd', 't7')).map(({ t7 }) => t7),
    Array(7).fill(7n),
  );

  server.endStreams(status.ABORTED);
  assert.deepEqual(await round(), accepted);
});
