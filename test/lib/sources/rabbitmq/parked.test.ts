import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { Reader } from '../../../../lib/amqp/parked/reader.ts';
import { NO_LIMIT, PARKED, parkingLot, QUORUM, RETRY, stamp, texts } from '../../../cli/parked-support.ts';
import { until } from '../../../support/wait.ts';
import { numbered } from '../../../support/worker.ts';
import { limitShown, scanner } from './scanner.ts';

describe('a parking queue', { concurrency: 3 }, () => {
  const queues = {
    'our own queue, known to have no limit': { args: NO_LIMIT, shown: 'unlimited' },
    'a classic queue': { args: {} },
    'a default quorum queue': { args: QUORUM },
    'a policy with a limit of 2 that it cannot see': { args: NO_LIMIT, policy: 2 },
    'a policy with a limit of 1 that it can see': { args: NO_LIMIT, policy: 1, shown: 1 },
  };
  for (const [kind, { args, policy, shown }] of Object.entries(queues)) {
    test(`30 looks find the same messages in the same order, with ${kind}`, async (t) => {
      const { vhost, park } = await parkingLot(t, args);
      if (policy) {
        const definition = { 'delivery-limit': policy };
        await vhost.api('PUT', `/policies/${vhost.name}/limit`, { pattern: '.*', definition, 'apply-to': 'queues' });
      }
      const ids = numbered(50);
      await park(ids);
      if (policy || shown) await limitShown(vhost, policy ?? shown);
      const look = scanner(t, { url: vhost.url, management_url: shown && vhost.managementUrl });
      for (let round = 0; round < 30; round++) assert.deepEqual(await look(), ids);
      await until(async () => (await vhost.ready(PARKED)) === ids.length);
      const left = await vhost.drain(PARKED);
      assert.deepEqual(texts(left), ids);
      if (shown === 'unlimited') assert.equal(left[0].properties.headers['x-delivery-count'], 30);
    });
  }

  test('a second reader is told so, and the first one counts right', async (t) => {
    for (const args of [NO_LIMIT, {}]) {
      const { vhost, park } = await parkingLot(t, args);
      await park(numbered(30));
      const [first, second] = [scanner(t, { url: vhost.url }), scanner(t, { url: vhost.url })];
      const progress = ({ read }) => read === 20 && assert.rejects(second(), /Someone else is reading events.parked/);
      assert.deepEqual(await first({ progress }), numbered(30));
    }
  });

  test('a message with a priority that is parked again does not take the place of another', async (t) => {
    const { vhost, park } = await parkingLot(t);
    await park(['urgent'], { priority: 9 });
    await park(numbered(30));
    const progress = ({ read }) => read === 4 && park(['urgent'], { priority: 9, at: new Date().toISOString() });
    await scanner(t, { url: vhost.url })({ action: 'replay', progress });
    assert.deepEqual(texts(await vhost.drain(RETRY)), ['urgent', ...numbered(30)]);
  });

  test('large messages come a few at a time', async (t) => {
    const { vhost } = await parkingLot(t, {});
    await vhost.publish(PARKED, Array(10).fill(Buffer.alloc(11 * 2 ** 20)));
    const reads = [];
    await scanner(t, { url: vhost.url })({ progress: ({ read }) => reads.push(read) });
    assert.deepEqual(reads, [4, 6, 8, 10]);
  });

  test('a foreign message is replayed once, whatever its headers ask of the broker', async (t) => {
    const { vhost } = await parkingLot(t);
    await vhost.channel.assertExchange('dead', 'fanout');
    await vhost.channel.bindQueue(PARKED, 'dead', '');
    await vhost.channel.assertQueue('bystander');
    vhost.channel.publish('dead', 'order.new', Buffer.from('routed'), { expiration: 600_000, userId: 'guest' });
    vhost.channel.publish('dead', 'order.new', Buffer.from('copied'), { CC: 'bystander' });
    await vhost.channel.waitForConfirms();
    await scanner(t, { url: vhost.url })({ action: 'replay' });
    const copies = await vhost.drain(RETRY);
    assert.deepEqual(
      copies.map(({ properties }) => [properties.headers['x-millrace-routing-key'], properties.expiration]),
      Array(2).fill(['order.new', undefined]),
    );
    assert.equal(await vhost.ready('bystander'), 0);
  });
});

/** Parks copies of the messages at these offsets of a stream. */
async function parkOffsets(vhost, offsets, at) {
  for (const offset of offsets) {
    const headers = {
      ...stamp(`${offset}`, undefined, undefined, at),
      'x-millrace-stream': 's',
      'x-millrace-offset': offset,
    };
    vhost.channel.sendToQueue(PARKED, Buffer.from(`${offset}`), { headers });
  }
  await vhost.channel.waitForConfirms();
}

test('a replay that another got ahead of does not delete what it replayed and a worker parked again', async (t) => {
  const { vhost } = await parkingLot(t, {});
  await parkOffsets(vhost, [0, 1, 2, 3, 4, 5, 6, 7]);
  const { read } = Reader.prototype;
  t.mock.method(Reader.prototype, 'read').mock.mockImplementationOnce(async function (...args) {
    for (const _ of [0, 1]) await vhost.channel.get(PARKED, { noAck: true });
    return read.apply(this, args);
  });
  const progress = ({ read }) => read === 4 && parkOffsets(vhost, [2, 3]);
  await scanner(t, { url: vhost.url })({ action: 'replay', progress });
  assert.deepEqual(texts(await vhost.drain(PARKED)), ['2', '3']);
});

test("a stream's second copy is dropped by a replay only if it was parked before that began", async (t) => {
  const { vhost } = await parkingLot(t, {});
  await parkOffsets(vhost, [0, 0, 1]);
  await parkOffsets(vhost, [1], new Date(Date.now() + 60_000).toISOString());
  await scanner(t, { url: vhost.url })({ action: 'replay' });
  assert.deepEqual(texts(await vhost.drain(RETRY)), ['0', '1', '1']);
});
