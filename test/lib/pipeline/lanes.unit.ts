import assert from 'node:assert/strict';
import { test } from 'node:test';
import { IN_LANES } from '../../../lib/google/batching.ts';
import { Budget } from '../../../lib/pipeline/budget.ts';
import { ACCEPTED, DOWN, rig } from './rig.ts';

const REFUSED = { ...DOWN, suspicion: { odds: 'likely', reason: 'invalid_message', detail: '' } };
const TIMED_OUT = { ...DOWN, suspicion: { odds: 'unlikely', reason: 'timeout', detail: '' } };

/** Only the topic gets messages. A body's first letter is its lane, and `-` stands for none. */
function setUp({ batching, sink, ...parts } = {}) {
  const world = rig({ wants: { bigquery: () => false }, ...parts });
  Object.assign(world.pubsub, {
    batching: { messages: 100, ...IN_LANES, ...batching },
    laneOf: ({ message }) => /^\w/.exec(String(message.body))?.[0],
    ...sink,
  });
  const stored = [];
  /** Answers every write by the rule, for so long. */
  async function run(ms, rule = () => ACCEPTED) {
    for (let passed = 0; passed < ms; passed += 50) {
      await world.pass(50);
      while (world.pubsub.writes.length > 0) {
        const [write] = world.pubsub.writes;
        const outcome = rule(write.bodies);
        if (outcome === ACCEPTED) stored.push(...write.bodies);
        await write.answer(outcome);
      }
    }
  }
  const send = (bodies, overrides) => bodies.split(' ').map((body) => world.deliver(body, overrides));
  return { ...world, send, run, stored, under: () => world.pubsub.writes.map(({ bodies }) => bodies.join(' ')) };
}

/** Makes so many outputs of each message. */
const splitting = (count) => ({
  run: async (messages) =>
    messages.map(({ body }) =>
      Array.from({ length: count }, (_, place) => ({ body: Buffer.from(`${body}.${place}`) })),
    ),
});

test('a lane has one batch under way, and outputs with no lane have many', async () => {
  const { pubsub, send, pass, under } = setUp({ batching: { messages: 2 } });
  send('a1 b1 a2 a3 -1 -2 -3');
  await pass(5);
  assert.deepEqual(under().sort(), ['-1 -2', '-3', 'a1 a2', 'b1']);
  await pubsub.writes.find(({ lane }) => lane === 'a').answer(ACCEPTED);
  assert.equal(under().at(-1), 'a3');
});

for (const [how, failure] of Object.entries({ fails: DOWN, 'times out': TIMED_OUT, 'is split': { kind: 'split' } })) {
  test(`a lane's batch that ${how} stays ahead of its later messages`, async () => {
    const { send, run, stored, source } = setUp({ batching: { messages: 4 } });
    let failures = how === 'is split' ? 2 : 4;
    send('a1 a2 a3 a4 a5 a6');
    await run(3000, () => (failures-- > 0 ? failure : ACCEPTED));
    assert.deepEqual([stored.join(' '), source.acked.length], ['a1 a2 a3 a4 a5 a6', 6]);
  });
}

test("a lane's batch that times out is sent three times as it is, and then halved", async () => {
  const { send, run } = setUp();
  const sizes = [];
  send('a1 a2 a3 a4');
  await run(1000, ({ length }) => sizes.push(length) && TIMED_OUT);
  assert.deepEqual(sizes.slice(0, 4), [4, 4, 4, 2]);
});

test('after a run of bad messages in many lanes, the search finds a good one, and parks the bad', async () => {
  const { send, run, stored, source } = setUp({ sink: { laneOf: ({ message }) => String(message.body) } });
  send(`${Array.from({ length: 300 }, (_, index) => `bad${index}`).join(' ')} good`);
  await run(2000, ([body]) => (body === 'good' ? ACCEPTED : REFUSED));
  assert.deepEqual([stored, source.parked.length], [['good'], 300]);
});

test('a lane that waits for something else is not the probe that the others wait for', async () => {
  let [attempts, waits] = [0, false];
  const blocker = ({ message }) => (waits && String(message.body) === 'a1' ? new Promise(() => {}) : undefined);
  const { send, run, stored } = setUp({ sink: { blocker } });
  send('a1 b1');
  await run(1000, () => {
    waits = true;
    return ++attempts <= 2 ? DOWN : ACCEPTED;
  });
  assert.deepEqual(stored, ['b1']);
});

test('a failing lane lets go of what its queue has taken back, and fails until its sink answers', async () => {
  const { pipeline, send, run, stored, source } = setUp();
  const problem = () => pipeline.state().sinks[0].problem;
  const deliveries = send('a1 a2', { park: async () => false });
  await run(200, () => DOWN);
  for (const delivery of deliveries) delivery.revoked = true;
  await run(3000, () => DOWN);
  assert.deepEqual([pipeline.state().held, source.acked, problem()], [0, [], DOWN.problem]);
  await run(6000);
  assert.deepEqual([stored, problem()], [[], undefined]);
});

test("what a lane's revoked batch is told does not count against the sink", async () => {
  const { pipeline, pubsub, send, pass } = setUp();
  const [delivery] = send('a1', { park: async () => false });
  await pass(5);
  delivery.revoked = true;
  await pubsub.writes[0].answer(DOWN);
  assert.deepEqual([pipeline.state().held, pipeline.state().sinks[0].problem], [0, undefined]);
});

test('with whole messages, outputs go in one write whatever the limit, and are halved and refused together', async () => {
  const world = setUp({ batching: { messages: 4, wholeMessages: true }, transform: splitting(3) });
  const sizes = new Set();
  world.send('a1 a2 a3 a4 a5');
  await world.run(500, (bodies) => {
    sizes.add(bodies.length);
    const index = bodies.indexOf('a2.1');
    if (index >= 0) return { kind: 'refused', refusals: [{ index, reason: 'invalid_row', detail: '' }] };
    return bodies.includes('a4.0') ? { kind: 'split' } : ACCEPTED;
  });
  assert.deepEqual([...sizes].sort(), [3, 6]);
  assert.equal(world.stored.join(' '), 'a1.0 a1.1 a1.2 a3.0 a3.1 a3.2 a5.0 a5.1 a5.2');
  assert.deepEqual(
    world.source.parked.map(({ body, reason }) => `${body} ${reason}`),
    ['a2 invalid_row', 'a4 too_large'],
  );
});

test('a sink with checkpoints hears of each message that it needs and will not get, and when that is parked', async () => {
  const heard = [];
  const awaitParking = ({ offset }, parked) => {
    heard.push(`awaits ${offset}`);
    parked.then(() => heard.push(`parked ${offset}`));
  };
  const { deliver, run } = setUp({ sink: { awaitParking } });
  const fault = { reason: 'unreadable', detail: '' };
  deliver('a1', { position: { offset: 1 }, fault });
  deliver('a2', { position: { offset: 2 }, fault, needs: () => false });
  deliver('a3', { position: { offset: 3 }, park: async () => false });
  await run(50, () => ({ kind: 'refused', refusals: [{ index: 0, reason: 'invalid_row', detail: '' }] }));
  assert.deepEqual(heard, ['awaits 1', 'parked 1', 'awaits 3']);
});

test("a lane's key is read from one decoding, within the time slice, and the value is not kept for it", async () => {
  const decodedAt = [];
  const world = setUp({
    decode() {
      decodedAt.push(world.clock.time);
      world.clock.time += 15;
      return { body: { value: 'key' }, textBytes: 1e6, memoryBytes: 1e6 };
    },
    sink: { laneNeedsValue: () => true, laneOf: ({ message }) => message.decoded.body.value },
  });
  const deliveries = world.send('1 2 3 4 5');
  assert.equal(decodedAt.length, 2);
  await world.run(100);
  assert.deepEqual([decodedAt.length, world.stored.join(' ')], [5, '1 2 3 4 5']);
  assert.ok(deliveries.every(({ message }) => !message.decoded));
});

test('a message that needs no decoding does not pass one of its lane that waits for it', async () => {
  const world = setUp({
    decode: () => ({ body: { value: null }, textBytes: 0, memoryBytes: 50 * 2 ** 20 }),
    sink: { needsValue: ({ body }) => String(body).endsWith('!') },
  });
  world.send('a1! a2! a3');
  await world.run(200);
  assert.equal(world.stored.join(' '), 'a1! a2! a3');
});

test("if one output's lane cannot be found, none of the message is written", async () => {
  const laneOf = ({ message }) => (String(message.body) === 'a1.1' ? assert.fail() : 'a');
  const { send, run, stored, source } = setUp({ sink: { laneOf }, transform: splitting(2) });
  send('a1 a2');
  await run(50);
  assert.deepEqual([stored, source.parked[0].reason], [['a2.0', 'a2.1'], 'internal_error']);
});

test("a lane's revoked batch neither waits for memory, nor is written once it has waited", async () => {
  const budget = new Budget(2 ** 20, 1);
  const { pipeline, pubsub, deliver, pass, under } = setUp({ budget });
  // The pool has nothing to spare, so each needs a loan, and a writer has one at a time.
  budget.pool('requests').tryTake(budget.pool('requests').size / 2);
  const send = (lane, revoked) => deliver(lane.padEnd(200_000, '.'), { revoked, park: async () => false });
  const [, waiting] = [send('a'), send('b'), send('c', true)];
  await pass(10);
  assert.deepEqual([under().length, pipeline.state().held], [1, 2]);
  waiting.revoked = true;
  await pubsub.writes[0].answer(ACCEPTED);
  assert.deepEqual([under(), pipeline.state().held], [[], 0]);
});

for (const [what, mib, transform] of [
  ['a value that is larger than the share', 70, undefined],
  ['outputs whose values do not fit together', 40, splitting(3)],
]) {
  test(`${what} cause no wait, and only what fits is kept`, async () => {
    const decode = () => ({ body: { value: null }, textBytes: 0, memoryBytes: mib * 2 ** 20 });
    const { pubsub, send, pass } = setUp({ decode, transform, sink: { needsValue: () => true } });
    send(transform ? 'a1' : 'a1 a2 a3');
    await pass(10);
    assert.deepEqual(
      pubsub.writes[0].messages.map(({ decoded }) => Boolean(decoded)),
      [true, false, false],
    );
  });
}
