// Whatever one message does, the others are delivered. And a failing sink holds its messages.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import * as fc from 'fast-check';
import { SINK_FAULT_NAMES, SINKS, simulate, TIMEOUT_MS } from './simulation.ts';

const SEED = Number(process.env.SEED ?? 20_261_226);
const many = (count, fate = {}) => Array(count).fill(fate);
const problemOf = ({ pipeline }, sink) => pipeline.state().sinks.find(({ name }) => name === sink).problem;

const sinkFault = fc.option(fc.constantFrom(...SINK_FAULT_NAMES), { nil: undefined, freq: 2 });
const badFate = fc.record({
  step: fc.option(fc.constantFrom('read', 'decode', 'transform', 'route'), { nil: undefined, freq: 2 }),
  pubsub: sinkFault,
  bigquery: sinkFault,
  unparkable: fc.constantFrom(false, false, false, true),
});
const episode = fc.record({
  fates: fc.array(fc.oneof({ weight: 6, arbitrary: fc.constant({}) }, badFate), { maxLength: 40, size: 'max' }),
  down: fc.subarray(SINKS),
  ms: fc.constantFrom(0, 20, 300, 6000),
});

test('whatever step throws, refuses or hangs for whichever messages, the others are delivered, and none early', async () => {
  const property = fc.asyncProperty(fc.array(episode, { minLength: 1, maxLength: 4 }), async (episodes) => {
    const transformed = episodes.some(({ fates }) => fates.some(({ step }) => step === 'transform'));
    const world = simulate({ maxMessages: 16, transformed });
    const sent = [];
    for (const { fates, down, ms } of episodes) {
      for (const sink of SINKS) world.broken[sink] = down.includes(sink) ? 'down' : undefined;
      sent.push(...world.send(fates).map((id, index) => ({ id, ...fates[index] })));
      await world.pass(ms);
    }
    for (const sink of SINKS) world.broken[sink] = undefined;
    const isBad = ({ step, pubsub, bigquery }) => Boolean(step ?? pubsub ?? bigquery);
    // Outputs that nothing decodes go on, though another output of their message has failed.
    const mayReachSinks = ({ step }) => !step || (transformed && step === 'decode');
    const mayWait = (fate) => fate.unparkable || (mayReachSinks(fate) && SINKS.some((sink) => fate[sink] === 'hangs'));
    const unsettled = () =>
      sent.filter((fate) => (isBad(fate) ? !mayWait(fate) && !world.parked.has(fate.id) : !world.acked.has(fate.id)));
    for (let round = 0; round < 200 && unsettled().length > 0; round++) await world.pass(TIMEOUT_MS / 3);

    assert.deepEqual(world.early, []);
    assert.deepEqual(unsettled(), []);
    assert.equal(world.total('parked_total'), world.parked.size);
    assert.doesNotMatch(JSON.stringify(world.entries), /secret/);
  });
  await fc.assert(property, { seed: SEED, numRuns: Number(process.env.RUNS ?? 100) });
});

for (const [sink, fault, mostParked] of [
  ['pubsub', 'likely refusal', 21],
  ['bigquery', 'possible refusal', 1],
  ['bigquery', 'throws', 21],
  ['pubsub', 'hangs', 0],
]) {
  test(`a sink that fails every message (${fault}) holds them and says so, and later gets them all`, async () => {
    const world = simulate();
    world.send(many(3000));
    await world.pass(200);
    world.broken[sink] = fault;
    await world.pass(fault === 'hangs' ? 10 * TIMEOUT_MS : 20_000);
    assert.ok(world.parked.size <= mostParked, `${world.parked.size} parked`);
    assert.ok(world.calls[sink] < 500, `${world.calls[sink]} calls`);
    assert.ok(problemOf(world, sink));
    assert.ok(world.entries.some(({ message }) => /Holding \d+ messages/.test(message)));

    world.broken[sink] = undefined;
    await world.pass(2 * TIMEOUT_MS);
    assert.equal(world.acked.size + world.parked.size, 3000);
    assert.ok(world.parked.size <= mostParked);
    assert.equal(problemOf(world, sink), undefined);
  });
}

for (const fault of ['likely refusal', 'possible refusal', 'throws']) {
  test(`after 300 bad messages in a row (${fault}), a few good ones flow, and the bad ones are parked`, async () => {
    const world = simulate();
    world.send([...many(300, { pubsub: fault }), ...many(3)]);
    await world.pass(8000);
    assert.deepEqual([world.acked.size, world.parked.size, problemOf(world, 'pubsub')], [3, 300, undefined]);
  });

  test(`a run of bad messages (${fault}) that is longer than the prefetch still ends`, async () => {
    const world = simulate({ prefetch: 10 });
    world.send([...many(40, { pubsub: fault }), ...many(3)]);
    await world.pass(40 * 20_000);
    assert.deepEqual([world.acked.size, world.parked.size], [3, 40]);
  });
}

test('one bad row that BigQuery does not name is parked at once, and the sink is not said to fail', async () => {
  const world = simulate();
  world.send([{}, { bigquery: 'possible refusal' }]);
  await world.pass(500);
  assert.deepEqual([[...world.acked], [...world.parked]], [[0], [[1, 'invalid_row']]]);
  assert.doesNotMatch(JSON.stringify(world.entries), /Holding/);
});

test('a message whose writes always time out is parked once others have been accepted in between', async () => {
  const world = simulate();
  world.send([{ bigquery: 'hangs' }, ...many(63)]);
  for (let round = 0; round < 20; round++) {
    world.send(many(1));
    await world.pass(TIMEOUT_MS);
  }
  assert.deepEqual([world.acked.size, [...world.parked]], [83, [[0, 'timeout']]]);
});

test('a sink that fails nine writes in ten at random parks none of a backlog', async () => {
  const world = simulate();
  const dice = await fc.sample(fc.noBias(fc.nat(9)), { seed: SEED, numRuns: 20_000 });
  const { write } = world.bigquery;
  const failure = { kind: 'retry', problem: 'INTERNAL', suspicion: { odds: 'unlikely', reason: 'sink_error' } };
  world.bigquery.write = async (messages) => (dice.pop() > 0 ? failure : write(messages));
  world.send(many(500));
  await world.pass(3 * 3_600_000);
  assert.deepEqual([world.acked.size, world.parked.size], [500, 0]);
});

test('messages that cannot be parked yet do not keep out the good ones behind them', async () => {
  const world = simulate();
  world.send([...many(70, { bigquery: 'names it', unparkable: true }), ...many(500)]);
  await world.pass(10_000);
  assert.equal(world.acked.size, 500);
});

test('an error that nobody foresaw is logged with its stack and without its message', async () => {
  const world = simulate();
  world.send([{ step: 'route' }]);
  await world.pass(100);
  assert.deepEqual([...world.parked], [[0, 'internal_error']]);
  assert.match(world.entries[0].stack, /^TypeError\n +at .*simulation\.ts/);
});
