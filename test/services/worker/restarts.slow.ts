// More restarts than the default delivery limit of a quorum queue, which is 20.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { status } from '@grpc/grpc-js';
import { until } from '../../support/wait.ts';
import { inBoth, numbered, setUpWorld } from '../../support/worker.ts';

const distinct = ({ pubsub, bigquery }) => ({ pubsub: [...new Set(pubsub)], bigquery: [...new Set(bigquery)] });

test('25 kills during a sink outage lose nothing from a default quorum queue', async (t) => {
  const { vhost, google, bodies, startWorker } = await setUpWorld(t);
  await vhost.publish('events', numbered(40));
  google.bigquery.faults.set({ fail: status.UNAVAILABLE });
  for (let life = 0; life < 25; life++) {
    const worker = startWorker();
    // A kill while messages are moved from the delivery limit leaves copies of some.
    await until(async () => (await worker.metric('held')) >= 40);
    await worker.process.kill();
  }
  google.bigquery.faults.clear();
  const worker = startWorker();
  await until(async () => (await worker.metric('delivered_total')) >= 40);
  await worker.process.stop();
  assert.deepEqual(distinct(await bodies()), inBoth(numbered(40)));
  for (const queue of ['events', 'events.retry', 'events.parked']) assert.equal(await vhost.ready(queue), 0);
});
