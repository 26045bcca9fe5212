// What the real provider sends for the options that a dataset's owner, or a person, has set.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { PROJECT } from './deployment.ts';
import { harmful } from './running.ts';
import { setUpStorage } from './storage-rig.ts';

const days = (count) => String(count * 86_400_000);
const FAR_OFF = String(Date.UTC(2200, 0));
const columns = { id: { type: 'STRING' }, at: { type: 'TIMESTAMP' } };
const upsert = { key: 'id', sequence: 'at' };
const sinksIn = (dataset, more) => [
  { name: `${dataset}-rows`, dataset, table: 'rows', columns: { ...columns, ...more } },
  { name: `${dataset}-state`, dataset, table: 'state', columns: { ...columns, ...more }, upsert },
];

describe('options', { concurrency: true }, () => {
  test('a new table keeps rows for as long as its dataset says, and is never deleted whole', async (t) => {
    const { store, get, apply } = await setUpStorage(t);
    const datasets = {
      plain: {},
      partitions: { defaultPartitionExpirationMs: days(30) },
      tables: { defaultTableExpirationMs: days(60) },
      both: { defaultPartitionExpirationMs: days(30), defaultTableExpirationMs: days(60) },
    };
    const existing_datasets = Object.keys(datasets);
    for (const [datasetId, defaults] of Object.entries(datasets)) {
      const selfLink = `http://localhost/projects/my-project/datasets/${datasetId}`;
      store.set(`${PROJECT}/datasets/${datasetId}`, {
        datasetReference: { datasetId },
        selfLink,
        location: 'EU',
        ...defaults,
      });
    }
    const pipelines = { one: { bigquery: existing_datasets.flatMap((dataset) => sinksIn(dataset)) } };
    await apply(pipelines, { existing_datasets });

    const expiries = existing_datasets.map((dataset) => {
      const tables = ['rows', 'rows_deduplicated', 'state'].map((id) => get(`datasets/${dataset}/tables/${id}`));
      return [tables[0].timePartitioning.expirationMs, ...tables.map(({ expirationTime }) => expirationTime)];
    });
    assert.deepEqual(expiries, [
      [undefined, undefined, undefined, undefined],
      [days(30), undefined, undefined, undefined],
      [days(60), FAR_OFF, FAR_OFF, FAR_OFF],
      [days(30), undefined, FAR_OFF, FAR_OFF],
    ]);
    assert.deepEqual(await apply(pipelines, { existing_datasets }), []);
  });

  test('what was set by hand outlasts a new column and a new label', async (t) => {
    const { get, apply } = await setUpStorage(t);
    const pipelines = (more) => ({ one: { pubsub: { topic: 'bus' }, bigquery: sinksIn('shop', more) } });
    await apply(pipelines());
    const described = { description: 'Ours.', friendlyName: 'Ours', resourceTags: { '1/class': 'personal' } };
    const expirationTime = String(Date.UTC(2100, 0));
    const byHand = {
      'topics/bus': {
        ingestionDataSourceSettings: { cloudStorage: { bucket: 'more', textFormat: { delimiter: ',' } } },
      },
      'datasets/shop': { ...described, defaultTableExpirationMs: days(60), defaultPartitionExpirationMs: days(30) },
      'datasets/shop/tables/rows': {
        ...described,
        expirationTime,
        timePartitioning: { type: 'DAY', field: 'ingested_at', expirationMs: days(7) },
      },
      'datasets/shop/tables/state': { expirationTime, maxStaleness: '0-0 0 0:15:0' },
      'datasets/shop/tables/rows_deduplicated': { ...described, expirationTime },
      'datasets/shop/routines/rows_deduplicated_between': { description: 'Ours.' },
    };
    for (const [path, options] of Object.entries(byHand)) Object.assign(get(path), options);

    assert.deepEqual(harmful(await apply(pipelines({ more: { type: 'BOOL' } }), { labels: { team: 'data' } })), []);
    for (const [path, options] of Object.entries(byHand)) assert.partialDeepStrictEqual(get(path), options, path);
  });
});
