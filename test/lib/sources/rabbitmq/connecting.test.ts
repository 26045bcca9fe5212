import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { describe, test } from 'node:test';
import { freePort, LOOPBACK } from '../../../../local/processes.ts';
import { freshVhost } from '../../../support/broker.ts';
import { handler, recordedLog } from '../../../support/messages.ts';
import { until } from '../../../support/wait.ts';
import { ack, bodies, configFor, consume, PARKING, proxied, queueNames, userOf, vhostWithQueue } from './harness.ts';

describe('connecting', { concurrency: 4 }, () => {
  test('a handshake that takes too long has its socket destroyed, and the next URL is used', async (t) => {
    const vhost = await vhostWithQueue(t);
    let hungUp = false;
    const slow = createServer((socket) =>
      socket
        .on('error', () => {})
        .on('close', () => (hungUp = true))
        .resume(),
    );
    await once(slow.listen(0, LOOPBACK), 'listening');
    t.after(() => slow.close());
    const worker = consume(t, [`amqp://${LOOPBACK}:${slow.address().port}?connection_timeout=200`, vhost.url]);
    await vhost.publish('events', ['through']);
    assert.deepEqual(bodies(await worker.received(1)), ['through']);
    await until(() => hungUp);
  });

  test('when the node in use goes down, consuming and parking move along the URL list', async (t) => {
    const vhost = await vhostWithQueue(t);
    const [first, second] = [await proxied(t, vhost), await proxied(t, vhost)];
    const worker = consume(t, [first.url, second.url]);
    await worker.consuming();
    assert.deepEqual([first.proxy.connections, second.proxy.connections], [2, 0]);
    first.proxy.refuse();
    first.proxy.cut();
    await worker.logged(/Consuming events again/);
    await vhost.publish('events', ['through']);
    assert.equal(await (await worker.received(1))[0].park(PARKING), true);
    assert.equal(second.proxy.connections, 2);
  });

  test('pipelines on one broker share two named connections, with a heartbeat of 10 s', async (t) => {
    const vhost = await freshVhost(t);
    const worker = consume(t, vhost.url, { declare: true });
    const queues = worker.rabbit.queues(configFor(vhost.url, { queue: ['a', 'b'], declare: true }), recordedLog().log);
    const consumers = [worker.consumer, ...queues.map((queue) => queue.consume(handler(ack)))];
    await until(() => consumers.every((consumer) => !consumer.state().problem));
    const ours = await until(async () => {
      const all = await vhost.api('GET', `/vhosts/${vhost.name}/connections`);
      const named = all.filter((each) => each.client_properties?.connection_name);
      return named.length >= 2 && named;
    });
    assert.deepEqual(
      ours.map((each) => `${each.client_properties.connection_name.split(' (')[0]} ${each.timeout}`).sort(),
      ['millrace consuming 10', 'millrace publishing 10'],
    );
  });

  test('a password with any characters in it works', async (t) => {
    const vhost = await vhostWithQueue(t);
    const user = await userOf(t, vhost, {}, 'pä§§/wörd@100%🔑');
    await vhost.publish('events', ['through']);
    assert.deepEqual(bodies(await consume(t, user.url).received(1)), ['through']);
  });

  test('a failed connection names the host, the cause and the fix, and never the password', async (t) => {
    const vhost = await vhostWithQueue(t);
    const { url } = await userOf(t, vhost, {});
    const { proxy, url: silent } = await proxied(t, vhost, '?connection_timeout=100');
    proxy.silence();
    const cases = [
      [url.replace('secret-word', 'secret-typo'), /refuses the login. Check the user and password/],
      [`${url}-typo`, /refuses the virtual host "test-.*-typo". Check that it exists/],
      [url.replace(`:${vhost.port}/`, `:${await freePort()}/`), /ECONNREFUSED.*that the broker is running/],
      [`${url}?frameMax=4096`, /frameMax.*8192/],
      [silent, /no answer within 100 ms/],
    ];
    for (const [address, expected] of cases) {
      const worker = consume(t, address);
      assert.match(await worker.problem(expected), /^Cannot connect to RabbitMQ at 127.0.0.1:\d+: /);
      await worker.shutDown();
      assert.match(worker.entries[0].message, /^events: Cannot connect/);
      assert.doesNotMatch(JSON.stringify(worker.entries), /secret/);
    }
  });
});

test('LavinMQ is refused by name', async (t) => {
  const vhost = await vhostWithQueue(t);
  // The real broker, with the product that LavinMQ gives in connection.start. The key of the next field takes up the
  // byte that the shorter name leaves, so that no length before it changes.
  const rename = (bytes) =>
    Buffer.from(
      bytes
        .toString('latin1')
        .replace('productS\0\0\0\x08RabbitMQ\x07version', 'productS\0\0\0\x07LavinMQ\x08version_'),
      'latin1',
    );
  const server = createServer((client) => {
    const broker = connect(vhost.port, '127.0.0.1');
    client.on('error', () => {}).on('close', () => broker.destroy());
    client.pipe(broker).on('data', (bytes) => client.write(rename(bytes)));
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  t.after(() => server.close());
  const worker = consume(t, vhost.url.replace(`:${vhost.port}/`, `:${server.address().port}/`));
  await worker.problem(/it is LavinMQ, which Millrace does not support/);
  assert.deepEqual(await queueNames(vhost), ['events']);
});
