import assert from 'node:assert/strict';
import { test } from 'node:test';
import { deflateSync } from 'node:zlib';
import { bytesToReserve } from '../../../../lib/amqp/reservation.ts';
import { costOf } from '../../../../lib/amqp/window.ts';
import { consume, vhostWithQueue } from './harness.ts';

const tables = (count) => ({ readings: Array(count).fill({}) });
const packed = deflateSync(JSON.stringify({ properties: {}, headers: tables(2000) }));

// Each message is 5 KB or less, and takes over 100 KB once it is read, which is more than the share.
for (const [queue, headers] of Object.entries({
  events: tables(1000),
  'events.retry': { 'x-millrace-metadata': packed },
})) {
  test(`in ${queue}, headers of many small values count for what they take in memory`, async (t) => {
    const vhost = await vhostWithQueue(t);
    await vhost.channel.assertQueue('events.retry');
    await vhost.publish(queue, ['many'], { headers });
    await vhost.publish(queue, ['few']);
    const borrowed = {};
    const take = (delivery) => {
      borrowed[delivery.message.body] = delivery.isBorrowed;
      delivery.ack();
    };
    await consume(t, vhost.url, { take, bytes: 100_000 }).received(2);
    assert.deepEqual(borrowed, { many: true, few: false });
  });
}

test('the room that is kept for a requeued message has space for the headers that a quorum queue adds', () => {
  const cost = (headers) => costOf({ content: Buffer.alloc(1000), properties: { headers } });
  const headers = { readings: Array(100).fill(1) };
  const again = cost({ ...headers, 'x-delivery-count': 1, 'x-acquired-count': 1 });
  assert.ok(again <= bytesToReserve(cost(headers), { share: 100_000 }), String(again));
});
