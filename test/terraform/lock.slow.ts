// How the module reads a lock, in plans by the real provider.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { appendFileSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { systemClock } from '../../lib/clock.ts';
import { parseConfig } from '../../lib/config/load.ts';
import { Transforms } from '../../lib/transform/index.ts';
import { loadShaping } from '../../lib/worker/shaping.ts';
import { plannedConfig, plannedEnvironment } from './planned.ts';
import { lockedConfig, planOf, resourcesOf, valuesOf } from './support.ts';

const URL = 'amqp://broker';
const events = { rabbitmq: { url: '${URL}', queue: 'events' }, pubsub: { topic: 'events' } };
const configOf = (keys, more) => ({
  project: 'shop',
  region: 'europe-west1',
  pipelines: { events: { ...events, ...keys } },
  ...more,
});
const given = { secrets: { URL: 'url' }, release: 'one' };

const FILES = {
  'shop.ts': "import { a } from './a.ts';\nimport b from 'b';\nexport default () => ({ value: a + b });\n",
  'a.ts': 'export const a = 1;\n',
  'node_modules/b/index.js': 'module.exports = 2;\n',
  'package-lock.json': '{}\n',
};

/** Locks a config with a transform, lets `change` at its folder, and plans. */
async function planAfter(change, only) {
  const config_file = await lockedConfig(configOf({ transform: 'shop.ts' }), FILES);
  change((name) => join(config_file, '..', name));
  return { config_file, ...(await planOf({ variables: { ...given, config_file }, only })) };
}
const edit = (file, from, to) => writeFileSync(file, readFileSync(file, 'utf8').replaceAll(from, to));

describe('a lock', { concurrency: 2 }, () => {
  for (const [what, change, pattern] of [
    ['is missing', (at) => rmSync(at('millrace.lock.json')), /has no lock/],
    ['is damaged', (at) => appendFileSync(at('millrace.lock.json'), '>>>>>>> theirs'), /a damaged one/],
    [
      'is of another version',
      (at) => edit(at('millrace.lock.json'), '"version": "', '"version": "0'),
      /another version/,
    ],
    ['is older than the config', (at) => appendFileSync(at('millrace.yaml'), 'name: b'), /since millrace.yaml changed/],
    ['is older than an import', (at) => appendFileSync(at('a.ts'), '//'), /since a.ts changed/],
    ['is older than a new file', (at) => writeFileSync(at('tsconfig.json'), '{}'), /since tsconfig.json changed/],
    ['is older than a package', (at) => appendFileSync(at('node_modules/b/index.js'), '//'), /b\/index.js changed/],
    ["is older than the packages' lock", (at) => appendFileSync(at('package-lock.json'), ' '), /package-lock.json/],
    ['lacks its bundle', (at) => rmSync(at('millrace.bundle')), /millrace.bundle changed/],
  ]) {
    test(`that ${what} fails the plan with one error, and the command to run`, async () => {
      const { error, config_file } = await planAfter(change);
      assert.equal(error.split('\n').length, 1, error);
      assert.match(error, pattern);
      assert.ok(error.includes(`millrace lock --config ${config_file}`), error);
    });
  }

  test('holds in a checkout with CRLF and no packages', async () => {
    const { error } = await planAfter(
      (at) => {
        rmSync(at('node_modules'), { recursive: true });
        for (const name of ['millrace.yaml', 'millrace.lock.json', 'millrace.bundle', 'shop.ts', 'package-lock.json']) {
          edit(at(name), '\n', '\r\n');
        }
      },
      ['terraform_data.config'],
    );
    assert.equal(error, undefined);
  });

  test('that is stale fails a plan of one target too', async () => {
    for (const target of ['google_storage_bucket_object.config', 'google_pubsub_topic.this']) {
      assert.match((await planAfter((at) => appendFileSync(at('a.ts'), '//'), [target])).error, /stale/);
    }
  });

  test('serves staging and production, whose names the module and the workers fill alike', async (t) => {
    const bigquery = {
      project: '${HOUSE}',
      dataset: 'shop_${ENV}',
      table: '${ENV}_${ENV}',
      columns: { table: { type: 'STRING', description: '%{ "topic":"$x"' } },
    };
    const pubsub = [
      { topic: 'a-${ENV}', subscriptions: ['plain', 'b-${ENV}-${HOUSE}'] },
      { name: 'c', topic: '${ENV}', subscriptions: 'd-${ENV}' },
    ];
    const text = JSON.stringify(configOf({ pubsub, bigquery }, { project: 'shop-${ENV}' }));
    const config_file = await lockedConfig(text);
    const plan = (variables) => planOf({ variables: { ...given, config_file, variables } });
    for (const ENV of ['staging', 'production']) {
      const variables = { ENV: `${ENV}\n`, HOUSE: 'warehouse' };
      const planned = await plan(variables);
      assert.deepEqual(await plannedConfig(t, planned, { URL }), parseConfig(text, 'text', { ...variables, URL }));
      assert.deepEqual(
        planned.outputs.subscriptions,
        [`b-${ENV}-warehouse`, `d-${ENV}`, 'plain'].map((name) => `projects/shop-${ENV}/subscriptions/${name}`),
      );
      assert.deepEqual(planned.outputs.tables, [`warehouse.shop_${ENV}.${ENV}_${ENV}`]);
    }
    assert.match((await plan({ ENV: 'staging' })).error, /^[^\n]*Add HOUSE = "its-value" to variables.$/);
    assert.match((await plan({ ENV: 'eu-west', HOUSE: 'house' })).error, /dataset shop_\$\{ENV\} is "shop_eu-west"/);
  });

  test('whose variables make two tables one needs their sinks to agree', async () => {
    const sink = (name, type) => ({
      name,
      dataset: 'shop',
      table: `\${${name}}`,
      columns: { [name]: { type }, id: { type } },
    });
    const variables = { ...given, variables: { A: 'orders', B: 'orders' } };
    const plan = (type) =>
      planOf({ config: configOf({ bigquery: [sink('A', 'STRING'), sink('B', type)] }), variables });
    assert.deepEqual((await plan('STRING')).outputs.tables, ['shop.shop.orders']);
    assert.match((await plan('INT64')).error, /sinks that differ in .* all write to shop.orders/);
  });

  test('needs each secret that it names, and the plan shows no value that was given by mistake', async () => {
    const password = 'hunter2-do-not-print';
    const { error, text } = await planOf({
      config: configOf({ rabbitmq: { url: 'amqp://${USER}:${PASSWORD}@${BROKER}', queue: 'a' } }),
      variables: { secrets: { PASSWORD: `amqp://u:${password}@h`, USER: { id: 'user', version: 'v2' } } },
    });
    assert.match(error, /use \$\{BROKER\}, which has no secret; add BROKER = /);
    assert.match(error, /secrets.PASSWORD: must be the id of a secret/);
    assert.match(error, /secrets.USER.version: must be a version's number/);
    assert.ok(!text.includes(password));
  });

  test('of sixty tables of 80 columns and a bundle of 5 MB reaches a worker whole', async (t) => {
    const numbered = (count, make) => Array.from({ length: count }, (_, index) => make(index));
    const column = (index) => [`column_${index}`, { type: 'NUMERIC', from: `payload.fields.number_${index}` }];
    const table = (index) => ({
      dataset: 'bus',
      table: `t${index}`,
      columns: Object.fromEntries(numbered(80, column)),
    });
    const lookup = randomBytes(3_750_000).toString('base64');
    const plan = await planOf({
      config: configOf({ transform: 'shop.ts', bigquery: numbered(60, table) }),
      files: {
        'shop.ts': "import text from './big.txt';\nexport default () => ({ body: text.slice(-9) });",
        'big.txt': lookup,
      },
      variables: given,
    });
    const tables = resourcesOf(plan, 'google_bigquery_table.this');
    assert.deepEqual(
      tables.map(({ values }) => values.schema.match(/"column_/g).length),
      Array(60).fill(80),
    );
    const { environment_variables } = valuesOf(plan, 'google_cloudfunctions2_function').service_config[0];
    assert.ok(JSON.stringify([plannedEnvironment(plan), environment_variables]).length < 2000);

    const config = await plannedConfig(t, plan, { URL });
    assert.equal(config.pipelines.events.bigquery.length, 60);
    const transforms = new Transforms(process.env, systemClock);
    t.after(() => transforms.close());
    const { transform } = await loadShaping(config, config.pipelines.events, transforms);
    const [[{ body }]] = await transform.run([{ body: Buffer.from('{}'), id: 'a', queue: 'events', routingKey: '' }]);
    assert.equal(body, lookup.slice(-9));
  });
});
