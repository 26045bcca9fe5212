import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { systemClock } from '../../../../lib/clock.ts';
import { Claimer } from '../../../../lib/sources/mongodb/claimer.ts';
import { LeaseSet } from '../../../../lib/sources/mongodb/lease-set.ts';
import { measure } from '../../../../lib/sources/mongodb/measure.ts';
import { Store } from '../../../../lib/sources/mongodb/store.ts';
import { freshDatabase } from '../../../support/mongodb.ts';
import { until } from '../../../support/wait.ts';
import { numbered } from '../../../support/worker.ts';
import { ack, bodies, consume, open } from '../harness.ts';

const ROOM = { memory: { tryTake: () => () => {} }, skipped: { count: 0, has: () => false }, knownSizes: new Map() };
const choose = async (claimer, count) => (await claimer.choose({ count, ...ROOM })).chosen;
const inAnHour = () => new Date(Date.now() + 3_600_000);

describe('leases', { concurrency: 3 }, () => {
  test('serves expired leases, then by priority, then in order, and leaves what is delayed or leased', async (t) => {
    const { messages, publish, config } = await freshDatabase(t);
    await publish('events', numbered(3));
    await publish('events', ['delayed'], { visibleAt: inAnHour(), priority: 0 });
    await publish('events', ['leased'], { visibleAt: inAnHour(), lease: 'theirs' });
    await publish('other', ['not ours']);
    await publish('events', ['high'], { priority: 5 });
    await publish('events', ['highest'], { priority: 0 });
    await publish('events', ['expired'], { visibleAt: new Date(1), lease: 'theirs', tries: 1 });
    const got = await consume(t, { mongodb: config({ prefetch: 1 }) }, { take: ack }).received(6);
    assert.deepEqual(bodies(got), ['expired', 'highest', 'high', ...numbered(3)]);
    await until(async () => String(await messages.distinct('payload')) === 'delayed,leased,not ours');
  });

  test('delivers one batch in the order of priority', async (t) => {
    const { publish, config } = await freshDatabase(t);
    await publish('events', ['ordinary']);
    await publish('events', ['urgent'], { priority: 0 });
    assert.deepEqual(bodies(await consume(t, { mongodb: config() }).received(2)), ['urgent', 'ordinary']);
  });

  test('under a backlog, workers that choose at the same moment choose different messages, from the head', async (t) => {
    const { client, publish, config } = await freshDatabase(t);
    await publish('events', numbered(30), { visibleAt: new Date(1) });
    await publish('events', numbered(30), { priority: 3 });
    const { insertedIds } = await publish('events', numbered(100));
    const claimers = [1, 2, 3, 4].map(() => new Claimer(new Store(client, config(), systemClock), 'events'));
    const look = () => Promise.all(claimers.map((claimer) => choose(claimer, 20)));
    // A worker takes the lock once it has seen a backlog, and goes without one that is slow in coming.
    await until(async () => {
      const chosen = new Set((await look()).flat().map(({ _id }) => String(_id)));
      assert.deepEqual(
        [chosen.size, chosen.has(`${insertedIds[19]}`), chosen.has(`${insertedIds[20]}`)],
        [80, true, false],
      );
      return chosen;
    });
  });

  test('of workers that go for the same messages, one wins each', async (t) => {
    const { client, publish, config } = await freshDatabase(t);
    await publish('events', numbered(500));
    const claimer = new Claimer(new Store(client, config(), systemClock), 'events');
    const candidates = await choose(claimer, 500);
    const claims = await Promise.all(['a', 'b', 'c', 'd'].map((lease) => claimer.claim(candidates, lease)));
    const payloads = claims.flatMap(({ won }) => [...won.values()].map((each) => each.get('payload')));
    assert.deepEqual(payloads.sort(), numbered(500).sort());
  });

  test('extends a lease for as long as the message is held, and deletes it only on the ack', async (t) => {
    const { messages, publish, config } = await freshDatabase(t);
    await publish('events', ['slow']);
    const mongodb = config({ lease_seconds: 3 });
    const [delivery] = await consume(t, { mongodb }).received(1);
    const rival = consume(t, { mongodb });
    const { visibleAt } = await messages.findOne();
    const { tries } = await until(() => messages.findOne({ visibleAt: { $gt: new Date(+visibleAt + 4000) } }));
    assert.deepEqual([tries, rival.got], [1, []]);
    delivery.ack();
    await until(async () => (await messages.countDocuments()) === 0);
  });

  test('releases that keep failing do not pile up', async (t) => {
    const sizes = [];
    const update = (messages) => Promise.reject(new Error(`refusal ${sizes.push(messages.length)}`));
    const failed = () => setImmediate(() => leases.release([{ _id: 1, queue: 'events', lease: 'a', memory: [] }]));
    const leases = new LeaseSet({ update, clock: systemClock }, { failed });
    t.after(() => leases.close());
    failed();
    await until(() => sizes.length >= 3);
    assert.deepEqual(sizes.slice(0, 3), [1, 1, 1]);
  });

  test('takes lists and patterns, with queues that appear later and more of them than one query merges', async (t) => {
    const { messages, publish, config } = await freshDatabase(t);
    const worker = consume(t, { mongodb: config({ queue: ['audit', 'order.*'] }) }, { take: ack });
    await worker.consuming();
    const names = ['audit', ...Array.from({ length: 120 }, (_, index) => `order.${index}`)];
    await publish('order.a.b', ['not ours']);
    await messages.insertMany(names.map((queue) => ({ queue, payload: '' })));
    assert.deepEqual((await worker.received(121)).map(({ message }) => message.queue).sort(), names.sort());
    await until(async () => String(await messages.distinct('queue')) === 'order.a.b');
  });

  test('an idle worker watches for inserts, and creates its index again if the collection is replaced', async (t) => {
    const { client, database, messages, publish, config } = await freshDatabase(t);
    const worker = consume(t, { mongodb: config() }, { take: ack });
    const watching = {
      ns: `${database}.messages`,
      'cursor.originatingCommand.pipeline.0.$changeStream': { $exists: true },
    };
    await until(() =>
      client
        .db('admin')
        .aggregate([{ $currentOp: { idleCursors: true } }, { $match: watching }])
        .next(),
    );
    await messages.drop();
    await publish('events', ['again']);
    await worker.received(1);
    assert.ok(await messages.indexExists('millrace_claims'));
  });

  test('a claim reads about as many keys as it takes, whatever waits, is delayed, or is for others', async (t) => {
    const { db, messages, publish, config } = await freshDatabase(t);
    await messages.createIndex({ queue: 1, priority: 1, _id: 1 });
    await publish('events', numbered(2000), { visibleAt: inAnHour() });
    await Promise.all(['events', 'other'].map((queue) => publish(queue, numbered(2000))));
    await db.command({ profile: 2 });
    await consume(t, { mongodb: config({ prefetch: 10 }) }).received(10);
    const claims = await db
      .collection('system.profile')
      .find({ ns: messages.namespace, keysExamined: { $gt: 0 } })
      .toArray();
    assert.ok(claims.length >= 3);
    for (const { keysExamined, docsExamined } of claims)
      assert.ok(keysExamined <= 25 && docsExamined <= 25, `${keysExamined}`);
  });
});

describe('depth', { concurrency: true }, () => {
  test('is what is due and what is leased, and not what is delayed or for others', async (t) => {
    const { db, publish, config } = await freshDatabase(t);
    const { source } = open(t, { mongodb: config({ queue: ['events', '#.events'] }) });
    assert.partialDeepStrictEqual(await source.measure(), { ready: 0, unacknowledged: 0, consumers: 0, throughput: 0 });
    assert.deepEqual(await db.collections(), []);
    await publish('events', numbered(1));
    await publish('more.events', numbered(2), { visibleAt: new Date(1), lease: 'expired' });
    await publish('events', numbered(4), { visibleAt: inAnHour(), lease: 'held' });
    await publish('events', numbered(8), { visibleAt: inAnHour() });
    await publish('other', numbered(16));
    assert.partialDeepStrictEqual(await source.measure(), { ready: 3, unacknowledged: 4, parked: 0 });
  });

  test("above the cap, is the collection's size less the rest", async (t) => {
    const { client, publish, config } = await freshDatabase(t);
    await publish('events', numbered(2001));
    await publish('events', numbered(70), { visibleAt: inAnHour() });
    await publish('other', numbered(80));
    assert.equal((await measure(new Store(client, config(), systemClock), 100)).ready, 2001);
  });

  test('is estimated if the rest is above the cap too', async (t) => {
    const { client, publish, config } = await freshDatabase(t);
    await Promise.all(['events', 'other'].map((queue) => publish(queue, numbered(2000))));
    const store = new Store(client, config(), systemClock);
    // A busy server can run out of time for the sample, and then the answer is the cap.
    const { ready } = await until(() => measure(store, 100).then((depth) => depth.ready > 100 && depth));
    assert.ok(ready > 1600 && ready < 2400, `${ready}`);
  });

  test("has the workers' throughput", async (t) => {
    const { publish, config } = await freshDatabase(t);
    const mongodb = config();
    await consume(t, { mongodb }, { take: ack }).consuming();
    await publish('events', numbered(600));
    const { source } = open(t, { mongodb });
    const { throughput } = await until(() => source.measure().then((depth) => depth.throughput > 0 && depth));
    assert.ok(throughput <= 301, `${throughput}`);
  });
});
