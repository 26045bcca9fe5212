// What init writes, as Terraform plans it.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { loadConfig } from '../../../lib/config/load.ts';
import { plannedConfig } from '../../terraform/planned.ts';
import { planOf, resourcesOf, valuesOf } from '../../terraform/support.ts';
import { ENV, project } from './support.ts';

test('--source mongodb writes a config that loads with the URL it suggests, and deploys', async (t) => {
  const { init, file } = project(t);
  const { status, stdout, stderr } = init(['--source', 'mongodb', '--queue', '#.paid']);
  assert.equal(status, 0, stderr);
  assert.doesNotMatch(stdout + readFileSync(file, 'utf8'), /rabbitmq|amqp|broker/i);
  const env = { MONGODB_URL: /export MONGODB_URL=(\S+)/.exec(stdout)[1] };
  const config = loadConfig(file, env);
  assert.partialDeepStrictEqual(config.pipelines.paid.mongodb, { url: env.MONGODB_URL, queue: ['#.paid'] });

  const variables = { secrets: { MONGODB_URL: 'mongodb-url' }, static_egress_ip: true };
  const plan = await planOf({ config: readFileSync(file), variables });
  const [container] = valuesOf(plan, 'google_cloud_run_v2_worker_pool').template[0].containers;
  const given = Object.fromEntries(container.env.map((each) => [each.name, each]));
  assert.deepEqual(await plannedConfig(t, plan, env), config);
  assert.match(given.MONGODB_URL.value_source[0].secret_key_ref[0].secret, /mongodb-url$/);
  const [service] = valuesOf(plan, 'google_cloudfunctions2_function').service_config;
  assert.partialDeepStrictEqual(service.secret_environment_variables, [{ key: 'MONGODB_URL', secret: 'mongodb-url' }]);
  assert.equal(valuesOf(plan, 'google_compute_router_nat').min_ports_per_vm, 128);
});

test('Terraform makes the table, and hands the workers the same config, however odd the names', async (t) => {
  const { init, file } = project(t);
  const sample = { y: 1, Off: { n: [1.5], null: true }, 'a: #b': 'x', 'é "😀"': 1, 1000: '2026-03-04', queue: 'q' };
  const { status, stderr } = init(['--sample', '-', '--queue', 'on', '--project', 'acme-data'], JSON.stringify(sample));
  assert.equal(status, 0, stderr);

  const plan = await planOf({ config: readFileSync(file), variables: { secrets: { RABBITMQ_URL: 'rabbitmq-url' } } });
  const table = resourcesOf(plan, 'google_bigquery_table').find(({ values }) => values.table_id === 'on');
  const names = JSON.parse(table.values.schema).map(({ name }) => name);
  for (const name of ['y', 'Off', 'a_b', 'e', 'body_1000', 'body_queue']) assert.ok(names.includes(name), name);
  assert.deepEqual(await plannedConfig(t, plan, ENV), loadConfig(file, ENV));
});

test('--envelopes proposes columns for the bodies, and is carried into the next steps', (t) => {
  const { init, file } = project(t);
  const { stdout, stderr } = init(['--sample', '-', '--envelopes'], '{"body":{"id":1},"pipeline":"orders"}');
  assert.deepEqual(Object.keys(loadConfig(file, ENV).pipelines.events.bigquery.columns), ['id']);
  assert.match(stdout, /millrace test --envelopes FILE/);
  assert.match(stderr, /name the pipeline orders/);
});
