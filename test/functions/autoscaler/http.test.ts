import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { test } from 'node:test';
import { promisify } from 'node:util';
import { status } from '@grpc/grpc-js';
import { functionServer } from '../../../functions/autoscaler/serve.ts';
import { listen } from '../../../lib/net/http.ts';
import { until } from '../../support/wait.ts';
import { BARE_ENV, launch } from '../../support/worker.ts';
import { ALERT, PLACE, setUp } from './rig.ts';

async function serve(t, server) {
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${await listen(server, { PORT: '0' })}/`;
}

async function post(url) {
  const response = await fetch(url, { method: 'POST' });
  return { status: response.status, ...(await response.json()) };
}

test('the command runs once for a POST and for no other method, and answers 503 without its pool', async (t) => {
  const { env, pipeline, fill, cloudRun } = await setUp(t);
  await fill(1);
  const config = { ...PLACE, pipelines: { events: pipeline('events') }, scaling: { interval_seconds: 60 } };
  const url = await launch(t, ['autoscaler'], { ...env, MILLRACE_CONFIG: JSON.stringify(config) }).url();
  for (const method of ['GET', 'HEAD', 'PUT']) assert.equal((await fetch(url, { method })).status, 405);
  assert.equal(cloudRun.faults.requests, 0);
  const { reason, ...reply } = await post(url);
  assert.deepEqual(reply, { status: 200, samples: 1, instances: 1 });
  assert.match(reason, /^Going from 0 to 1 worker/);
  cloudRun.faults.set({ fail: status.UNAVAILABLE });
  assert.equal((await post(url)).status, 503);
});

test('the command refuses to start without a region', async (t) => {
  const { env, pipeline } = await setUp(t);
  const config = { project: PLACE.project, pipelines: { events: pipeline('events') } };
  const { process, errors } = launch(t, ['autoscaler'], { ...env, MILLRACE_CONFIG: JSON.stringify(config) });
  await until(() => process.child.exitCode === 1 && errors.length > 0);
  assert.match(errors.join('\n'), /^region: is required by the autoscaler; set it .*$/);
});

test('a POST during a run is skipped, and leaves that run alone', async (t) => {
  const { autoscaler, clock, log } = await setUp(t);
  const url = await serve(t, functionServer(autoscaler(ALERT, 10), log));
  const overlaps = [];
  clock.between = async () => overlaps.push(await post(url));
  assert.equal((await post(url)).samples, 2);
  assert.deepEqual(overlaps, [{ status: 200, samples: 0, instances: 0, reason: 'A run is under way.', skipped: true }]);
});

test('the deployed entry does not start with a bad config or secret, and says why without the secret', async () => {
  const pipelines = { events: { rabbitmq: { url: `\${URL}`, queue: 'events' }, pubsub: { topic: 'events' } } };
  const load = (config, URL) =>
    promisify(execFile)(process.execPath, [join(import.meta.dirname, '../../../functions/autoscaler/index.ts')], {
      env: { ...BARE_ENV, MILLRACE_CONFIG: JSON.stringify(config), URL },
    });
  const refused = (config, url, pattern) =>
    assert.rejects(load(config, url), ({ code, stdout, stderr }) => {
      const { severity, message } = JSON.parse(stdout);
      assert.deepEqual([code, severity], [1, 'ERROR']);
      assert.match(message, pattern);
      assert.doesNotMatch(stdout + stderr, /secret-word/);
      return true;
    });
  const url = 'amqp://user:secret-word@127.0.0.1:1';
  await refused({ ...PLACE, pipelines }, 'secret-word', /cannot start.*pipelines\.events\.rabbitmq\.url/);
  await refused({ project: PLACE.project, pipelines }, url, /cannot start.*region: is required/);
  // A broker that is down is no reason not to start.
  await load({ ...PLACE, pipelines }, url);
});
