import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { BSON, Double, ObjectId, Timestamp } from 'mongodb';
import { freshDatabase } from '../../../support/mongodb.ts';
import { until } from '../../../support/wait.ts';
import { bodies, consume, open, PARKING, scan, settle } from '../harness.ts';

describe('in a collection', { concurrency: true }, () => {
  test('any kind of _id is claimed and deleted, and is the id of the message', async (t) => {
    const { messages, config } = await freshDatabase(t);
    const ids = [new ObjectId('b'.repeat(24)), '$text', 2n ** 62n + 1n, 1.5, { site: 'a', n: 1 }, new Date(0)];
    ids.push(new Map().set('b', 1).set('1', 2), new Map().set('_bsontype', 'x'), { $ref: 'a.b', $id: 1 });
    const millrace = { sinks: [{ toString: 1 }] };
    await messages.insertMany(
      ids.map((_id) => ({ _id, queue: 'events', payload: 'x', tries: 'many', millrace, visibleAt: new Timestamp(1n) })),
    );
    const got = await consume(t, { mongodb: config() }, { take: settle }).received(ids.length);
    assert.deepEqual(got.map(({ message }) => message.id).sort(), [
      '$text',
      '1.5',
      '1970-01-01T00:00:00.000Z',
      '4611686018427387905',
      'b'.repeat(24),
      '{"$ref":"a.b","$id":1}',
      '{"_bsontype":"x"}',
      '{"b":1,"1":2}',
      '{"site":"a","n":1}',
    ]);
    await until(async () => (await messages.countDocuments()) === 0);
  });

  test("a compact delivery has its body outside Node's pool of small Buffers", async (t) => {
    const { publish, config } = await freshDatabase(t);
    await publish('events', ['order']);
    const [delivery] = await consume(t, { mongodb: config() }).received(1);
    delivery.compact();
    assert.deepEqual([bodies([delivery]), delivery.message.body.buffer.byteLength], [['order'], 5]);
  });

  test('an _id that no filter can match is skipped, and holds up nothing', async (t) => {
    const { db, messages, publish, config } = await freshDatabase(t);
    const odd = { _id: { $toDate: 2n ** 62n }, queue: 'events', payload: 'odd', priority: 0 };
    await db.aggregate([{ $documents: [odd] }, { $merge: 'messages' }]).toArray();
    await publish('events', ['good']);
    const worker = consume(t, { mongodb: config({ prefetch: 1 }) }, { take: settle });
    await worker.logged(/Skipping a message/);
    await until(async () => String(await messages.distinct('payload')) === 'odd');
  });

  test('a document for a list of queues is parked, and not taken from the others by one', async (t) => {
    const { messages, parked, config } = await freshDatabase(t);
    await messages.insertMany([['events'], 'events', ['events', 'audit']].map((queue) => ({ queue, payload: 'x' })));
    const worker = consume(t, { mongodb: config() }, { take: settle });
    await until(async () => (await messages.countDocuments()) === 0);
    const whole = worker.got.filter(({ fault }) => !fault);
    assert.deepEqual([whole.length, await parked.countDocuments({ 'millrace.reason': 'queue_list' })], [1, 2]);
  });

  test('parking keeps every type, and both messages if a producer uses an _id twice', async (t) => {
    const { messages, parked, config } = await freshDatabase(t);
    consume(t, { mongodb: config() }, { take: (each) => each.park(PARKING) });
    for (const value of [1, 2]) {
      await messages.insertOne({ _id: 'same', queue: 'events', payload: { value: new Double(value) } });
      await until(async () => (await messages.countDocuments()) === 0);
    }
    assert.equal(await parked.countDocuments({ 'payload.value': { $type: 'double' }, 'millrace.id': 'same' }), 2);
  });

  test('a message that cannot be parked stays, on lease, while the others go on', async (t) => {
    const { db, messages, parked, publish, config } = await freshDatabase(t);
    await db.createCollection('messages.parked', { validator: { never: { $exists: true } } });
    await publish('events', ['bad', 'good']);
    const take = (each) => (bodies([each])[0] === 'bad' ? each.park(PARKING) : each.ack());
    const worker = consume(t, { mongodb: config() }, { take });
    await worker.logged(/Cannot park messages yet/);
    await until(async () => String(await messages.distinct('payload')) === 'bad' && worker.consumer.state().blocked);
    await db.command({ collMod: 'messages.parked', validator: {} });
    await until(async () => (await messages.countDocuments()) === 0);
    assert.deepEqual(await parked.distinct('payload'), ['bad']);
  });

  test('a document with no payload, or no room for a lease, is parked and holds up nothing', async (t) => {
    const { messages, publish, config } = await freshDatabase(t);
    const full = { _id: 1, queue: 'events', payload: '' };
    full.payload = 'x'.repeat(2 ** 24 - 10 - BSON.calculateObjectSize(full));
    await messages.insertMany([full, { queue: 'events', body: 'misplaced' }]);
    await publish('events', ['good']);
    const mongodb = config({ prefetch: 1 });
    const worker = consume(t, { mongodb }, { take: settle });
    await until(async () => (await messages.countDocuments()) === 0 && worker.parked.length > 0);
    assert.deepEqual([bodies(worker.got.filter(({ fault }) => !fault)), worker.parked], [['good'], ['too_large']]);
    const { source } = open(t, { mongodb });
    assert.deepEqual(
      (await scan(source)).map(({ reason, message }) => [reason, message.body.length, message.headers]),
      [
        ['too_large', full.payload.length, undefined],
        ['no_payload', 0, { body: 'misplaced' }],
      ],
    );
    await assert.rejects(
      scan(source, 'replay', ({ reason }) => reason === 'too_large'),
      /Left 1 in messages.parked/,
    );
  });
});
