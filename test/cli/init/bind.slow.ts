import assert from 'node:assert/strict';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { loadConfig } from '../../../lib/config/load.ts';
import { plannedConfig } from '../../terraform/planned.ts';
import { planOf, resourcesOf } from '../../terraform/support.ts';
import { ENV, project } from './support.ts';

test('--stream offers bind, in what it prints and in lines that work once uncommented', (t) => {
  const { init, file } = project(t);
  assert.match(init(['--stream', 'orders']).stdout, /any exchange can feed it.*--bind EXCHANGE.*set_policy/s);
  assert.deepEqual(loadConfig(file, ENV).pipelines.orders.rabbitmq.bind, []);
  writeFileSync(file, readFileSync(file, 'utf8').replace(/# (bind:| {2}- \{ exchange)/g, '$1'));
  assert.partialDeepStrictEqual(loadConfig(file, ENV).pipelines.orders.rabbitmq, {
    stream: ['orders'],
    bind: [{ exchange: 'app', routing_key: 'order.#' }],
  });
});

test('--bind binds a queue too, and only a stream is told to get a retention', (t) => {
  const { init, file } = project(t);
  assert.doesNotMatch(init(['--bind', 'app']).stdout, /set_policy/);
  assert.deepEqual(loadConfig(file, ENV).pipelines.events.rabbitmq.bind, [{ exchange: 'app', routing_key: '#' }]);
});

test('Terraform takes a bound stream for a stream, and hands the workers its bindings, however odd', async (t) => {
  const { init, file } = project(t);
  const keys = ['order.#', '*.paid', '', 'no'];
  const { status, stderr } = init(['--stream', 'orders', '--bind', 'on: app', '--routing-key', ...keys]);
  assert.equal(status, 0, stderr);

  const plan = await planOf({ config: readFileSync(file), variables: { secrets: { RABBITMQ_URL: 'rabbitmq-url' } } });
  assert.deepEqual(
    (await plannedConfig(t, plan, ENV)).pipelines.orders.rabbitmq.bind,
    keys.map((key) => ({ exchange: 'on: app', routing_key: key })),
  );
  const [table, ...views] = resourcesOf(plan, 'google_bigquery_table');
  assert.deepEqual([/"stream_offset"/.test(table.values.schema), views], [true, []]);
  const alerts = resourcesOf(plan, 'google_monitoring_alert_policy').map(({ values }) => values.display_name);
  assert.match(alerts.join('\n'), /Stream overtaken/);
});

test('a bad binding is named, and nothing is written', (t) => {
  const { init, file } = project(t);
  for (const [args, expected] of [
    [['--routing-key', 'a'], /^--routing-key needs an exchange; add --bind/],
    [['--bind', ''], /^--bind must name an exchange/],
    [['--bind', 'app', '--routing-key', 'k'.repeat(256)], /^--routing-key must be at most 255 bytes/],
    [['--bind', 'app', '--source', 'mongodb'], /^--bind names an exchange, and mongodb has none/],
  ]) {
    const { status, stderr } = init(args);
    assert.deepEqual([status, existsSync(file)], [1, false]);
    assert.match(stderr, expected);
  }
});
