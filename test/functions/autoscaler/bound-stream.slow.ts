import assert from 'node:assert/strict';
import { test } from 'node:test';
import { STREAM } from '../../support/streams.ts';
import { setUp } from './rig.ts';

test('an empty stream that no worker has read gets one, if only a worker would bind it', async (t) => {
  const { autoscaler, vhost, scaled } = await setUp(t);
  await vhost.channel.assertQueue('orders', { arguments: STREAM });
  const run = (bind) => {
    const rabbitmq = { url: vhost.url, stream: 'orders', bind };
    return autoscaler({ pipelines: { orders: { rabbitmq, pubsub: { topic: 'orders' } } } }, 0).run();
  };
  await run([]);
  assert.deepEqual(scaled, []);
  await run([{ exchange: 'amq.topic' }]);
  assert.deepEqual(scaled, [1]);
});
