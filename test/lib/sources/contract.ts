// What lib/sources/source.ts promises, through that interface alone, for every kind of queue.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { describe, test } from 'node:test';
import { configSchema } from '../../../lib/config/schema.ts';
import { startProxy } from '../../../local/proxy.ts';
import { freshVhost } from '../../support/broker.ts';
import { freshDatabase } from '../../support/mongodb.ts';
import { until } from '../../support/wait.ts';
import { numbered } from '../../support/worker.ts';
import { ack, bodies, consume, open, PARKING, scan } from './harness.ts';

export async function mongodb(t, serverUrl) {
  const { url, database } = await freshDatabase(t, serverUrl);
  const direct = `${url.split('?')[0]}?directConnection=true`;
  return { mongodb: { url: direct, database, queue: 'events' } };
}

export async function rabbitmq(t, broker) {
  const { url, managementUrl, channel } = await freshVhost(t, broker);
  await channel.assertQueue('events', { arguments: { 'x-queue-type': 'quorum' } });
  return { rabbitmq: { url, management_url: managementUrl, queue: 'events' } };
}

async function setUp(t, kind) {
  const [[key, section]] = Object.entries(await kind(t));
  const pipeline = (settings = {}) =>
    configSchema.parse({ project: 'p', pipelines: { p: { [key]: { ...section, ...settings } } } }).pipelines.p;
  const { source } = open(t, pipeline());
  async function send(all, envelope = {}) {
    const sender = await source.sender({ queue: 'events', headers: {}, ...envelope });
    const sent = all.map((body, index) =>
      sender.send({ body: Buffer.from(body), id: `id-${index}`, contentType: 'a/b' }),
    );
    assert.deepEqual(new Set((await Promise.all(sent)).map(({ outcome }) => outcome)), new Set(['confirmed']));
  }
  const depth = (wanted) =>
    until(
      async () => {
        const found = await source.measure();
        assert.partialDeepStrictEqual(found, wanted);
        return found;
      },
      `a depth like ${JSON.stringify(wanted)}`,
    );
  const shortLease = key === 'mongodb' ? { lease_seconds: 3 } : {};
  return { url: section.url, shortLease, pipeline, source, send, depth };
}

/** `kind` sets up a queue for one test, and returns the source's section of a pipeline. */
export function describeContract(title, kind) {
  describe(title, { concurrency: 3 }, () => {
    test('delivers bodies byte for byte with what the producer said, and forgets what is acked', async (t) => {
      const { pipeline, send, depth, source } = await setUp(t, kind);
      const sent = [Buffer.from([0xff, 0, 0xfe]), Buffer.from('\ufeff$payload é\0'), Buffer.alloc(0)];
      await send(sent, { routingKey: 'order.new', headers: { 'a.b': '$c' } });
      const got = await consume(t, pipeline(), { take: ack }).received(3);
      for (const [index, body] of sent.entries()) {
        const { message } = got.find(({ message }) => message.id === `id-${index}`);
        assert.deepEqual(message.body, body);
        const expected = { queue: 'events', routingKey: 'order.new', contentType: 'a/b', redelivered: false };
        assert.partialDeepStrictEqual(message, { ...expected, headers: { 'a.b': '$c' } });
      }
      await depth({ ready: 0, unacknowledged: 0, consumers: 1 });
      assert.deepEqual(
        (await source.check()).filter(({ level }) => level === 'error'),
        [],
      );
    });

    test('holds no more than the prefetch, counts it as depth, and hands it back on closing', async (t) => {
      const { pipeline, send, depth } = await setUp(t, kind);
      await send(numbered(30));
      const first = consume(t, pipeline({ prefetch: 10 }));
      await depth({ ready: 20, unacknowledged: 10, consumers: 1 });
      assert.equal((await first.received(10)).length, 10);
      first.got[0].ack();
      await first.received(11);
      await first.shutDown();
      await depth({ ready: 29, unacknowledged: 0, consumers: 0 });
      const got = await consume(t, pipeline(), { take: ack }).received(29);
      assert.deepEqual([...bodies(got), ...bodies([first.got[0]])].sort(), numbered(30).sort());
      assert.deepEqual(
        bodies(got.filter(({ message }) => message.redelivered)).sort(),
        bodies(first.got.slice(1)).sort(),
      );
    });

    test('holds no more than its bytes, but takes a message that is larger than they are', async (t) => {
      const { pipeline, send } = await setUp(t, kind);
      await send([...Array.from({ length: 12 }, () => randomBytes(100_000)), randomBytes(900_000)]);
      let [held, most] = [0, 0];
      const take = async (delivery) => {
        // The large one is held on a loan, beside the share.
        const length = delivery.message.body.length > 450_000 ? 0 : delivery.message.body.length;
        held += length;
        most = Math.max(most, held);
        await new Promise(setImmediate);
        held -= length;
        delivery.ack();
      };
      await consume(t, pipeline(), { take, bytes: 450_000 }).received(13);
      assert.ok(most <= 450_000, `held ${most} bytes`);
    });

    test('gives each message to one of several consumers', async (t) => {
      const { pipeline, send, depth } = await setUp(t, kind);
      const all = [1, 2, 3].map(() => consume(t, pipeline({ prefetch: 50 }), { take: ack }));
      await Promise.all(all.map((each) => each.consuming()));
      await send(numbered(1500));
      await until(() => all.flatMap(({ got }) => got).length >= 1500);
      await depth({ ready: 0, unacknowledged: 0 });
      assert.deepEqual(bodies(all.flatMap(({ got }) => got)).sort(), numbered(1500).sort());
    });

    test("another consumer gets what a lost one held, and the lost one's late ack and parking do no harm", async (t) => {
      const { url, shortLease, pipeline, send, depth, source } = await setUp(t, kind);
      const port = Number(new URL(url).port);
      const proxy = await startProxy(port);
      t.after(() => proxy.close());
      await send(numbered(2));
      const lost = consume(t, pipeline({ ...shortLease, url: url.replace(`:${port}`, `:${proxy.port}`) }));
      const [one, two] = await lost.received(2);
      proxy.refuse();
      proxy.cut();
      const other = consume(t, pipeline());
      assert.ok((await other.received(2)).every(({ message }) => message.redelivered));
      await until(() => lost.consumer.state().problem);
      proxy.restore();
      one.ack();
      assert.equal(await two.park(PARKING), false);
      await lost.consuming();
      await lost.shutDown();
      await other.shutDown();
      await depth({ ready: 2, unacknowledged: 0 });
      assert.deepEqual(await scan(source), []);
    });

    test('parks a message with its reason, replays it for the sinks that lack it, and deletes it', async (t) => {
      const { pipeline, send, depth, source } = await setUp(t, kind);
      await send(numbered(3), { routingKey: 'k' });
      const worker = consume(t, pipeline());
      const got = await worker.received(3);
      assert.deepEqual(await Promise.all(got.map((each) => each.park(PARKING))), [true, true, true]);
      await depth({ ready: 0, unacknowledged: 0, parked: 3 });
      const parked = await scan(source);
      assert.deepEqual(bodies(parked).sort(), numbered(3));
      assert.partialDeepStrictEqual(parked[0], PARKING);
      assert.match(parked[0].parkedAt, /^20\d\d-.*Z$/);

      await scan(source, 'replay', ({ message }) => message.id === 'id-1');
      const replayed = (await worker.received(4))[3];
      assert.deepEqual(replayed.replay.sinks, ['bigquery']);
      assert.partialDeepStrictEqual(replayed.message, { id: 'id-1', routingKey: 'k', body: Buffer.from('message 1') });
      await scan(source, 'delete', ({ message }) => message.id === 'id-0');
      assert.deepEqual(bodies(await scan(source)), ['message 2']);
    });
  });
}
