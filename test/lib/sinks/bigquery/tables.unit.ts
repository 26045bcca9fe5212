import assert from 'node:assert/strict';
import { test } from 'node:test';
import { parseConfig } from '../../../../lib/config/load.ts';
import { columnTypes, tablesOf } from '../../../../lib/sinks/bigquery/tables.ts';

const columns = { id: { type: 'STRING' }, at: { type: 'TIMESTAMP' } };
const upsert = (key, max_staleness) => ({ upsert: { key, sequence: 'at', max_staleness } });
const record = (fields) => ({ columns: { ...columns, stay: { type: 'RECORD', fields } } });

function sinksWith(...settings) {
  const pipelines = settings.map((more, index) => [
    `p${index}`,
    { rabbitmq: { url: 'amqp://h', queue: `q${index}` }, bigquery: { dataset: 'd', table: 't', columns, ...more } },
  ]);
  const config = parseConfig(JSON.stringify({ project: 'shop', pipelines: Object.fromEntries(pipelines) }), 'test', {});
  return Object.values(config.pipelines).map(({ bigquery }) => bigquery);
}

test("a shared table has every sink's columns and fields, and the settings that any of them gives", () => {
  const sinks = sinksWith(
    { ...record({ nights: { type: 'INT64' } }), ...upsert('id') },
    {
      ...record({ Nights: { type: 'integer', description: 'Whole.' }, tags: { type: 'STRING', mode: 'REPEATED' } }),
      ...upsert('id', '2m'),
      cluster_by: 'at',
      project: 'shop',
    },
  );
  const [table, ...others] = tablesOf(sinks, 'shop');
  assert.deepEqual(others, []);
  assert.deepEqual(
    Array.from(columnTypes(table.columns), ([path, type]) => `${path} ${type}`),
    ['id STRING', 'at TIMESTAMP', 'stay RECORD', 'stay.nights INT64', 'stay.tags REPEATED STRING'],
  );
  assert.equal(table.columns.stay.fields.nights.description, 'Whole.');
  assert.partialDeepStrictEqual(table.definition, { clustering: ['at'], maxStalenessSeconds: 120 });
});

for (const [what, first, second, message] of [
  [
    'a type',
    {},
    { columns: { ID: { type: 'INT64' } } },
    /p1.bigquery.columns.ID.type: .* INT64 here, but STRING in .*p0/,
  ],
  [
    "a field's mode",
    record({ a: { type: 'BOOL' } }),
    record({ a: { type: 'BOOL', mode: 'REPEATED' } }),
    /stay.fields.a.type: the column stay.a is REPEATED BOOL here/,
  ],
  ['upsert', upsert('id'), {}, /p1.bigquery: the key is none here, but id in/],
  ['clustering', { cluster_by: 'id' }, { cluster_by: 'at' }, /cluster_by: the clustering is at here/],
  ['staleness', upsert('id', '60s'), upsert('id', '2m'), /max_staleness is 120s here, but 60s/],
]) {
  test(`sinks that differ in ${what} cannot share a table`, () => {
    assert.throws(() => sinksWith(first, second), { message });
    assert.equal(sinksWith(first, { ...second, project: 'other' }).length, 2);
  });
}
