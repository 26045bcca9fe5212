import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { SharedConnection } from '../../../../lib/amqp/connection.ts';
import { CopyPublisher } from '../../../../lib/amqp/copy-publisher.ts';
import { FastClock } from '../../../support/clock.ts';
import { until } from '../../../support/wait.ts';
import {
  ack,
  bodies,
  consume,
  depthAtRest,
  numbered,
  proxied,
  QUORUM,
  requeueAll,
  userOf,
  vhostWithQueue,
} from './harness.ts';

const RESTARTS = 30;

/** Ways for a worker to end while its sink is down, so that it has settled nothing. */
const ENDINGS = {
  'clean shutdowns with a full window': async (worker) => {
    await until(() => worker.consumer.state().held >= 20);
    await worker.shutDown();
  },
  'clean shutdowns as soon as it consumes': async (worker) => {
    await worker.consuming();
    await worker.shutDown();
  },
  'crashes at the first delivery': async (worker, proxy, firstDelivery) => {
    await firstDelivery;
    proxy.refuse();
    proxy.cut();
    await worker.shutDown();
    proxy.restore();
  },
};

describe('on a quorum queue with the default delivery limit', { concurrency: 4 }, () => {
  for (const [ending, end] of Object.entries(ENDINGS)) {
    test(`${RESTARTS} ${ending} lose nothing, and leave most of the backlog where it is`, async (t) => {
      const vhost = await vhostWithQueue(t, QUORUM);
      const { proxy, url } = await proxied(t, vhost);
      await vhost.publish('events', numbered(400));
      for (let life = 0; life < RESTARTS; life++) {
        const { promise, resolve } = Promise.withResolvers();
        const worker = consume(t, url, { prefetch: 20, take: resolve });
        await end(worker, proxy, promise);
        assert.ok(worker.got.length <= 22);
        await depthAtRest(vhost);
      }
      assert.ok((await vhost.ready('events')) >= 400 - (RESTARTS / 5) * 20);
      assert.ok((await vhost.ready('events.retry')) >= 20);

      const worker = consume(t, url, { prefetch: 500, take: ack });
      await until(() => new Set(bodies(worker.got)).size === 400);
    });
  }

  test('a message is moved after five deliveries, is the same message afterwards, and is not moved again', async (t) => {
    const vhost = await vhostWithQueue(t, QUORUM);
    await vhost.channel.bindQueue('events', 'amq.topic', '#');
    const headers = { tenant: 'a', CC: ['elsewhere'], 'x-millrace-sinks': ['pubsub'], 'x-millrace-id': 'not ours' };
    const properties = { headers, timestamp: 1_700_000_000, contentType: 'text/plain', contentEncoding: 'utf-8' };
    vhost.channel.publish('amq.topic', 'order.paid', Buffer.from('worn'), properties);
    await vhost.channel.waitForConfirms();
    await requeueAll(vhost, 1, 4);

    const lives = [];
    for (let life = 0; life < 8; life++) {
      const worker = consume(t, vhost.url);
      const [{ message, replay }] = await worker.received(1);
      await worker.shutDown();
      lives.push({ ...message, replay, deliveryId: '', receivedAt: 0 });
      const depths = [await depthAtRest(vhost), await depthAtRest(vhost, 'events.retry')];
      assert.deepEqual(depths, life === 0 ? [1, 0] : [0, 1]);
    }
    assert.deepEqual([lives[0].headers, lives[0].replay, lives[0].redelivered], [headers, undefined, true]);
    for (const life of lives) assert.deepEqual(life, lives[0]);
    const [copy] = await vhost.drain('events.retry');
    assert.equal(copy.properties.headers['x-delivery-count'], 7);
  });

  test('a lower limit, by argument or by a policy that can be seen, has a message moved sooner', async (t) => {
    for (const byPolicy of [false, true]) {
      const vhost = await vhostWithQueue(t, {
        arguments: { ...QUORUM.arguments, 'x-delivery-limit': byPolicy ? -1 : 3 },
      });
      const policy = { pattern: '^events$', definition: { 'delivery-limit': 3 } };
      if (byPolicy) await vhost.api('PUT', `/policies/${vhost.name}/low`, policy);
      await vhost.publish('events', ['worn']);
      await requeueAll(vhost, 1, 2);
      const worker = consume(t, vhost.url, byPolicy ? { management_url: [vhost.managementUrl] } : {});
      await worker.received(1);
      await worker.shutDown();
      assert.equal(await depthAtRest(vhost, 'events.retry'), 1);
    }
  });

  test('a delivery count that the producer set does not move a fresh message', async (t) => {
    const vhost = await vhostWithQueue(t, QUORUM);
    await vhost.publish('events', ['fresh'], { headers: { 'x-delivery-count': 9 } });
    const worker = consume(t, vhost.url);
    await worker.received(1);
    await worker.shutDown();
    assert.equal(await depthAtRest(vhost), 1);
  });

  test('a message that may not be moved is delivered directly, with a warning', async (t) => {
    const vhost = await vhostWithQueue(t, QUORUM);
    await vhost.publish('events', numbered(3));
    await requeueAll(vhost, 3, 5);
    const worker = consume(t, (await userOf(t, vhost, { write: '' })).url, { take: ack });
    assert.deepEqual(bodies(await worker.received(3)).sort(), numbered(3));
    await worker.logged(/^events: Cannot move messages to events.retry.*write permission on amq.default/);
    await worker.shutDown();
    assert.equal(await depthAtRest(vhost), 0);
  });
});

// Apart from the others, because it watches every move in the process.
test('a worker that keeps dying while it moves spends the deliveries of 64 messages at most, and loses none', async (t) => {
  const vhost = await vhostWithQueue(t, QUORUM);
  const { proxy, url } = await proxied(t, vhost);
  await vhost.publish('events', numbered(1500));
  await requeueAll(vhost, 1500, 5);
  const { mock } = t.mock.method(CopyPublisher.prototype, 'tryPublish');

  // Sixteen deaths would delete a message that was held at each.
  for (let life = 0; life < 17; life++) {
    const { promise: died, resolve } = Promise.withResolvers();
    // Past the first window, which moves must not widen.
    mock.resetCalls();
    mock.mockImplementationOnce(async () => {
      proxy.silence();
      resolve();
      return false;
    }, 70);
    const worker = consume(t, url, { prefetch: life % 2 ? 256 : 5000 });
    await died;
    const spared = await vhost.ready('events');
    proxy.refuse();
    proxy.cut();
    await worker.shutDown();
    proxy.restore();
    const spent = (await depthAtRest(vhost)) - spared;
    assert.ok(spent <= 64, `${spent} were spent`);
  }

  const worker = consume(t, vhost.url, { prefetch: 5000, take: ack });
  await until(() => new Set(bodies(worker.got)).size === 1500);
});

test('on RabbitMQ 3 nothing moves to a retry queue whose limit could not be read in time', async (t) => {
  t.mock.method(SharedConnection.prototype, 'majorVersion', async () => 3);
  const vhost = await vhostWithQueue(t, QUORUM);
  for (const queue of ['events.retry', 'events.parked']) await vhost.channel.assertQueue(queue, QUORUM);
  await vhost.publish('events', ['worn']);
  await requeueAll(vhost, 1, 5);
  const { url } = await userOf(t, vhost, { configure: '^events$' });
  const { proxy } = await proxied(t, vhost);
  proxy.silence();
  const worker = consume(t, url, { management_url: [`http://127.0.0.1:${proxy.port}`], clock: new FastClock(3) });
  assert.deepEqual(bodies(await worker.received(1)), ['worn']);
  assert.equal(await vhost.ready('events.retry'), 0);
});
