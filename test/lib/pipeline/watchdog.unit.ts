// A pipeline that cannot move gives back what it borrowed, and every long wait shows.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Budget } from '../../../lib/pipeline/budget.ts';
import { ManualClock } from '../../support/manual-clock.ts';
import { message } from '../../support/messages.ts';
import { ACCEPTED, DOWN, rig } from './rig.ts';

const MIB = 2 ** 20;
const LARGE = Buffer.alloc(9 * MIB);

/** Pipelines of one worker, each with a share of under 2 MiB. */
function setUp(count, parts) {
  const [clock, budget] = [new ManualClock(), new Budget(160 * MIB, 100)];
  const pipelines = Array.from({ length: count }, () => {
    const world = rig({ clock, budget, ...parts });
    const self = { ...world, table: async () => ACCEPTED, mayRevoke: true, revoked: 0, published: 0, park: undefined };
    world.pubsub.write = async (batch) => {
      self.published += batch.length;
      return ACCEPTED;
    };
    world.bigquery.write = (batch) => self.table(batch);
    /** As a source does: it waits for room, and delivers again what was revoked. */
    self.send = async (body = LARGE, overrides = {}) => {
      const release = await world.source.handler.memory.take(body.length);
      const gaveUp = Promise.withResolvers();
      const delivery = world.deliver('', {
        message: message('', { body }),
        isBorrowed: release.isLoan,
        revoke() {
          if (!self.mayRevoke) return false;
          self.revoked++;
          delivery.revoked = true;
          gaveUp.resolve();
          return true;
        },
        ack: () => release() ?? world.source.acked.push(body.length),
        async park() {
          await gaveUp.promise;
          release();
          void self.send(body, overrides);
          return false;
        },
        ...overrides,
      });
    };
    return self;
  });
  return { clock, pipelines };
}
const sum = (pipelines, key) => pipelines.reduce((total, each) => total + each[key], 0);
const said = ({ entries }) => entries.map(({ message }) => message).join('\n');

function failAll(pipelines, table = async () => DOWN) {
  for (const each of pipelines) void Object.assign(each, { table }).send();
}

test('failing pipelines give their loans to a healthy one, take none until their sinks answer, and lose nothing', async () => {
  const { clock, pipelines } = setUp(13);
  const [healthy, ...failing] = pipelines;
  failAll(failing);
  await clock.pass(10);
  void healthy.send();
  await clock.pass(10_000);
  assert.deepEqual(healthy.source.acked, [LARGE.length]);
  assert.match(said(failing[0]), /goes back to events, since another pipeline needs its memory/);

  await clock.pass(300_000);
  assert.ok(failing.every(({ revoked, published }) => revoked <= 1 && published === 1));
  const { sinks, problems } = failing[0].pipeline.state();
  assert.equal(sinks[1].problem, DOWN.problem);
  assert.match(problems[0], /^Waiting for memory for a message \(9438 KB\)\. The pipeline borrows none until/);

  for (const each of failing) each.table = async () => ACCEPTED;
  await clock.pass(10_000);
  for (const { source, pipeline } of failing)
    assert.deepEqual([source.acked.length, pipeline.state().problems], [1, []]);
});

test('a failing pipeline keeps a loan that nobody else wants, and so does one whose failure is brief', async () => {
  const { clock, pipelines } = setUp(8);
  failAll(pipelines.slice(0, 5));
  await clock.pass(60_000);
  for (const each of pipelines) each.table = async () => ACCEPTED;
  await clock.pass(6000);
  const until = clock.time + 1000;
  failAll(pipelines, async () => (clock.time < until ? DOWN : ACCEPTED));
  await clock.pass(10_000);
  assert.equal(sum(pipelines, 'revoked'), 0);
});

test('a message that may not be revoked is kept, and the pipeline that waits for its room says so', async () => {
  const { clock, pipelines } = setUp(6);
  const [healthy, ...failing] = pipelines;
  for (const each of failing) each.mayRevoke = false;
  failAll(failing);
  void healthy.send();
  await clock.pass(5000);
  const text = /Waiting for memory for a message \(9438 KB\)\. Other large messages fill the worker's pool/;
  assert.match(healthy.pipeline.state().warnings[0], text);
  assert.match(said(healthy), text);
  assert.deepEqual([healthy.pipeline.state().problems, healthy.entries.length], [[], 1]);
  await clock.pass(30_000);
  assert.match(healthy.pipeline.state().problems[0], text);
  assert.ok(failing.every(({ pipeline }) => pipeline.state().held === 1));
  assert.doesNotMatch(failing.map(said).join(), /goes back/);
});

test('messages that cannot be parked say so, and give back their loans less and less often', async () => {
  const { clock, pipelines } = setUp(7);
  const [healthy, ...stuck] = pipelines;
  for (const each of stuck) {
    each.source.state.blocked = true;
    void each.send(LARGE, { fault: { reason: 'unreadable', detail: '' } });
  }
  await clock.pass(10);
  void healthy.send();
  await clock.pass(5000);
  assert.equal(healthy.source.acked.length, 1);
  assert.match(said(stuck[5]) + said(stuck[4]), /Waiting to park messages \(1\), since the source refuses writes\./);
  await clock.pass(120_000);
  assert.ok(sum(stuck, 'revoked') <= 36, `${sum(stuck, 'revoked')} were revoked`);
  assert.ok(stuck.some(({ pipeline }) => /^Waiting to park/.test(pipeline.state().warnings[0])));
});

test("a loan for a transform's outputs is given back too", async () => {
  const run = async (messages) => messages.map(() => [{ body: LARGE }]);
  const { clock, pipelines } = setUp(5, { transform: { run } });
  const [healthy, ...failing] = pipelines;
  for (const each of failing) void Object.assign(each, { table: async () => DOWN }).send(Buffer.from('a'));
  await clock.pass(10);
  void healthy.send(Buffer.from('a'));
  await clock.pass(10_000);
  assert.equal(healthy.source.acked.length, 1);
});

test('a transform that cannot be run gives back the bodies that wait for it', async () => {
  const { clock, pipelines } = setUp(6, { transform: { run: () => Promise.reject(new Error('gone')) } });
  for (const each of pipelines) void each.send();
  await clock.pass(4000);
  assert.equal(pipelines[5].pipeline.state().held, 1);
});

test('a pipeline that waits for its journal under an alarm gives back its loan', async () => {
  const { clock, pipelines } = setUp(6);
  const [healthy, ...stuck] = pipelines;
  for (const { source } of stuck) Object.assign(source.state, { blocked: true, problem: 'Waiting for the journal.' });
  failAll(stuck, () => new Promise(() => {}));
  void healthy.send();
  await clock.pass(3000);
  assert.ok(sum(stuck, 'revoked') > 0);
});

test('sinks that hang on large requests take no more turns in the pool, until they answer', async () => {
  const { clock, pipelines } = setUp(7);
  const [healthy, ...hung] = pipelines;
  // The bodies are their own, and only their requests borrow.
  const send = ({ deliver }) => deliver('', { message: message('', { body: LARGE }) });
  for (const each of hung) send(Object.assign(each, { table: () => clock.pause(30_000).then(() => DOWN) }));
  await clock.pass(200_000);
  send(healthy);
  await clock.pass(50_000);
  for (let round = 1; round < 5; round++) {
    assert.equal(healthy.source.acked.length, round);
    send(healthy);
    await clock.pass(100);
  }
  for (const each of hung) each.table = async () => ACCEPTED;
  await clock.pass(60_000);
  assert.ok(hung.every(({ source }) => source.acked.length === 1));
});

test("values that a failing table holds stop neither another pipeline's large value, nor its own topic", async () => {
  const [clock, budget] = [new ManualClock(), new Budget(160 * MIB, 3)];
  const decode = ({ body }) => ({ body: { value: null }, textBytes: 0, memoryBytes: Number(body) * MIB });
  const [failing, healthy] = [DOWN, ACCEPTED].map((outcome) => {
    const world = rig({ clock, budget, decode });
    const published = [];
    Object.assign(world.bigquery, { needsValue: () => true, write: async () => outcome });
    world.pubsub.write = async (batch) => published.push(...batch) && ACCEPTED;
    return { ...world, published };
  });
  const held = Array.from({ length: 200 }, () => failing.deliver('1'));
  await clock.pass(1500);
  for (const body of ['40', '40', ...Array(50).fill('0')]) healthy.deliver(body);
  await clock.pass(100);
  assert.deepEqual([healthy.source.acked.length, failing.published.length], [52, 200]);
  assert.ok(held.filter(({ message }) => message.decoded).length <= 64 / 3 + 24);
});

test('a recalled message is let go from behind others', async () => {
  const { clock, pipelines } = setUp(9);
  const [healthy, ...failing] = pipelines;
  // Each probe fails at once, so the large message is far down the line when it is recalled.
  for (const each of failing) {
    each.table = async () => DOWN;
    each.bigquery.batching.messages = 1;
    for (let count = 0; count < 50; count++) each.deliver('small');
  }
  await clock.pass(10_000);
  failAll(failing);
  void healthy.send();
  await clock.pass(3000);
  assert.equal(healthy.source.acked.length, 1);
});

test('a recalled message is let go while it waits for the memory of its request', async () => {
  const { clock, pipelines } = setUp(6);
  const [healthy, ...failing] = pipelines;
  // Only three of their requests fit the pool, and those never end.
  const table = (batch) => (batch[0]?.message.body === LARGE ? new Promise(() => {}) : Promise.resolve(DOWN));
  failAll(failing, table);
  await clock.pass(10);
  for (const each of failing) each.deliver('small');
  void healthy.send();
  await clock.pass(5000);
  assert.equal(healthy.pipeline.state().held, 1);
});

for (const [how, failure] of [
  ['refuse rows', DOWN],
  ['time out', { ...DOWN, suspicion: { odds: 'unlikely', reason: 'timeout', detail: '' } }],
]) {
  test(`tables that answer a probe and ${how} seldom take loans from each other, and are not said to recover`, async () => {
    const { clock, pipelines } = setUp(9);
    failAll(pipelines, async (batch) => (batch.length > 0 ? clock.pause(3000).then(() => failure) : ACCEPTED));
    await clock.pass(500_000);
    assert.ok(pipelines.every(({ published }) => published <= 2));
    assert.doesNotMatch(pipelines.map(said).join(), /taking messages again/);

    // One that recovers has nothing but its large message to prove it with.
    const waiting = pipelines.find(({ pipeline }) => pipeline.state().held === 0);
    waiting.table = async () => ACCEPTED;
    await clock.pass(200_000);
    assert.deepEqual([waiting.source.acked.length, said(waiting).match(/taking messages again/g).length], [1, 1]);
    void waiting.send();
    await clock.pass(20_000);
    assert.equal(waiting.source.acked.length, 2);
  });
}
