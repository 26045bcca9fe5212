import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { RabbitMq } from '../../../../lib/sources/rabbitmq-queue/index.ts';
import { freshVhost } from '../../../support/broker.ts';
import { FastClock } from '../../../support/clock.ts';
import { recordedLog } from '../../../support/messages.ts';
import { until } from '../../../support/wait.ts';
import {
  ack,
  bodies,
  configFor,
  consume,
  depthAtRest,
  PARKING,
  queueNames,
  userOf,
  vhostWithQueue,
} from './harness.ts';

describe('queues and bindings', { concurrency: 4 }, () => {
  test('a mistyped queue name is a problem, is warned of once, and creates nothing', async (t) => {
    const vhost = await freshVhost(t);
    const worker = consume(t, vhost.url);
    await worker.problem(/usually a typo/);
    assert.deepEqual(await queueNames(vhost), []);
    await vhost.channel.assertQueue('events');
    await worker.consuming();
    assert.deepEqual(
      worker.entries.map(({ severity }) => severity),
      ['WARNING', 'INFO'],
    );
  });

  test('the queues that it makes are durable quorum queues with no delivery limit', async (t) => {
    const vhost = await freshVhost(t);
    await consume(t, vhost.url, { declare: true }).consuming();
    const protectedBy = (twin) => ({
      'x-overflow': 'reject-publish',
      'x-dead-letter-exchange': '',
      'x-dead-letter-routing-key': twin,
      'x-dead-letter-strategy': 'at-least-once',
    });
    for (const [name, own] of [
      ['events', {}],
      ['events.parked', protectedBy('events.retry')],
      ['events.retry', protectedBy('events.parked')],
    ]) {
      const queue = await until(() => vhost.api('GET', `/queues/${vhost.name}/${name}`));
      assert.deepEqual(
        [queue.durable, queue.arguments],
        [true, { 'x-queue-type': 'quorum', 'x-delivery-limit': -1, ...own }],
      );
    }
  });

  test('existing queues are used as they are, whatever their arguments', async (t) => {
    const vhost = await vhostWithQueue(t, { maxPriority: 3 });
    for (const name of ['events.parked', 'events.retry']) await vhost.channel.assertQueue(name, { maxLength: 50 });
    await vhost.publish('events', ['through']);
    const worker = consume(t, vhost.url, { declare: true });
    assert.equal(await (await worker.received(1))[0].park(PARKING), true);
    assert.deepEqual(worker.entries, []);
  });

  test('a missing exchange is a problem, and bindings come back with a queue that was deleted', async (t) => {
    const vhost = await freshVhost(t);
    const worker = consume(t, vhost.url, { bind: [{ exchange: 'app', routing_key: 'order.#' }], take: ack });
    await worker.problem(/exchange app .* Create the exchange/);
    await vhost.channel.assertExchange('app', 'topic');
    await worker.consuming();
    await vhost.channel.deleteQueue('events');
    await worker.logged(/cancelled the consumer/);
    await worker.consuming();
    for (const key of ['other', 'order.paid']) vhost.channel.publish('app', key, Buffer.from(key));
    const [{ message }] = await worker.received(1);
    assert.deepEqual([message.queue, message.exchange, message.routingKey], ['events', 'app', 'order.paid']);
  });

  test('bindings come back with an exchange that was deleted and made again', async (t) => {
    const vhost = await freshVhost(t);
    await vhost.channel.assertExchange('app', 'topic');
    const worker = consume(t, vhost.url, {
      bind: [{ exchange: 'app', routing_key: '#' }],
      take: ack,
      clock: new FastClock(5),
    });
    await worker.consuming();
    await vhost.channel.deleteExchange('app');
    await vhost.channel.assertExchange('app', 'topic');
    await until(async () => (await vhost.api('GET', `/exchanges/${vhost.name}/app/bindings/source`)).length > 0);
    vhost.channel.publish('app', 'key', Buffer.from('after'));
    assert.deepEqual(bodies(await worker.received(1)), ['after']);
  });

  test('a retry queue that may not be read is a warning in the state', async (t) => {
    const vhost = await vhostWithQueue(t);
    const { url } = await userOf(t, vhost, { read: '^events$' });
    const { consumer } = consume(t, url);
    assert.match(await until(() => consumer.state().warning), /^Not consuming events.retry\..* read permission/);
    assert.equal(consumer.state().problem, undefined);
  });

  test("a producer's own x-delivery-count, of any type, does not stall a redelivery", async (t) => {
    const vhost = await vhostWithQueue(t);
    await vhost.publish('events', ['odd'], { headers: { 'x-delivery-count': { toString: 'a' } } });
    vhost.channel.nack(await vhost.channel.get('events'));
    assert.deepEqual(bodies(await consume(t, vhost.url).received(1)), ['odd']);
  });

  for (const companions of [[], ['events.parked', 'events.retry']]) {
    test(`a stream is refused by name, with ${companions.length} companion queues there before and after`, async (t) => {
      const vhost = await vhostWithQueue(t, { arguments: { 'x-queue-type': 'stream' } });
      for (const name of companions) await vhost.channel.assertQueue(name);
      const worker = consume(t, vhost.url);
      await worker.problem(/^events is a stream/);
      assert.deepEqual(await queueNames(vhost), ['events', ...companions]);
    });
  }

  test('finding out the type of a queue delivers nothing from it', async (t) => {
    const vhost = await vhostWithQueue(t);
    await vhost.publish('events', ['fresh']);
    assert.equal((await consume(t, vhost.url).received(1))[0].message.redelivered, false);
  });

  test('a user who may not read the queue is told what to grant', async (t) => {
    const vhost = await vhostWithQueue(t);
    await consume(t, (await userOf(t, vhost, { read: '' })).url).problem(/Grant the user read permission/);
    assert.deepEqual(await queueNames(vhost), ['events']);
  });

  for (const [right, fix] of Object.entries({ configure: /configure permission/, write: /amq\.default/ })) {
    test(`without ${right} permission it delivers, holds what it cannot park, and parks once granted`, async (t) => {
      const vhost = await vhostWithQueue(t);
      const user = await userOf(t, vhost, { [right]: '' });
      await vhost.publish('events', ['bad', 'good', 'also good']);
      const worker = consume(t, user.url, { prefetch: 2 });
      const [bad, good] = await worker.received(2);
      const parked = bad.park(PARKING);
      good.ack();
      (await worker.received(3))[2].ack();
      assert.match((await worker.logged(/^events: Holding messages that cannot be parked/)).message, fix);
      const { problem, held } = worker.consumer.state();
      assert.deepEqual({ problem, held }, { problem: undefined, held: 1 });

      await user.grant({});
      assert.equal(await parked, true);
      await worker.shutDown();
      assert.equal(await depthAtRest(vhost), 0);
      assert.deepEqual(bodies(await vhost.drain('events.parked')), ['bad']);
    });
  }

  test('the retry queue is consumed with a tenth of the window, also after it is deleted', async (t) => {
    const vhost = await vhostWithQueue(t);
    const worker = consume(t, vhost.url, { prefetch: 20 });
    const declared = () => until(async () => vhost.ready('events.retry').then(() => true));
    await worker.consuming();
    await declared();
    await vhost.channel.deleteQueue('events.retry');
    await declared();
    await vhost.publish('events.retry', ['a', 'b', 'c']);
    const got = await worker.received(2);
    assert.equal(await vhost.ready('events.retry'), 1);
    assert.deepEqual(
      got.map(({ message }) => message.queue),
      ['events', 'events'],
    );
  });
});

test('check reports what an interrupted migration left as an error', async (t) => {
  const vhost = await vhostWithQueue(t);
  await vhost.channel.assertQueue('events.parked.migrating');
  await vhost.publish('events.parked.migrating', ['stranded']);
  const findings = await new RabbitMq().source(configFor(vhost.url), recordedLog().log, { ordered: false }).check();
  assert.partialDeepStrictEqual(
    findings.filter(({ level }) => level === 'error'),
    [{ subject: 'queue events.parked.migrating', command: 'millrace migrate --yes' }],
  );
  assert.equal(findings.filter(({ subject }) => subject.endsWith('.migrating')).length, 1);
});
