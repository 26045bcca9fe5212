import assert from 'node:assert/strict';
import { test } from 'node:test';
import { bytesToReserve } from '../../../../lib/amqp/reservation.ts';
import { costOf } from '../../../../lib/amqp/window.ts';
import { consume, numbered, vhostWithQueue } from './harness.ts';

test('headers of many small values count for what they take in memory', async (t) => {
  const vhost = await vhostWithQueue(t);
  // Each message has 5 KB of them, which take over 100 KB once they are read.
  await vhost.publish('events', numbered(20), { headers: { readings: Array(1000).fill({}) } });
  let [held, most] = [0, 0];
  const take = (delivery) => {
    most = Math.max(most, ++held);
    setTimeout(() => held-- && delivery.ack(), 20);
  };
  await consume(t, vhost.url, { take, bytes: 500_000 }).received(20);
  assert.ok(most <= 4, `held ${most}`);
});

test('the room that is kept for a requeued message has space for the headers that a quorum queue adds', () => {
  const cost = (headers) => costOf({ content: Buffer.alloc(1000), properties: { headers } });
  const again = cost({ 'x-delivery-count': 1, 'x-acquired-count': 1 });
  assert.ok(again <= bytesToReserve(cost(undefined), { share: 100_000 }), String(again));
});
