import assert from 'node:assert/strict';
import { createServer } from 'node:http';
import { test } from 'node:test';
import { status } from '@grpc/grpc-js';
import { schedule } from '../../../functions/autoscaler/schedule.ts';
import { listen } from '../../../lib/net/http.ts';
import { until } from '../../support/wait.ts';
import { POOL, setUp } from './rig.ts';

test('a run keeps to its schedule, and leaves out the moments that a slow sample overran', async () => {
  async function moments(intervalMs, workMs) {
    let time = 0;
    const clock = {
      now: () => time,
      async pause(ms) {
        time += ms + 3;
      },
    };
    const seconds = [];
    for await (const moment of schedule(clock, intervalMs, 50_000)) {
      seconds.push(moment.time / 1000);
      time += workMs;
    }
    return seconds;
  }
  assert.deepEqual(await moments(10_000, 4000), [0, 10, 20, 30, 40, 50]);
  assert.deepEqual(await moments(10_000, 12_000), [0, 20, 40]);
  assert.deepEqual(await moments(60_000, 0), [0]);
});

test('goes from zero straight to what a backlog needs, in one update, and says why', async (t) => {
  const { autoscaler, learned, fill, scaled, cloudRun, monitoring, entries } = await setUp(t);
  await Promise.all([learned(1), fill(290)]);
  const outcome = await autoscaler().run();
  assert.deepEqual([outcome.samples, outcome.instances, scaled], [6, 5, [5]]);
  assert.equal(cloudRun.faults.requests, 6 + 1);
  const [change, summary, ...more] = entries.filter(({ reason }) => reason);
  assert.match(change.reason, /^Going from 0 to 5 workers: events .* holds 290/);
  assert.deepEqual([change.instances, summary.reason, more], [5, outcome.reason, []]);
  assert.deepEqual([...cloudRun.faults.violations, ...monitoring.faults.violations], []);
});

test('compares with the live count, so a change by someone else is put right', async (t) => {
  const { autoscaler, clock, cloudRun, scaled } = await setUp(t);
  clock.between = async (seconds) => seconds === 20 && cloudRun.setCount(...POOL, 0);
  await autoscaler({ scaling: { min: 2, sample_while_idle: true } }).run();
  assert.deepEqual(scaled, [2, 0, 2]);
});

test('max: 0 stops the fleet at once, backlog or not, even in a pool that states no count', async (t) => {
  for (const pool of [{ count: 7 }, {}]) {
    const { autoscaler, fill, scaled } = await setUp(t, pool);
    await fill(100);
    const { reason } = await autoscaler({ scaling: { max: 0 } }, 0).run();
    assert.deepEqual(scaled, [0]);
    assert.match(reason, new RegExp(`from ${pool.count ?? 1} to 0 .* scaling.max is 0`));
  }
});

test('a run ends after one sample while the fleet rests, and goes on once there is work', async (t) => {
  const { autoscaler, fill, clock, points } = await setUp(t);
  const scaler = autoscaler();
  assert.deepEqual([(await scaler.run()).samples, clock.time - clock.start], [1, 0]);
  clock.time += 60_000;
  await fill(1);
  assert.equal((await scaler.run()).samples, 6);
  assert.deepEqual([points('fleet/wanted')[0], points('fleet/wanted')[60]], [0, 1]);
});

test('it rests at scaling.min and when paused, but not above min or while a queue cannot be read', async (t) => {
  const { autoscaler, pipeline, vhost, clock } = await setUp(t, { count: 2 });
  const unreadable = { events: pipeline('events', { url: vhost.url.replace('guest:guest', 'guest:wrong') }) };
  const samples = [];
  for (const settings of [
    { scaling: { min: 2 } },
    { scaling: { min: 2 }, pipelines: unreadable },
    {},
    { scaling: { max: 0 } },
  ]) {
    clock.time += 900_000;
    samples.push((await autoscaler(settings, 20).run()).samples);
  }
  assert.deepEqual(samples, [1, 3, 3, 2]);
});

test('a paused pipeline starts no worker, but its depth is published', async (t) => {
  const { autoscaler, pipeline, fill, scaled, points } = await setUp(t);
  await fill(100);
  await autoscaler({ pipelines: { events: { ...pipeline('events'), paused: true } } }, 0).run();
  assert.deepEqual([scaled, points('queue/depth')], [[], { 0: 100 }]);
});

test('without the pool it still publishes depth, fails, and names the fix once', async (t) => {
  const { autoscaler, fill, cloudRun, points, warnings } = await setUp(t);
  await fill(3);
  const missing = await autoscaler({ region: 'us-east1' }, 10).run();
  assert.deepEqual([missing.failed, missing.instances], [true, null]);
  assert.deepEqual([points('queue/depth'), points('fleet/wanted')], [{ 0: 3, 10: 3 }, {}]);
  assert.deepEqual(warnings(), [missing.reason]);
  assert.match(missing.reason, /us-east1.*NOT_FOUND.*correct name, project and region/);

  cloudRun.faults.set({ fail: status.PERMISSION_DENIED });
  assert.match((await autoscaler({}, 0).run()).reason, /Cannot read .*roles\/run.developer/);
});

test('a refused update is tried again at the next sample, and does not fail the run', async (t) => {
  const { autoscaler, clock, cloudRun, warnings } = await setUp(t);
  cloudRun.faults.set({ loseReply: true, times: 1 });
  clock.between = async () => cloudRun.setCount(...POOL, 0);
  const { failed, instances } = await autoscaler({ scaling: { min: 1 } }, 10).run();
  assert.deepEqual([failed, instances, cloudRun.count(...POOL)], [undefined, 1, 1]);
  assert.match(warnings().join(), /Cannot resize the worker pool/);
});

test('warns when Cloud Run says that the pool has failed', async (t) => {
  const { autoscaler, cloudRun, warnings } = await setUp(t);
  cloudRun.setFailure(...POOL, 'Quota exceeded');
  await autoscaler().run();
  assert.deepEqual(warnings(), ['Cloud Run reports that the worker pool has failed: Quota exceeded']);
});

test('of two processes that run at once, one resizes the pool and neither complains', async (t) => {
  const { autoscaler, fill, scaled, cloudRun, monitoring, entries, warnings } = await setUp(t);
  await fill(100);
  // Both have read the pool before either's update is carried out.
  cloudRun.faults.set({ latencyMs: 700 });
  const outcomes = await Promise.all([autoscaler({}, 0).run(), autoscaler({}, 0).run()]);
  assert.deepEqual([scaled, warnings(), outcomes.filter(({ failed }) => failed)], [[1], [], []]);
  assert.equal(entries.filter(({ message }) => /Something else changed the pool/.test(message)).length, 1);
  assert.equal(monitoring.faults.violations.length, 1);
});

test('an unreadable broker holds the fleet, and is never published as empty', async (t) => {
  const { autoscaler, pipeline, vhost, scaled, points, warnings, clock } = await setUp(t, { count: 4 });
  const url = vhost.url.replace('guest:guest', 'guest:wrong-secret');
  const scaler = autoscaler({ pipelines: { events: pipeline('events', { url }) }, scaling: { interval_seconds: 60 } });
  for (let minute = 0; minute < 8; minute++, clock.time += 60_000) assert.equal((await scaler.run()).failed, undefined);
  assert.deepEqual([scaled, points('queue/depth')], [[], {}]);
  assert.deepEqual(Object.values(points('queue/readable')), Array(8).fill(0));
  assert.equal(warnings().length, 1);
  assert.match(warnings()[0], /^events: cannot read the depth/);
  assert.doesNotMatch(warnings()[0], /wrong-secret/);
});

test('a fleet at zero wakes while the management API refuses or is silent, with one warning', async (t) => {
  for (const answer of [(_, response) => response.writeHead(503).end(), () => {}]) {
    const { autoscaler, pipeline, fill, scaled, points, warnings } = await setUp(t);
    const api = createServer(answer);
    t.after(() => api.close().closeAllConnections());
    const management_url = `http://127.0.0.1:${await listen(api, { PORT: '0' })}`;
    await fill(5);
    await autoscaler({ pipelines: { events: pipeline('events', { management_url }) } }, 10).run();
    assert.deepEqual([scaled, points('queue/depth'), warnings().length], [[1], { 0: 5, 10: 5 }, 1]);
    assert.match(warnings()[0], /^events: .*management API.*over AMQP/);
  }
});

test('a backlog behind a single active consumer starts one worker', async (t) => {
  const { autoscaler, pipeline, vhost, learned, fill, scaled } = await setUp(t);
  await vhost.channel.assertQueue('ordered', { arguments: { 'x-single-active-consumer': true } });
  await Promise.all([learned(1), fill(600, 'ordered')]);
  const events = pipeline('ordered', { management_url: vhost.managementUrl });
  const scaler = autoscaler({ pipelines: { events } }, 0);
  await until(async () => /single active consumer/.test((await scaler.run()).reason));
  assert.deepEqual(scaled, [1]);
});
