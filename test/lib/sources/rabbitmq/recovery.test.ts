import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { FastClock } from '../../../support/clock.ts';
import { handler, recordedLog } from '../../../support/messages.ts';
import { until } from '../../../support/wait.ts';
import {
  ack,
  bodies,
  configFor,
  consume,
  depthAtRest,
  numbered,
  PARKING,
  proxied,
  QUORUM,
  vhostWithQueue,
} from './harness.ts';

describe('under faults', { concurrency: 4 }, () => {
  test('after a cut, nothing more is taken until everything in hand is settled', async (t) => {
    const vhost = await vhostWithQueue(t, QUORUM);
    const { proxy, url } = await proxied(t, vhost);
    await vhost.channel.assertQueue('idle');
    await vhost.publish('events', numbered(30));
    const worker = consume(t, url);
    const [idle] = worker.rabbit.queues(configFor(url, { queue: ['idle'] }), recordedLog().log);
    const neighbour = [];
    idle.consume(handler((delivery) => neighbour.push(delivery)));
    const [last, ...rest] = await worker.received(10);
    proxy.cut();
    await worker.problem(/^Lost the connection to RabbitMQ at 127.0.0.1:\d+ .* in hand \(10\)/);
    rest.forEach(ack);

    // The neighbour shares the connection, so its delivery shows that only the held message is in the way.
    await vhost.publish('idle', ['back']);
    await until(() => neighbour.length === 1);
    await until(async () => (await vhost.ready('events')) === 30);
    assert.equal(worker.got.length, 10);
    assert.equal(worker.consumer.state().held, 1);

    assert.equal(await last.park(PARKING), false);
    await worker.received(20);
    assert.deepEqual(worker.consumer.state(), { problem: undefined, blocked: false, held: 10 });
    assert.equal(worker.entries.filter(({ message }) => message === 'events: Consuming events again.').length, 1);
  });

  test('a late ack cannot remove the message that has the same tag on a new channel', async (t) => {
    const vhost = await vhostWithQueue(t);
    const { proxy, url } = await proxied(t, vhost);
    await vhost.publish('events', ['old']);
    const worker = consume(t, url);
    const [old] = await worker.received(1);
    proxy.cut();
    await until(async () => (await vhost.drain('events')).length === 1);
    await vhost.publish('events', ['new']);
    old.ack();
    await worker.received(2);
    old.ack();
    await worker.shutDown();
    await until(() => depthAtRest(vhost));
    assert.deepEqual(bodies(await vhost.drain('events')), ['new']);
  });

  test('a silent link is given up, its sockets are closed, and its messages come again', async (t) => {
    const vhost = await vhostWithQueue(t);
    const { proxy, url } = await proxied(t, vhost, '?heartbeat=1');
    const worker = consume(t, url, { take: ack });
    await worker.consuming();
    proxy.silence();
    proxy.restore();
    await vhost.publish('events', ['through']);
    await worker.logged(/^events: Lost the connection .*Heartbeat timeout/);
    assert.deepEqual(bodies(await worker.received(1)), ['through']);
    await worker.shutDown();
    await until(() => proxy.connections === 0);
  });

  for (const [type, options] of Object.entries({ classic: {}, quorum: QUORUM })) {
    test(`a ${type} queue that is deleted is reported, and consumed again once it is back`, async (t) => {
      const vhost = await vhostWithQueue(t, options);
      const worker = consume(t, vhost.url);
      await worker.consuming();
      await vhost.channel.deleteQueue('events');
      await worker.problem(/no queue named events, which is usually a typo/);
      await vhost.channel.assertQueue('events', options);
      await vhost.publish('events', ['through']);
      assert.deepEqual(bodies(await worker.received(1)), ['through']);
    });
  }

  test('after a consumer timeout, consuming resumes only when the stalled messages are written', async (t) => {
    const vhost = await vhostWithQueue(t, { arguments: { 'x-queue-type': 'quorum', 'x-consumer-timeout': 500 } });
    await vhost.publish('events', ['slow']);
    const worker = consume(t, vhost.url);
    await worker.problem(/timed out.*in hand \(1\)/s);
    assert.equal(await depthAtRest(vhost), 1);
    worker.got[0].ack();
    assert.equal((await worker.received(2))[1].message.redelivered, true);
  });

  test('a park that gets no answer is held and warned of, and gives up when its channel goes', async (t) => {
    const vhost = await vhostWithQueue(t);
    const { proxy, url } = await proxied(t, vhost);
    await vhost.publish('events', ['bad']);
    const worker = consume(t, url, { clock: new FastClock(3) });
    const [delivery] = await worker.received(1);
    proxy.silence();
    const parked = delivery.park(PARKING);
    await worker.logged(/^events: Holding messages .* slow to confirm/);
    proxy.restore();
    proxy.cut();
    assert.equal(await parked, false);
    assert.equal(await (await worker.received(2))[1].park(PARKING), true);
    assert.deepEqual(bodies(await vhost.drain('events.parked')), ['bad']);
  });

  test('a handler that throws costs no message', async (t) => {
    const vhost = await vhostWithQueue(t);
    await vhost.publish('events', ['twice']);
    const worker = consume(t, vhost.url, { take: ({ message }) => assert.ok(message.redelivered) });
    assert.deepEqual(bodies(await worker.received(2)), ['twice', 'twice']);
    assert.equal(worker.consumer.state().held, 1);
  });
});

// On its own, since it stalls the whole process.
test('a process that stalls past its heartbeats reconnects and gets its messages again', async (t) => {
  const vhost = await vhostWithQueue(t);
  await vhost.publish('events', ['again']);
  const worker = consume(t, `${vhost.url}?heartbeat=1`);
  const [held] = await worker.received(1);
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 4000);
  await worker.problem(/Lost the connection/);
  held.ack();
  assert.deepEqual(bodies(await worker.received(2)), ['again', 'again']);
});
