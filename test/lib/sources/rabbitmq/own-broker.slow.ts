// Faults that would disturb every other user of a broker.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { makeCertificates } from '../../../../dev/certificates.ts';
import { startBroker } from '../../../../local/rabbitmq/broker.ts';
import { until } from '../../../support/wait.ts';
import { ack, bodies, consume, depthAtRest, numbered, PARKING, QUORUM, requeueAll, vhostWithQueue } from './harness.ts';

test('with a broker of its own', async (t) => {
  const certificates = await makeCertificates(t, 'guest');
  const broker = await startBroker({
    tls: certificates.server,
    plugins: ['rabbitmq_auth_mechanism_ssl'],
    config: ['auth_mechanisms.1 = PLAIN', 'auth_mechanisms.2 = EXTERNAL', 'ssl_cert_login_from = common_name'],
  });
  t.after(() => broker.close());
  const [ca, cert, key] = [certificates.caFile, certificates.client.certFile, certificates.client.keyFile].map((file) =>
    readFileSync(file, 'utf8'),
  );
  const tlsUrl = (vhost, login = '') => `amqps://${login}127.0.0.1:${broker.tlsPort}/${vhost.name}`;

  await t.test('a private CA and a client certificate connect, with a password or without', async (t) => {
    const vhost = await vhostWithQueue(t, {}, broker);
    for (const login of ['', 'guest:guest@']) {
      await vhost.publish('events', ['through']);
      const worker = consume(t, tlsUrl(vhost, login), { tls: { ca, cert, key, servername: 'localhost' } });
      assert.equal(await (await worker.received(1))[0].park(PARKING), true);
      await worker.shutDown();
    }
  });

  await t.test('each TLS mistake is named with its fix', async (t) => {
    const vhost = await vhostWithQueue(t, {}, broker);
    const cases = [
      [{ cert, key }, /not trusted.*Set tls.ca/],
      [{ ca }, /client certificate/],
      [{ ca, cert, key, servername: 'other.invalid' }, /another name.*Set tls.servername/],
      [{ ca, cert, key: 'not a key' }, /Check tls.cert, tls.key/],
    ];
    for (const [tls, expected] of cases) {
      const worker = consume(t, tlsUrl(vhost), { tls });
      assert.match(await worker.problem(/^Cannot connect/), expected);
      await worker.shutDown();
    }
  });

  await t.test('under a memory alarm acks flow, worn messages are delivered, and parking waits', async (t) => {
    const vhost = await vhostWithQueue(t, QUORUM, broker);
    await vhost.publish('events', ['worn']);
    await requeueAll(vhost, 1, 5);
    await vhost.publish('events', ['bad', 'also bad', ...numbered(50)]);
    const clearAlarm = () => broker.ctl('set_vm_memory_high_watermark', '0.6');
    t.after(() => t.passed || clearAlarm());
    await broker.ctl('set_vm_memory_high_watermark', '0');

    const parks = [];
    const take = (delivery) => (/bad/.test(delivery.message.body) ? parks.push(delivery.park(PARKING)) : ack(delivery));
    const worker = consume(t, vhost.url, { prefetch: 5, take });
    assert.ok(bodies(await worker.received(53)).includes('worn'));
    assert.deepEqual(worker.consumer.state(), { problem: undefined, blocked: true, held: 2 });
    await worker.logged(/^events: Holding messages .* blocks publishers \(low on memory\)/);

    await clearAlarm();
    assert.deepEqual(await Promise.all(parks), [true, true]);
    await until(() => !worker.consumer.state().blocked);
    await worker.shutDown();
    assert.deepEqual(bodies(await vhost.drain('events.parked')).sort(), ['also bad', 'bad']);
    assert.equal(await depthAtRest(vhost), 0);
  });

  await t.test('after a broker restart every message comes, within the same window', async (t) => {
    const vhost = await vhostWithQueue(t, QUORUM, broker);
    await vhost.publish('events', numbered(30));
    const worker = consume(t, vhost.url);
    await worker.received(10);
    // Not a kill: RabbitMQ can bring a quorum queue back with no leader if it dies just after declaring it.
    await broker.stop();
    worker.got.forEach(ack);
    await worker.problem(/Cannot connect/);
    await broker.start();
    await worker.received(20);
    assert.equal(await vhost.ready('events'), 20);
    assert.equal(await worker.got[10].park(PARKING), true);
    await until(() => {
      worker.got.forEach(ack);
      return new Set(bodies(worker.got)).size === 30;
    });
  });
});
