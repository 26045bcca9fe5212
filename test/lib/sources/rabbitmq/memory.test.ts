import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { CopyPublisher } from '../../../../lib/amqp/copy-publisher.ts';
import { Semaphore } from '../../../../lib/pipeline/semaphore.ts';
import { freshVhost } from '../../../support/broker.ts';
import { until } from '../../../support/wait.ts';
import {
  ack,
  bodies,
  consume,
  depthAtRest,
  numbered,
  PARKING,
  proxied,
  requeueAll,
  userOf,
  vhostWithQueue,
} from './harness.ts';

const SHARE = 100_000;
const large = (count, prefix = 'large') => numbered(count, prefix).map((name, i) => name.padEnd(500_000 + 10_000 * i));
const names = (deliveries) => bodies(deliveries).map((body) => body.trim());
const allFree = (pool) => until(() => pool.free === pool.size, 'every loan to be released');

/** A pool that is lent out until the test says otherwise, and that tells when someone waits for it. */
function fullPool() {
  const pool = new Semaphore(1000_000);
  return { pool, free: pool.tryTake(pool.size), awaited: () => until(() => !pool.tryTake(0), 'a wait for the pool') };
}

function widening(t, { consumer }) {
  const timer = setInterval(() => consumer.widen(), 20);
  t.after(() => clearInterval(timer));
}

const ackGood = (delivery) => String(delivery.message.body).startsWith('good') && delivery.ack();
const good = (worker) => names(worker.got).filter((name) => name.startsWith('good'));

for (const type of ['classic', 'quorum']) {
  const options = (more = {}) => ({ arguments: { 'x-queue-type': type, ...more } });

  describe(`messages larger than the share of a ${type} queue`, { concurrency: 4 }, () => {
    test('pass through one small pool from many queues, in three deliveries at most', async (t) => {
      const vhost = await vhostWithQueue(t);
      const pool = new Semaphore(1200_000);
      const queues = numbered(6, 'q');
      for (const [index, queue] of queues.entries()) {
        // With this limit a third delivery is kept whatever it takes, which would pass the pool's size.
        const limit = type === 'quorum' && { 'x-delivery-limit': 3 };
        await vhost.channel.assertQueue(
          queue,
          options({ ...limit, ...(index < 2 && { 'x-single-active-consumer': true }) }),
        );
        await vhost.publish(queue, large(6));
      }
      await vhost.channel.assertQueue('q5.retry', options());
      // These fit the whole share, but not the retry queue's part of it.
      await vhost.publish(
        'q5.retry',
        numbered(3, 'retry').map((name) => name.padEnd(SHARE / 2)),
      );
      let [held, most] = [0, 0];
      const take = (delivery) => {
        held += delivery.message.body.length;
        most = Math.max(most, held);
        setTimeout(() => {
          held -= delivery.message.body.length;
          delivery.ack();
        }, 30);
      };
      const workers = queues.map((queue) => consume(t, vhost.url, { queue: [queue], bytes: SHARE, pool, take }));
      for (const [index, worker] of workers.entries()) {
        const sent = [...numbered(6, 'large'), ...numbered(index === 5 ? 3 : 0, 'retry')];
        assert.deepEqual(names(await worker.received(sent.length)).sort(), sent);
      }
      assert.ok(most > 1000_000 && most <= pool.size, String(most));
      await allFree(pool);
    });

    test('wait for the pool, while a neighbour that keeps to its share does not', async (t) => {
      const vhost = await vhostWithQueue(t, options());
      const { pool, free, awaited } = fullPool();
      await vhost.publish('events', large(1));
      const worker = consume(t, vhost.url, { bytes: SHARE, pool });
      await awaited();
      await vhost.channel.assertQueue('small', options());
      await vhost.publish(
        'small',
        numbered(8).map((name) => name.padEnd(SHARE / 2)),
      );
      const take = (delivery) => setTimeout(ack, 30, delivery);
      await consume(t, vhost.url, { queue: ['small'], bytes: SHARE, pool, take }).received(8);
      assert.equal(worker.got.length, 0);
      free();
      const [delivery] = await worker.received(1);
      assert.ok(pool.free <= 500_000);
      assert.equal(await delivery.park(PARKING), true);
      assert.equal(pool.free, pool.size);
    });

    test('do not keep out the small ones behind them while they wait', async (t) => {
      const vhost = await vhostWithQueue(t, options());
      const { pool, free } = fullPool();
      await vhost.publish('events', [...large(3), ...numbered(200, 'good')]);
      const worker = consume(t, vhost.url, { bytes: SHARE, pool, take: (delivery) => setTimeout(ack, 1, delivery) });
      await until(() => good(worker).length === 200);
      free();
      assert.deepEqual(names((await worker.received(203)).slice(200)).sort(), numbered(3, 'large'));
      await allFree(pool);
    });

    test('leave no room reserved when they go to another worker', async (t) => {
      const vhost = await vhostWithQueue(t, options());
      const { pool, free, awaited } = fullPool();
      await vhost.publish('events', large(1));
      consume(t, vhost.url, { bytes: SHARE, pool });
      await awaited();
      const other = [];
      await vhost.channel.consume('events', (message) => message && other.push(message), { priority: 10 });
      free();
      await until(() => other.length === 1);
      await allFree(pool);
    });

    test('leave no room reserved when the channel ends, and are lent for as long as they are held', async (t) => {
      const vhost = await vhostWithQueue(t, options());
      const { proxy, url } = await proxied(t, vhost);
      const { pool, free, awaited } = fullPool();
      await vhost.publish('events', large(1));
      const worker = consume(t, url, { bytes: SHARE, pool });
      await awaited();
      proxy.cut();
      await worker.logged(/Consuming events again/);
      free();
      const [first] = await worker.received(1);
      proxy.cut();
      await until(() => first.revoked);
      assert.ok(pool.free <= 500_000);
      first.ack();
      (await worker.received(2))[1].ack();
      await allFree(pool);
    });
  });

  for (const [how, more] of Object.entries({ shared: {}, 'single-active': { 'x-single-active-consumer': true } })) {
    test(`the share of one pipeline in 500 takes small messages from a ${how} ${type} queue with no requeue`, async (t) => {
      const vhost = await vhostWithQueue(t, options(more));
      await vhost.channel.assertQueue('events.retry', options());
      for (const queue of ['events', 'events.retry'])
        await vhost.publish(
          queue,
          numbered(300).map((name) => name.padEnd(1000)),
        );
      const take = (delivery) => setTimeout(ack, 50, delivery);
      const worker = consume(t, vhost.url, { prefetch: 5000, bytes: Math.floor((160 * 2 ** 20) / 500), take });
      assert.equal((await worker.received(600)).filter(({ message }) => message.redelivered).length, 0);
    });
  }

  describe(`widening on a ${type} queue`, { concurrency: 4 }, () => {
    for (const queue of ['events', 'events.retry']) {
      test(`gets past 70 stuck messages in ${queue}, and requeues nothing`, async (t) => {
        const vhost = await vhostWithQueue(t, options());
        await vhost.channel.assertQueue(queue, options());
        await vhost.publish(queue, [...numbered(70, 'bad'), ...numbered(1000, 'good')]);
        const worker = consume(t, vhost.url, { prefetch: 5000, take: ackGood });
        await worker.received(64);
        widening(t, worker);
        await worker.received(1070);
        assert.equal(worker.got.filter(({ message }) => message.redelivered).length, 0);
        assert.equal(worker.consumer.state().held, 70);
      });
    }

    for (const prefetch of [1, 10, 65]) {
      test(`stops at a prefetch of ${prefetch}, and goes on when there is room`, async (t) => {
        const vhost = await vhostWithQueue(t, options());
        await vhost.publish('events', [...numbered(prefetch, 'bad'), ...numbered(20, 'good')]);
        const worker = consume(t, vhost.url, { prefetch, take: ackGood });
        widening(t, worker);
        await worker.received(prefetch);
        worker.consumer.widen();
        assert.equal(await vhost.ready('events'), 20);
        worker.got[0].ack();
        await until(() => good(worker).length === 20);
      });
    }

    test('gets past a stuck message that is larger than the share', async (t) => {
      const vhost = await vhostWithQueue(t, options());
      await vhost.publish('events', [...large(1, 'good'), ...large(1, 'bad'), ...numbered(50, 'good')]);
      const worker = consume(t, vhost.url, { bytes: SHARE, take: (delivery) => setTimeout(ackGood, 20, delivery) });
      widening(t, worker);
      await until(() => good(worker).length === 51);
    });
  });
}

describe('on a quorum queue', { concurrency: 3 }, () => {
  const QUORUM = { arguments: { 'x-queue-type': 'quorum' } };

  test('a message is not requeued past a low delivery limit, whatever memory that takes', async (t) => {
    const vhost = await vhostWithQueue(t, { arguments: { ...QUORUM.arguments, 'x-delivery-limit': 0 } });
    await vhost.publish('events', large(3));
    const worker = consume(t, vhost.url, { bytes: SHARE, pool: fullPool().pool });
    await until(async () => (await vhost.api('GET', `/queues/${vhost.name}/events.retry`)).messages === 3);
    await worker.shutDown();
    assert.equal(await depthAtRest(vhost, 'events.retry'), 3);
  });

  test("a message is not requeued past a policy's delivery limit, which a worker cannot see", async (t) => {
    const vhost = await freshVhost(t);
    await vhost.api('PUT', `/policies/${vhost.name}/low`, { pattern: '^events$', definition: { 'delivery-limit': 6 } });
    await vhost.channel.assertQueue('events', QUORUM);
    await vhost.publish('events', large(3));
    await requeueAll(vhost, 3, 6);
    const worker = consume(t, vhost.url, { bytes: SHARE, pool: new Semaphore(600_000), take: ack });
    assert.deepEqual(names(await worker.received(3)).sort(), numbered(3, 'large'));
  });

  test('a large message that moves to the retry queue gives its loan back', async (t) => {
    const vhost = await vhostWithQueue(t, QUORUM);
    const pool = new Semaphore(600_000);
    await vhost.publish('events', large(2));
    await requeueAll(vhost, 2, 5);
    const worker = consume(t, vhost.url, { bytes: SHARE, pool, take: ack });
    assert.deepEqual(names(await worker.received(2)).sort(), numbered(2, 'large'));
    await allFree(pool);
  });

  test('dropped messages do not wait for one that went to another worker, when the consumer is kept', async (t) => {
    const vhost = await vhostWithQueue(t, QUORUM);
    const { url } = await userOf(t, vhost, { configure: '^events\\.' });
    await vhost.channel.prefetch(1);
    await vhost.channel.consume('events', () => {}, { priority: -1 });
    const worker = consume(t, url, { bytes: SHARE });
    await worker.consuming();
    await vhost.publish(
      'events',
      numbered(4).map((name) => name.padEnd(SHARE / 2)),
    );
    const [first] = await worker.received(1);
    // A second consumer has been tried, has got nothing, and has been cancelled.
    for (const count of [3, 2])
      await until(async () => (await vhost.channel.checkQueue('events')).consumerCount === count);
    const other = [];
    await vhost.channel.prefetch(10);
    await vhost.channel.consume('events', (message) => message && other.push(message), { priority: 10 });
    first.ack();
    await until(() => other.length === 3);
  });
});

test('a message with few deliveries to spare is requeued rather than let the worker run out of memory', async (t) => {
  const vhost = await vhostWithQueue(t, { arguments: { 'x-queue-type': 'quorum' } });
  const { pool, free, awaited } = fullPool();
  await vhost.publish('events', large(1));
  await requeueAll(vhost, 1, 5);
  t.mock.method(process, 'availableMemory', () => 2 ** 20);
  const moves = t.mock.method(CopyPublisher.prototype, 'tryPublish');
  const worker = consume(t, vhost.url, { bytes: SHARE, pool });
  await awaited();
  // The queue's own consumer is what waits for the pool, so nothing has been moved.
  assert.deepEqual([moves.mock.callCount(), worker.got.length], [0, 0]);
  free();
  await worker.received(1);
});

test('a message that cannot be read is a fault that parks whole, and the channel goes on', async (t) => {
  // A decimal's digits are padded when it is mapped for the sinks, and not when it is copied.
  const poison = { '!': 'decimal', value: { places: 2, digits: 987_654_321 } };
  const { padStart } = String.prototype;
  t.mock.method(String.prototype, 'padStart', function (...args) {
    if (this === '987654321') throw new RangeError('unforeseen');
    return padStart.apply(this, args);
  });
  const vhost = await vhostWithQueue(t);
  await vhost.channel.assertQueue('events.retry');
  for (const queue of ['events', 'events.retry']) {
    await vhost.publish(queue, ['bad'], { headers: { note: poison }, type: 'order' });
    await vhost.publish(queue, ['good']);
  }
  const worker = consume(t, vhost.url, { prefetch: 20, take: ackGood });
  const faulty = (await worker.received(4)).filter(({ fault }) => fault);
  for (const delivery of faulty) assert.equal(await delivery.park({ ...delivery.fault, sinks: [] }), true);
  const parked = {
    content: Buffer.from('bad'),
    properties: { type: 'order', headers: { note: poison, 'x-millrace-reason': 'unreadable' } },
  };
  assert.partialDeepStrictEqual(await vhost.drain('events.parked'), [parked, parked]);
  assert.deepEqual([worker.got.length, worker.entries], [4, []]);
});
