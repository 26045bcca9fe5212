import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setImmediate } from 'node:timers/promises';
import { Account, Budget } from '../../../lib/pipeline/budget.ts';
import { RequestRoom } from '../../../lib/pipeline/request-room.ts';
import { Semaphore } from '../../../lib/pipeline/semaphore.ts';
import { Scheduler } from '../../../lib/pipeline/time-slice.ts';
import { ManualClock } from '../../support/manual-clock.ts';
import { ACCEPTED, DOWN, rig } from './rig.ts';

const MIB = 2 ** 20;
const sized = (memoryBytes) => ({ body: { value: null }, textBytes: 0, memoryBytes });

test('an account has its share whatever the others hold, and large things take turns in the pool', async () => {
  const pool = new Semaphore(100);
  const [a, b, c] = [1, 2, 3].map(() => new Account(10, pool));
  const releaseA = a.tryTake(40);
  assert.equal(a.tryTake(40), undefined, 'one loan at a time');
  assert.ok(b.tryTake(60));
  const granted = [];
  void c.take(40).then(() => granted.push('c'));
  assert.ok(c.tryTake(10));
  assert.equal(c.tryTake(10), undefined);
  await setImmediate();
  assert.deepEqual(granted, []);
  releaseA();
  await setImmediate();
  assert.deepEqual(granted, ['c']);
});

test('small things borrow at most half of the pool, and one larger than the pool passes when it is empty', () => {
  const account = new Account(10, new Semaphore(100));
  const releases = Array.from({ length: 20 }, () => account.tryTake(10)).filter(Boolean);
  assert.equal(releases.length, 6);
  assert.equal(account.tryTake(500), undefined);
  for (const release of releases) release();
  assert.ok(account.tryTake(500));
});

test('a body is decoded once, however often its write is retried, and not at all if no sink reads it', async (t) => {
  const decode = t.mock.fn(() => sized(100));
  const { pubsub, bigquery, source, deliver, pass } = rig({ decode });
  bigquery.needsValue = ({ body }) => String(body) === 'typed';
  deliver('typed');
  deliver('plain');
  await pass(10);
  await pubsub.writes[0].answer(ACCEPTED);
  await bigquery.writes[0].answer(DOWN);
  await pass(100);
  const { messages } = bigquery.writes[0];
  assert.deepEqual(
    messages.map(({ decoded }) => decoded?.memoryBytes),
    [100, undefined],
  );
  await bigquery.writes[0].answer(ACCEPTED);
  assert.deepEqual([decode.mock.callCount(), source.acked.length, messages[0].decoded], [1, 2, undefined]);
});

test('an inflated body fills the batches of the sink that reads its value, and of no other', async () => {
  const { pubsub, bigquery, deliver, pass } = rig({ decode: () => ({ ...sized(MIB), textBytes: MIB }) });
  bigquery.needsValue = () => true;
  for (const body of 'abc') deliver(body);
  await pass(10);
  assert.deepEqual([pubsub.writes.length, bigquery.writes.length], [1, 3]);
});

test('however many pipelines there are, decoded values and requests stay within the budget, and all are delivered', async () => {
  const [clock, budget] = [new ManualClock(), new Budget(160 * MIB, 30)];
  const worlds = Array.from({ length: 30 }, () => rig({ clock, budget, decode: () => sized(20 * MIB) }));
  const body = Buffer.alloc(8 * MIB);
  const all = worlds.flatMap(({ bigquery, deliver }) => {
    bigquery.needsValue = () => true;
    return [1, 2, 3].map(() => deliver('', { message: { body, receivedAt: 0 } }));
  });
  for (let round = 0; worlds.some(({ source }) => source.acked.length < 3); round++) {
    assert.ok(round < 200);
    await clock.pass(10);
    const writes = worlds.flatMap(({ pubsub, bigquery }) => [...pubsub.writes, ...bigquery.writes]);
    assert.ok(writes.length * 8 <= 32 && all.filter(({ message }) => message.decoded).length * 20 <= 48);
    for (const write of writes) await write.answer(ACCEPTED);
  }
});

test('a pipeline whose sink hangs on large messages does not hold up the small ones of another', async () => {
  const [clock, budget] = [new ManualClock(), new Budget(160 * MIB, 100)];
  const [quiet, ...hung] = Array.from({ length: 6 }, () => rig({ clock, budget }));
  for (const { deliver } of hung) deliver('', { message: { body: Buffer.alloc(9 * MIB) } });
  quiet.deliver('small');
  await clock.pass(10);
  for (const sink of [quiet.pubsub, quiet.bigquery]) await sink.writes[0].answer(ACCEPTED);
  assert.deepEqual(quiet.source.acked, ['small']);
});

test('after a long step a pipeline rests, but only if it has a neighbour, which goes on at once', async () => {
  for (const neighbours of [0, 1]) {
    const clock = new ManualClock();
    const scheduler = new Scheduler(clock);
    const [heavy, light] = Array.from({ length: 1 + neighbours }, () => scheduler.slice());
    heavy.run(() => (clock.time += 100));
    assert.deepEqual([Boolean(heavy.spent), light?.spent], [true, undefined]);
    await setImmediate();
    await clock.pass(1);
    assert.equal(Boolean(heavy.spent), neighbours > 0);
    await clock.pass(100);
    assert.equal(heavy.spent, undefined);
  }
});

test('a wait that is given up leaves the line, and lets its account borrow again', async () => {
  const pool = new Semaphore(100);
  const [a, b] = [new Account(10, pool), new Account(10, pool)];
  const release = a.tryTake(80);
  const giveUp = new AbortController();
  const waiting = b.take(80, giveUp.signal);
  await setImmediate();
  giveUp.abort(new Error('gone'));
  await assert.rejects(waiting, /gone/);
  release();
  assert.ok(b.tryTake(100));
});

test("small things that fill their half of a worker's pool do not keep out a large one", () => {
  const budget = new Budget(160 * MIB, 100);
  const [small, large] = [1, 2].map(() => budget.ledger(new ManualClock()).account('bodies'));
  while (small.tryTake(MIB));
  assert.ok(large.tryTake(40 * MIB));
});

// Half of the pool has room for six. One more has the share of 8 MiB, or else a loan.
for (const [pipelines, expected] of [
  [4, [7, 7]],
  [30, [6, 7, 1]],
]) {
  test(`among ${pipelines} pipelines, large requests fly together, and those that wait take over their room`, async () => {
    const budget = new Budget(160 * MIB, pipelines, { hasTransforms: false });
    const { bigquery, source, deliver, pass } = rig({ has: ['bigquery'], budget });
    const body = 'x'.repeat(7 * MIB);
    for (let count = 0; count < 14; count++) deliver(body);
    const rounds = [];
    for (await pass(10); bigquery.writes.length > 0; await pass(10)) {
      rounds.push(bigquery.writes.length);
      // At once, as a stream's answers may come in one read.
      await Promise.all([...bigquery.writes].map((write) => write.answer(ACCEPTED)));
    }
    assert.deepEqual([rounds, source.acked.length], [expected, 14]);
    assert.equal(budget.pool('requests').free, budget.pool('requests').size);
  });
}

test('a pipeline that rests takes no spare room for a large request', () => {
  const ledger = new Budget(160 * MIB, 30).ledger(new ManualClock());
  const account = ledger.account('requests');
  assert.ok(account.trySpare(7 * MIB));
  ledger.rest = new Promise(() => {});
  assert.equal(account.trySpare(7 * MIB), undefined);
});

test('a request that is given its share and spare room in one moment keeps only one of them', async () => {
  const pool = new Semaphore(100);
  const [room, others] = [new RequestRoom(new Account(10, pool)), pool.tryTake(50)];
  const [first, second] = [room.tryTake(10), room.take(10)];
  first();
  others();
  room.useSpare();
  (await second)();
  assert.equal(pool.free, pool.size);
});
