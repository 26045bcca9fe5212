import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { describe, test } from 'node:test';
import { takeMessages } from '../../../release/dump.ts';
import { until } from '../../../support/wait.ts';
import { ack, bodies, consume, depthAtRest, numbered, PARKING, userOf, vhostWithQueue } from './harness.ts';
import { field, publishRaw, text } from './raw-frames.ts';

const MIB = 1024 * 1024;
const comparable = ({ message }) => ({ ...message, body: undefined, deliveryId: '', receivedAt: 0 });

/** Parks the queue's one message, replays the copy, parks that, and replays it again. */
async function parkAndReplay(t, vhost, url = vhost.url) {
  const worker = consume(t, url);
  const copies = [];
  for (const round of [1, 2]) {
    assert.equal(await (await worker.received(round))[round - 1].park(PARKING), true);
    const [copy, ...more] = await vhost.drain('events.parked');
    assert.equal(more.length, 0);
    copies.push(copy);
    await vhost.publish('events.retry', [copy.content], copy.properties);
    const replayed = (await worker.received(round + 1))[round];
    assert.deepEqual(comparable(replayed), comparable(worker.got[0]));
    assert.ok(replayed.message.body.equals(worker.got[0].message.body));
    assert.deepEqual(replayed.replay.sinks, ['bigquery']);
  }
  assert.deepEqual(worker.entries, []);
  return { message: worker.got[0].message, copy: copies[0] };
}

describe('parking', { concurrency: 3 }, () => {
  test('a parked copy says why, keeps the rest, and neither expires nor is routed twice', async (t) => {
    const vhost = await vhostWithQueue(t);
    const body = Buffer.from([0, 255, 128, 10]);
    const kept = {
      messageId: 'id-1',
      correlationId: 'c',
      replyTo: 'r',
      type: 't',
      appId: 'a',
      priority: 2,
      timestamp: 5,
    };
    const dropped = { expiration: 600_000, userId: 'guest', CC: 'other', BCC: 'other', persistent: false };
    await vhost.publish('events', [body], { ...kept, ...dropped, headers: { tenant: 'a' } });
    await vhost.channel.assertQueue('other');
    const worker = consume(t, vhost.url);
    assert.equal(await (await worker.received(1))[0].park({ ...PARKING, detail: 'é'.repeat(100_000) }), true);
    await worker.shutDown();

    const [{ content, properties }] = await vhost.drain('events.parked');
    const { 'x-millrace-parked-at': parkedAt, 'x-delivery-count': _count, ...headers } = properties.headers;
    assert.deepEqual(content, body);
    assert.deepEqual(JSON.parse(JSON.stringify({ ...properties, headers: undefined })), { ...kept, deliveryMode: 2 });
    assert.ok(Math.abs(Date.parse(parkedAt) - Date.now()) < 60_000);
    assert.deepEqual(headers, {
      tenant: 'a',
      amqp_user_id: 'guest',
      'x-millrace-shadowed': { CC: ['other'] },
      'x-millrace-id': 'id-1',
      'x-millrace-delivery-id': worker.got[0].message.deliveryId,
      'x-millrace-exchange': '',
      'x-millrace-routing-key': 'events',
      'x-millrace-redelivered': false,
      'x-millrace-reason': 'too_large',
      'x-millrace-detail': 'é'.repeat(1000),
      'x-millrace-sinks': ['bigquery'],
    });
    assert.deepEqual([await depthAtRest(vhost), await vhost.ready('other')], [0, 0]);
  });

  test('a copy that expired from the parking queue is not delivered, and not acked until it is back', async (t) => {
    const vhost = await vhostWithQueue(t);
    const first = consume(t, vhost.url);
    await first.consuming();
    await first.shutDown();
    await vhost.publish('events.parked', ['expired'], { expiration: 1 });
    const refused = consume(t, (await userOf(t, vhost, { write: '' })).url);
    await refused.logged(/Holding messages that cannot be parked/);
    await refused.shutDown();
    assert.deepEqual([refused.got, await depthAtRest(vhost, 'events.retry')], [[], 1]);
  });

  test('more bad messages than the window holds, empty ones too, do not hold up a good one', async (t) => {
    const vhost = await vhostWithQueue(t);
    await vhost.publish('events', [...Array(50).fill(''), 'good']);
    const take = (delivery) => (delivery.message.body.length > 0 ? ack(delivery) : delivery.park(PARKING));
    const worker = consume(t, vhost.url, { prefetch: 5, take });
    await worker.received(51);
    await until(() => worker.consumer.state().held === 0);
    await worker.shutDown();
    assert.deepEqual([await depthAtRest(vhost), await vhost.ready('events.parked')], [0, 50]);
  });

  test('messages for a parking queue that has been deleted are not acked until it is back and has them', async (t) => {
    const vhost = await vhostWithQueue(t);
    await vhost.publish('events', numbered(6));
    const [first, ...rest] = await consume(t, vhost.url).received(6);
    await first.park(PARKING);
    await vhost.channel.deleteQueue('events.parked');
    assert.deepEqual(await Promise.all(rest.map((each) => each.park(PARKING))), Array(5).fill(true));
    assert.deepEqual(bodies(await vhost.drain('events.parked')).sort(), bodies(rest));
  });

  test('a message that a full parking queue refuses is held until there is room', async (t) => {
    const vhost = await vhostWithQueue(t);
    await vhost.channel.assertQueue('events.parked', { maxLength: 1, overflow: 'reject-publish' });
    await vhost.publish('events.parked', ['earlier']);
    await vhost.publish('events', ['later']);
    const worker = consume(t, vhost.url);
    const parked = (await worker.received(1))[0].park(PARKING);
    await worker.logged(/Holding messages .*nacked/);
    await vhost.channel.get('events.parked', { noAck: true });
    assert.equal(await parked, true);
    assert.deepEqual(bodies(await vhost.drain('events.parked')), ['later']);
  });

  test('headers of every type survive parking and replay', async (t) => {
    const vhost = await vhostWithQueue(t);
    const headers = {
      when: { '!': 'timestamp', value: 1_700_000_000 },
      price: { '!': 'decimal', value: { places: 2, digits: 1999 } },
      nested: { '!': 'table', value: { '!': 'decimal', list: [1, null, Buffer.from('x')] } },
      ['__proto__']: { big: { '!': 'long', value: 2n ** 60n } },
    };
    await vhost.publish('events', ['body'], { headers });
    const { message } = await parkAndReplay(t, vhost);
    assert.deepEqual(Object.keys(message.headers).sort(), Object.keys(headers).sort());
  });

  test('a body at the size limit parks byte for byte, even with headers that leave no room for more', async (t) => {
    const vhost = await vhostWithQueue(t);
    await vhost.channel.assertQueue('events.parked');
    await vhost.channel.assertQueue('events.retry');
    const body = randomBytes(16 * MIB);
    const headers = { trace: randomBytes(32_740).toString('hex') };
    await vhost.publish('events', [body], { headers, contentType: 'image/png', timestamp: 1_700_000_000 });
    const { message, copy } = await parkAndReplay(t, vhost);
    assert.ok(copy.content.equals(body));
    assert.deepEqual(message.headers, headers);
  });

  test('headers too large to publish in any form go before the body, and come back', async (t) => {
    const vhost = await vhostWithQueue(t);
    const noise = randomBytes(100_000);
    await publishRaw(vhost, 'body', field('noise', 'x', text(noise)));
    const { message, copy } = await parkAndReplay(t, vhost);
    assert.equal(message.headers.noise, noise.toString('base64'));
    assert.equal(String(copy.content.subarray(copy.properties.headers['x-millrace-metadata-bytes'])), 'body');
  });

  test('headers larger than the frame size in the URL do not cost the connection', async (t) => {
    const vhost = await vhostWithQueue(t);
    await vhost.publish('events', ['body'], { headers: { trace: 'x'.repeat(8050) } });
    const { message } = await parkAndReplay(t, vhost, `${vhost.url}?frameMax=8192`);
    assert.equal(message.headers.trace.length, 8050);
  });

  test('a long header name that is not UTF-8 parks as a header', async (t) => {
    const vhost = await vhostWithQueue(t);
    const long = field(Buffer.alloc(255, 0xff), 't', Buffer.of(1));
    await publishRaw(vhost, 'body', long);
    const [delivery] = await consume(t, vhost.url).received(1);
    assert.equal(await delivery.park(PARKING), true);
    const [{ properties }] = await takeMessages(vhost, 'events.parked');
    assert.ok(Buffer.from(properties, 'base64').includes(long));
  });

  test('a damaged copy in the retry queue goes whole to every sink', async (t) => {
    const vhost = await vhostWithQueue(t);
    await vhost.channel.assertQueue('events.retry');
    const headers = { 'x-millrace-metadata-bytes': 3, 'x-millrace-sinks': [] };
    await vhost.publish('events.retry', ['not JSON'], { headers });
    const [{ message, replay }] = await consume(t, vhost.url).received(1);
    assert.deepEqual([String(message.body), message.headers, replay], ['not JSON', headers, undefined]);
  });
});
