// How much a consumer holds, and what many queues cost the server.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { MESSAGE_BYTES } from '../../../../lib/pipeline/budget.ts';
import { Semaphore } from '../../../../lib/pipeline/semaphore.ts';
import { FastClock } from '../../../support/clock.ts';
import { freshDatabase } from '../../../support/mongodb.ts';
import { until } from '../../../support/wait.ts';
import { numbered } from '../../../support/worker.ts';
import { ack, consume, PARKING } from '../harness.ts';

const names = (count) => Array.from({ length: count }, (_, index) => `queue-${index}`);
const LARGE = 'x'.repeat(100_000);

describe('memory', { concurrency: 3 }, () => {
  test('documents larger than a share are claimed only as the pool has room, and all arrive', async (t) => {
    const { messages, publish, config } = await freshDatabase(t);
    const queue = names(6);
    for (const name of queue) await publish(name, [LARGE, LARGE]);
    const pool = new Semaphore(250_000);
    const worker = consume(t, { mongodb: config({ queue }) }, { bytes: 10_000, pool });
    await worker.consuming();
    for (let settled = 0; settled < 12; settled++) {
      const held = Math.min(2, 12 - settled);
      const got = await worker.received(settled + 1);
      assert.ok(got.length <= settled + held && (await messages.countDocuments({ lease: { $ne: null } })) <= held + 1);
      if (settled % 2) got[settled].ack();
      else assert.equal(await got[settled].park(PARKING), true);
    }
    await until(async () => (await messages.countDocuments()) === 0 && pool.free === pool.size);
  });

  test('documents that wait for a loan do not keep out the small ones behind them', async (t) => {
    const { publish, config } = await freshDatabase(t);
    await publish('events', [LARGE, LARGE, ...numbered(100)]);
    const pool = new Semaphore(150_000);
    const release = pool.tryTake(pool.size);
    const worker = consume(t, { mongodb: config() }, { bytes: 50_000, pool, take: ack });
    await worker.received(100);
    release();
    await worker.received(102);
    await until(() => pool.free === pool.size);
  });

  test('closing returns what is borrowed, and a loan that comes too late', async (t) => {
    const { publish, config } = await freshDatabase(t);
    const queue = names(3);
    for (const name of queue) await publish(name, [LARGE]);
    const pool = new Semaphore(150_000);
    const worker = consume(t, { mongodb: config({ queue }) }, { bytes: 10_000, pool });
    await Promise.all([worker.received(1), worker.consuming()]);
    await worker.shutDown();
    await until(() => pool.free === pool.size);
    assert.equal(worker.got.length, 1);
  });

  test('a loan for a document that another worker took meanwhile is returned', async (t) => {
    const { messages, publish, config } = await freshDatabase(t);
    await publish('events', [LARGE]);
    const pool = new Semaphore(150_000);
    const release = pool.tryTake(150_000);
    const worker = consume(t, { mongodb: config() }, { bytes: 10_000, pool, take: ack });
    await worker.consuming();
    await messages.deleteMany();
    release();
    await publish('events', ['next']);
    await worker.received(1);
    await until(() => pool.free === pool.size);
  });

  const headers = { readings: Array(1000).fill({}) };
  const kombu = { body: '', headers, 'content-type': 'text/plain', 'content-encoding': 'utf-8' };
  // Each is about 10 KB or less as BSON, and 60 KB in memory.
  for (const [what, fields] of Object.entries({
    'its JSON': { payload: ['\x01'.repeat(10_000)] },
    'its headers': { payload: '', headers },
    "kombu's headers": { payload: JSON.stringify({ ...kombu, properties: { delivery_info: {}, delivery_tag: 'a' } }) },
  })) {
    test(`a message that is larger than its document, by ${what}, counts at its real size`, async (t) => {
      const { db, config } = await freshDatabase(t);
      await db.collection('messages').insertMany(Array.from({ length: 20 }, () => ({ queue: 'events', ...fields })));
      let [held, most] = [0, 0];
      const take = (delivery) => {
        most = Math.max(most, ++held);
        setTimeout(() => held-- && delivery.ack(), 20);
      };
      await consume(t, { mongodb: config() }, { take, bytes: 250_000 }).received(20);
      assert.ok(most <= 5, `held ${most}`);
    });
  }

  test('messages that outgrow a share take turns in the pool, and a stop ends the wait', async (t) => {
    const { messages, config } = await freshDatabase(t);
    const queue = names(3);
    await messages.insertMany(queue.map((name) => ({ queue: name, payload: '', headers })));
    const pool = new Semaphore(70_000);
    const take = t.mock.method(pool, 'take');
    const workers = queue.map((name) => consume(t, { mongodb: config({ queue: name }) }, { bytes: 20_000, pool }));
    const got = () => workers.flatMap((worker) => worker.got);
    await until(() => take.mock.callCount() === 3 && got().length > 0, 'each to ask for a loan');
    assert.deepEqual(
      got().map(({ isBorrowed }) => isBorrowed),
      [true],
    );
    got()[0].ack();
    await until(() => got().length === 2);
    const stopped = workers.find((worker) => worker.got.length === 0);
    await stopped.consumer.close();
    for (const delivery of got()) delivery.ack();
    await until(() => pool.free === pool.size, 'every loan to be released');
    assert.equal(stopped.got.length, 0);
  });

  test('a message that outgrows a share waits for its loan without keeping out the small ones', async (t) => {
    const { messages, publish, config } = await freshDatabase(t);
    await messages.insertOne({ queue: 'events', payload: 'many', headers });
    await publish('events', numbered(100));
    const pool = new Semaphore(150_000);
    const free = pool.tryTake(pool.size);
    const worker = consume(t, { mongodb: config() }, { bytes: 40_000, pool, take: ack });
    await worker.received(100);
    free();
    assert.deepEqual((await worker.received(101)).at(-1).message.headers, headers);
    await until(async () => (await messages.countDocuments()) === 0 && pool.free === pool.size);
  });

  test('a document that outgrows its loan is delivered with a larger one', async (t) => {
    const { db, config } = await freshDatabase(t);
    await db.collection('messages').insertOne({ queue: 'events', payload: '', headers });
    const [{ message }] = await consume(t, { mongodb: config() }, { bytes: 5000 }).received(1);
    assert.deepEqual(message.headers, headers);
  });

  test('other work runs between large documents', async (t) => {
    const { publish, config } = await freshDatabase(t);
    await publish('events', Array(4).fill(LARGE.repeat(3)));
    const events = [];
    const take = () => events.push('document') && setImmediate(() => events.push('other'));
    await consume(t, { mongodb: config() }, { take }).received(4);
    assert.doesNotMatch(String(events), /document,document/);
  });
});

describe('widen', { concurrency: true }, () => {
  test('takes more beside messages that never settle, up to the prefetch', async (t) => {
    const { messages, publish, config } = await freshDatabase(t);
    await publish('events', numbered(900));
    const worker = consume(t, { mongodb: config({ prefetch: 700 }) });
    assert.equal((await worker.received(64)).length, 64);
    await until(() => worker.consumer.widen() ?? worker.got.length >= 700);
    worker.consumer.widen();
    worker.got[0].ack();
    await worker.received(701);
    assert.equal(await messages.countDocuments({ lease: { $ne: null } }), 700);
  });

  test('stays within memory', async (t) => {
    const { messages, publish, config } = await freshDatabase(t);
    await publish('events', Array(300).fill('x'.repeat(1000)));
    const worker = consume(t, { mongodb: config() }, { bytes: 105_500 + 100 * MESSAGE_BYTES });
    await until(() => worker.consumer.widen() ?? worker.got.length >= 100);
    worker.consumer.widen();
    worker.got[0].ack();
    await worker.received(101);
    assert.equal(await messages.countDocuments({ lease: { $ne: null } }), 100);
  });

  test('delivers the rest of a claim behind a stuck message that outgrew its memory', async (t) => {
    const { publish, config } = await freshDatabase(t);
    await publish('events', [['\x01'.repeat(10_000)], 'next']);
    const worker = consume(t, { mongodb: config() }, { bytes: 55_000 });
    assert.equal((await worker.received(1)).length, 1);
    worker.consumer.widen();
    await worker.received(2);
  });
});

test('150 idle queues share one change stream and one poll, which finds a delay that ends', async (t) => {
  const { client, db, messages, publish, config } = await freshDatabase(t);
  const queue = names(150);
  const worker = consume(t, { mongodb: config({ queue }) }, { take: ack, clock: new FastClock(5) });
  await worker.consuming();
  const watching = { ns: messages.namespace, 'cursor.originatingCommand.pipeline.0.$changeStream': { $exists: true } };
  const stages = [{ $currentOp: { idleCursors: true } }, { $match: watching }, { $group: { _id: '$cursor.cursorId' } }];
  await until(async () => (await client.db('admin').aggregate(stages).toArray()).length === 1);
  await publish('queue-3', ['first']);
  await worker.received(1);

  await db.command({ profile: 2 });
  await publish('queue-7', ['delayed'], { visibleAt: new Date(Date.now() + 700) });
  await worker.received(2);
  const asked = await db.collection('system.profile').distinct('command.filter.$and.queue.$in');
  assert.deepEqual(
    asked.filter((name) => name !== 'queue-3'),
    ['queue-7'],
  );
});

test('change streams leave half of the connections for claims', async (t) => {
  const { url, publish, config } = await freshDatabase(t);
  const worker = consume(t, { mongodb: config({ url: `${url}&maxPoolSize=1&appName=one-connection` }) }, { take: ack });
  await worker.consuming();
  await publish('events', ['a']);
  await worker.received(1);
  const { client } = await freshDatabase(t);
  const stages = [{ $currentOp: { idleCursors: true } }, { $match: { appName: 'one-connection', op: 'getmore' } }];
  assert.deepEqual(await client.db('admin').aggregate(stages).toArray(), []);
});
