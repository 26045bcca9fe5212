// What test/cloud cannot ask of the real BigQuery in passing: the limit on updates, and how `dev` keeps tables in step.
import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { startBigQuery } from '../../../local/google/bigquery/server.ts';
import { provision } from '../../../local/google/provision.ts';
import { ManualClock } from '../../support/manual-clock.ts';

const clock = new ManualClock();
const bigquery = await startBigQuery(clock);
after(() => bigquery.close());

async function patch(table, fields) {
  const response = await fetch(`${bigquery.restUrl}/projects/p/datasets/d/tables/${table}`, {
    method: 'PATCH',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify({ schema: { fields } }),
  });
  return (await response.json()).error?.errors[0].reason;
}

test('a table takes 5 updates in 10 seconds, or 50 if it is partitioned', async () => {
  const fields = [{ name: 'at', type: 'TIMESTAMP' }];
  for (const [table, partitionBy, limit] of [
    ['plain', undefined, 5],
    ['daily', 'at', 50],
  ]) {
    await bigquery.createTable('p', 'd', table, fields, { partitionBy });
    for (let n = 0; n < limit; n++) assert.equal(await patch(table, fields), undefined);
    assert.equal(await patch(table, fields), 'rateLimitExceeded');
    await clock.pass(10_000);
    assert.equal(await patch(table, fields), undefined);
  }
});

test('a new field at any depth keeps the rows, and any other change empties the table', async () => {
  const deploy = (...sinks) =>
    provision(
      { bigquery },
      { project: 'p', pipelines: sinks.map((columns) => ({ bigquery: { dataset: 'd', table: 'orders', columns } })) },
    );
  const items = (size) => ({
    items: { type: 'RECORD', mode: 'REPEATED', fields: { size: { type: 'RECORD', fields: size } } },
  });
  const [cm, kg] = [{ cm: { type: 'INT64' } }, { kg: { type: 'FLOAT64' } }];
  const viewed = async () => (await bigquery.query('SELECT * FROM `p.d.orders_deduplicated`')).map((row) => row.items);
  await deploy(items(cm));
  await bigquery.query(
    "INSERT INTO `p.d.orders` (message_id, delivery_id, ingested_at, items) SELECT 'a', '1', CURRENT_TIMESTAMP(), [{size: {cm: 9}}]",
  );
  assert.deepEqual(await deploy(items({ ...kg, ...cm })), []);
  assert.deepEqual(await viewed(), [[{ size: { cm: 9n, kg: null } }]]);
  assert.deepEqual(await deploy(items(cm), items(kg)), []);

  // As a worker would, with nobody to create the view again.
  await bigquery.addColumn('p', 'd', 'orders', { name: 'note', type: 'STRING' });
  assert.equal((await viewed()).length, 1);
  assert.deepEqual(await deploy(items({ cm: { type: 'STRING' }, ...kg })), ['d.orders']);
  assert.deepEqual(await viewed(), []);
});
