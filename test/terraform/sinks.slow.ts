// Lists of sinks and upserted tables, in plans by the real provider.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { parseConfig } from '../../lib/config/load.ts';
import { tableDefinition } from '../../lib/sinks/bigquery/definition.ts';
import { planOf, resourcesOf } from './support.ts';

const variables = { secrets: { URL: 'url' }, release: 'one', partition_expiration_days: 30 };
const configOf = (sinks) => ({
  project: 'test-project',
  region: 'europe-west1',
  pipelines: { shop: { rabbitmq: { url: '${URL}', queue: 'shop' }, ...sinks } },
});

const STORAGE = [
  'google_pubsub_topic_iam_member.worker',
  'google_bigquery_table_iam_member.worker',
  'google_bigquery_table.deduplicated',
  'google_bigquery_routine.deduplicated_between',
  'terraform_data.tables_fit',
];
const isStorage = ({ type }) => /^google_(bigquery|pubsub)/.test(type);

const text = { type: 'STRING' };
const columns = { id: text, Raw: { type: 'bytes' }, b: text, c: text, d: text, e: text, at: { type: 'TIMESTAMP' } };
const table = (name, more) => ({ dataset: 'shop', table: name, columns, ...more });
const upsert = (key, max_staleness) => ({ upsert: { key, sequence: 'at', max_staleness } });

const TABLES = [
  table('orders', { name: 'rows' }),
  table('lean', { keep_body: false, cluster_by: ['id', 'queue'] }),
  table('state', upsert('id', '15m')),
  table('wide', upsert(['id', 'Raw', 'b', 'c', 'd', 'e'], '2h')),
  table('raw', upsert('Raw')),
  table('fresh', upsert('id', '0s')),
  table('chosen', { ...upsert('id', '90s'), cluster_by: 'at', project: 'test-project' }),
  table('once', { exactly_once: true }),
  table('orders', { name: 'far', project: 'example.com:warehouse' }),
];
const lists = configOf({
  rabbitmq: { url: '${URL}', stream: ['shop-0', 'shop-1'], start: 12 },
  pubsub: [
    { topic: 'orders', ordering_key: 'id' },
    { name: 'elsewhere', topic: 'orders', project: 'other-project' },
  ],
  bigquery: TABLES,
});

const lone = await planOf({
  config: configOf({ pubsub: { topic: 'orders', ordering_key: 'id' }, bigquery: table('orders') }),
  variables,
  only: STORAGE,
});
const plan = await planOf({ config: lists, variables });
const planned = (kind, { project = 'test-project', table }) =>
  resourcesOf(plan, kind).find(({ values }) => values.project === project && values.table_id === table);

test('a lone sink keeps its released addresses and values when it becomes a list', () => {
  const before = lone.resources.filter(isStorage);
  assert.deepEqual(before.map(({ address }) => address).sort(), [
    'google_bigquery_dataset.this["shop"]',
    'google_bigquery_routine.deduplicated_between["shop.orders"]',
    'google_bigquery_table.deduplicated["shop.orders"]',
    'google_bigquery_table.this["shop.orders"]',
    'google_bigquery_table_iam_member.worker["shop.orders"]',
    'google_pubsub_subscription.this["orders"]',
    'google_pubsub_topic.this["orders"]',
    'google_pubsub_topic_iam_member.worker["orders"]',
  ]);
  for (const { address, values } of before) {
    assert.deepEqual(plan.resources.find((each) => each.address === address)?.values, values, address);
  }
});

test('each topic and table is created and granted in its own project', () => {
  for (const kind of ['google_pubsub_topic', 'google_pubsub_topic_iam_member']) {
    assert.deepEqual(
      resourcesOf(plan, kind)
        .map(({ values }) => values.project)
        .sort(),
      ['other-project', 'test-project'],
    );
  }
  for (const sink of TABLES) assert.ok(planned('google_bigquery_table_iam_member', sink), sink.table);
  assert.deepEqual(
    resourcesOf(plan, 'google_bigquery_dataset')
      .map(({ values }) => `${values.project} ${values.dataset_id}`)
      .sort(),
    ['example.com:warehouse shop', 'test-project shop'],
  );
  const view = planned('google_bigquery_table', { project: 'example.com:warehouse', table: 'orders_deduplicated' });
  assert.match(view.values.view[0].query, /`example.com:warehouse.shop.orders`/);
  assert.ok(plan.outputs.tables.includes('example.com:warehouse.shop.orders'));
  assert.ok(plan.outputs.topics.includes('projects/other-project/topics/orders'));
});

test('each table is the one that tableDefinition describes', () => {
  const { pipelines } = parseConfig(JSON.stringify(lists), 'test', { URL: 'amqp://127.0.0.1' });
  const byName = (fields) => Object.fromEntries(fields.map(({ name, type, mode }) => [name, { type, mode }]));
  assert.equal(pipelines.shop.bigquery.length, TABLES.length);
  for (const sink of pipelines.shop.bigquery) {
    const { index, values } = planned('google_bigquery_table', sink);
    const has = (kind) => resourcesOf(plan, kind).find((each) => each.index === index);
    const option = (name) =>
      resourcesOf(plan, 'terraform_data.table_option').find((each) => each.index === `${index} ${name}`)?.values
        .triggers_replace.seconds;
    const definition = tableDefinition(sink);
    assert.deepEqual(
      {
        columns: byName(JSON.parse(values.schema)),
        primaryKey: values.table_constraints[0]?.primary_key[0].columns,
        partitionBy: values.time_partitioning[0]?.field,
        clustering: values.clustering ?? [],
        maxStalenessSeconds: option('max_staleness'),
        deduplicated: Boolean(has('google_bigquery_table.deduplicated')),
      },
      { ...definition, columns: byName(definition.columns) },
    );
    assert.equal(Boolean(has('google_bigquery_routine')), definition.deduplicated);
    assert.equal(option('partition_expiry'), sink.upsert ? 0 : 30 * 86_400);
  }
});

test('a table keeps its key', async () => {
  const bigquery = [
    table('orders', upsert('id')),
    table('state', upsert('b')),
    table('raw'),
    table('lean', { cluster_by: 'b' }),
  ];
  const deployed = resourcesOf(plan, 'google_bigquery_table.this').filter(({ index }) =>
    bigquery.some((sink) => index === `shop.${sink.table}`),
  );
  const changed = await planOf({ config: configOf({ bigquery }), variables, deployed, only: STORAGE });
  assert.match(changed.error, /shop.orders has no primary key.*use a new table/);
  assert.match(changed.error, /shop.state has the primary key id, which is not/);
  assert.match(changed.error, /shop.raw was created for upsert/);
});

test('a column keeps its type, at any depth and whoever added it, and new ones are left to the workers', async () => {
  const [state] = structuredClone(resourcesOf(lone, 'google_bigquery_table.this'));
  const added = [{ name: 'stay', type: 'RECORD', fields: [{ name: 'Nights', type: 'INTEGER', mode: 'REPEATED' }] }];
  state.values.generated_schema_columns = JSON.stringify(added);
  const planWith = (more) =>
    planOf({ config: configOf({ bigquery: table('orders', { columns: more }) }), variables, deployed: [state] });
  const stay = (nights) => ({ type: 'RECORD', fields: { nights, paid: { type: 'BOOL' } } });

  const { error } = await planWith({ id: { type: 'INT64' }, stay: stay({ type: 'INT64' }) });
  assert.match(error, /Column id of shop.orders is STRING, but the config says INT64/);
  assert.match(error, /Column stay.nights of shop.orders is REPEATED INT64, but the config says INT64/);
  const grown = await planWith({ ...columns, more: text, stay: stay({ type: 'INT64', mode: 'REPEATED' }) });
  assert.equal(resourcesOf(grown, 'google_bigquery_table.this')[0].values.schema, state.values.schema);
});
