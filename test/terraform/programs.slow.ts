// The planned environments start the real programs, and the planned grants are just those that their calls need.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { freePort, spawnOwned } from '../../local/processes.ts';
import { ROOT } from '../../local/tools/folders.js';
import { until } from '../support/wait.ts';
import { inBoth, setUpWorld } from '../support/worker.ts';
import { apisOf, deployedSources, grantsOf, needsIn, planWithAccounts, usesIn } from './grants.ts';
import { servePlannedObjects } from './planned.ts';
import { valuesOf } from './support.ts';

const PLACE = { name: 'fleet', project: 'test-project', region: 'europe-west1' };
// Cloud Run would put the value of HOST in its place, were it in a variable.
const QUEUE = 'events$(HOST)';

const plan = await planWithAccounts(
  {
    ...PLACE,
    pipelines: {
      events: {
        rabbitmq: { url: 'amqp://guest:${PASSWORD}@${BROKER}', management_url: '${MANAGEMENT_URL}', queue: QUEUE },
        pubsub: { topic: 'events' },
        bigquery: { dataset: 'streaming', table: 'events' },
      },
    },
    scaling: { interval_seconds: 60 },
  },
  { PASSWORD: { id: 'password', version: 2 }, BROKER: 'broker', MANAGEMENT_URL: 'management' },
);
const pool = valuesOf(plan, 'google_cloud_run_v2_worker_pool');
const [container] = pool.template[0].containers;
const { build_config, service_config } = valuesOf(plan, 'google_cloudfunctions2_function');
const [service] = service_config;

const workerSecrets = container.env.flatMap(({ name, value_source }) =>
  value_source.map(({ secret_key_ref }) => ({ key: name, ...secret_key_ref[0] })),
);

/** The environment as Cloud Run makes it: `$(NAME)` expanded, and secrets read. */
function environment(plain, references, secrets) {
  const expand = (text) => text.replace(/\$\((\w+)\)/g, (written, name) => plain[name] ?? written);
  return Object.fromEntries([
    ...Object.entries(plain).map(([name, value]) => [name, expand(value)]),
    ...references.map(({ key, secret, version }) => [key, secrets[`${secret}/${version}`]]),
  ]);
}

/** Notes each call that reaches a stand-in, as its method and the resource that it is for. */
function recordCalls(t, google) {
  const methods = {
    pubsub: { write: 'publish' },
    bigquery: { read: 'getWriteStream', write: 'appendRows' },
    monitoring: { read: 'listTimeSeries', write: 'createTimeSeries' },
    cloudRun: { read: 'getWorkerPool', write: 'updateWorkerPool' },
  };
  const spies = Object.entries(methods).map(([api, names]) => [names, t.mock.method(google[api].faults, 'admit')]);
  return () =>
    spies.flatMap(([names, spy]) => spy.mock.calls.map(({ arguments: [on, access] }) => [names[access], on]));
}

async function setUp(t) {
  const world = await setUpWorld(t);
  const { vhost, google } = world;
  await vhost.channel.assertQueue(QUEUE, { arguments: { 'x-queue-type': 'quorum' } });
  await vhost.publish(QUEUE, ['hello']);
  const secrets = {
    'password/2': `${new URL(vhost.url).password || 'guest'}\n`,
    'broker/latest': `127.0.0.1:${vhost.port}/${vhost.name}`,
    'management/latest': vhost.managementUrl,
  };
  const port = await freePort();
  const emulators = { ...google.env, ...(await servePlannedObjects(t, plan)) };
  function start(args, plain, references) {
    // Only the address differs from Cloud Run's: a test stays on loopback, and on a free port.
    const env = { ...environment(plain, references, secrets), ...emulators, HOST: '127.0.0.1', PORT: String(port) };
    const program = spawnOwned(process.execPath, args, { cwd: ROOT, env, stdio: ['ignore', 'ignore', 'inherit'] });
    t.after(() => program.kill());
    return program;
  }
  return { ...world, start, url: `http://127.0.0.1:${port}`, calls: recordCalls(t, google) };
}

function assertGrantedExactly(email, calls, secrets) {
  const needs = needsIn(plan, PLACE);
  const needed = new Set([
    ...calls.flatMap(([method, resource]) => needs[method][1](resource)),
    `storage.objectViewer on ${valuesOf(plan, 'google_storage_bucket_object').bucket}`,
    ...secrets.map(({ secret }) => `secretmanager.secretAccessor on ${secret}`),
  ]);
  assert.deepEqual(grantsOf(plan, email), [...needed].sort());
}

test('the planned worker passes its probes and delivers, with every grant that it uses and no other', async (t) => {
  const { start, url, calls, bodies } = await setUp(t);
  const plain = container.env.filter(({ value_source }) => value_source.length === 0);
  const variables = Object.fromEntries(plain.map(({ name, value }) => [name, value]));
  assert.equal(variables.HOST, '0.0.0.0');
  const worker = start([join(ROOT, 'services/worker/main.ts')], variables, workerSecrets);

  for (const [probe] of [container.startup_probe, container.liveness_probe]) {
    await until(async () => (await fetch(url + probe.http_get[0].path)).ok);
  }
  await until(async () => Object.values(await bodies()).every((each) => each.length > 0));
  assert.deepEqual(await bodies(), inBoth(['hello']));
  // Its last act is to write its metrics.
  await worker.stop();
  assertGrantedExactly(pool.template[0].service_account, calls(), workerSecrets);
});

test('the planned function scales the planned pool, with every grant that it uses and no other', async (t) => {
  const { start, url, calls, google, vhost } = await setUp(t);
  // The function samples once, and RabbitMQ's statistics lag.
  await until(async () =>
    (await vhost.api('GET', `/queues/${vhost.name}`)).some(({ messages_ready }) => messages_ready === 1),
  );
  const place = [pool.project, pool.location, pool.name];
  google.cloudRun.createPool(...place, { count: pool.scaling[0].manual_instance_count });
  // The framework's own command would listen on every address.
  const serve = `
    import { http } from '@google-cloud/functions-framework';
    import { getTestServer } from '@google-cloud/functions-framework/testing';
    import * as deployed from './functions/autoscaler/index.ts';
    http('target', deployed[process.argv[1]]);
    getTestServer('target').listen(process.env.PORT, process.env.HOST);`;
  const args = ['--input-type=module', '--eval', serve, build_config[0].entry_point];
  start(args, service.environment_variables, service.secret_environment_variables);

  const [{ http_method: method }] = valuesOf(plan, 'google_cloud_scheduler_job').http_target;
  const response = await until(() => fetch(url, { method }));
  assert.equal(response.status, 200, await response.text());
  assert.equal(google.cloudRun.count(...place), 1);
  assertGrantedExactly(service.service_account_email, calls(), service.secret_environment_variables);
});

test('the source makes no call to Google but those whose grants are checked, and their APIs are on', () => {
  const { calls, unknown } = usesIn(deployedSources());
  const needs = needsIn(plan, PLACE);
  assert.deepEqual(unknown, []);
  assert.deepEqual(calls, Object.keys(needs).sort());
  for (const [api] of Object.values(needs)) assert.ok(apisOf(plan).includes(`${api}.googleapis.com`), api);
});

test('a new call to Google would be noticed, however it is made', () => {
  const sources = deployedSources();
  const known = usesIn(sources);
  for (const added of [
    "import type { PublisherClient } from '@google-cloud/pubsub';\nclient.createTopic({});",
    "const GET = '/google.pubsub.v1.Publisher/GetTopic';\nchannel.makeUnaryRequest(\n  GET, asIs);",
    'const { path } = channel.flushRows;\nchannel.makeUnaryRequest(path, asIs);',
    'channel.makeServerStreamRequest(pathOf(method), asIs);',
    "import { v1 } from '@google-cloud/pubsub';\nnew v1.SubscriberClient();",
    "import { BigQuery } from '@google-cloud/bigquery';",
  ]) {
    assert.notDeepEqual(usesIn([...sources, added]), known, added);
  }
});

test("the scheduler's account may call the function, and do nothing else", () => {
  const [{ oidc_token }] = valuesOf(plan, 'google_cloud_scheduler_job').http_target;
  const grants = grantsOf(plan, oidc_token[0].service_account_email);
  assert.deepEqual(grants, ['run.invoker on google_cloud_run_v2_service_iam_member']);
});
