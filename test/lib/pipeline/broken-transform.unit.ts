// A transform that fails on every message is held like a failing sink.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { ACCEPTED, rig } from './rig.ts';

const FAULT = { reason: 'transform_error', detail: 'a secret', stack: 'shop.ts:3:9' };

function setUp(parts) {
  const state = { fails: (body) => body.startsWith('bad'), widened: 0, written: [] };
  const run = async (messages) =>
    messages.map(({ body }) => (state.fails(String(body)) ? FAULT : String(body).startsWith('drop') ? [] : [{}]));
  const world = rig({ transform: { run }, widen: () => state.widened++, ...parts });
  world.bigquery.write = async () => ACCEPTED;
  world.pubsub.write = async (batch) =>
    state.written.push(...batch.map(({ message }) => `${message.body}`)) && ACCEPTED;
  const send = (name, count, overrides) =>
    Array.from({ length: count }, (_, index) => world.deliver(`${name}${index}`, overrides));
  return { ...world, state, send };
}

test('it parks twenty, holds the rest, says so, and then parks one in 15 s', async () => {
  const { pipeline, source, entries, state, send, pass } = setUp();
  send('bad', 1000);
  await pass(5000);
  const problem = 'The transform fails on every message (transform_error at shop.ts:3:9)';
  assert.deepEqual([source.parked.length, pipeline.state().held, pipeline.state().problems], [20, 980, [problem]]);
  assert.ok(entries.some(({ message }) => message === `events: ${problem}. Holding its messages, and trying again.`));
  assert.doesNotMatch(JSON.stringify(entries), /secret/);
  assert.ok(state.widened > 0);
  await pass(60_000);
  assert.equal(source.parked.length, 24);
});

for (const [how, sent] of [
  ['by itself', 0],
  ['when a new message works', 1],
]) {
  test(`one that failed only for a while delivers what it held, in order, ${how}`, async () => {
    const { pipeline, source, state, send, pass } = setUp();
    send('bad', 25);
    await pass(5000);
    state.fails = () => false;
    send('new', sent);
    await pass(sent ? 50 : 3000);
    assert.deepEqual(state.written, ['bad20', 'bad21', 'bad22', 'bad23', 'bad24', ...(sent ? ['new0'] : [])]);
    assert.deepEqual([source.parked.length, pipeline.state().problems], [20, []]);
  });
}

test('a long run of bad messages is parked as soon as one behind it works, and the transform is not blamed', async () => {
  const { source, entries, state, send, pass } = setUp();
  send('bad', 3000);
  send('good', 2);
  await pass(50);
  assert.deepEqual([source.parked.length, state.written], [3000, ['good0', 'good1']]);
  assert.doesNotMatch(JSON.stringify(entries), /Holding/);
});

test('a run of bad messages with nothing behind it still ends', async () => {
  const { pipeline, source, send, pass } = setUp();
  send('bad', 23);
  await pass(50_000);
  assert.deepEqual([source.parked.length, pipeline.state().problems], [23, []]);
});

for (const [what, parts, overrides] of [
  ['replays', {}, { replay: { sinks: [] } }],
  ['samples', { isPreview: true }, {}],
]) {
  test(`${what} that fail are all parked at once`, async () => {
    const { source, send, pass } = setUp(parts);
    send('bad', 100, overrides);
    await pass(0);
    assert.equal(source.parked.length, 100);
  });
}

test('held messages that their queue has taken back are let go', async () => {
  const { pipeline, send, pass } = setUp();
  const deliveries = send('bad', 100, { park: async () => false });
  await pass(1000);
  for (const delivery of deliveries) delivery.revoked = true;
  await pass(2000);
  assert.equal(pipeline.state().held, 0);
});

test('a transform that has worked is proved again by an earlier message, so a run of any length is parked at once', async () => {
  const { source, state, send, pass } = setUp();
  send('good', 1);
  await pass(50);
  send('bad', 3000);
  await pass(50);
  assert.deepEqual([source.parked.length, state.written], [3000, ['good0']]);

  state.fails = () => true;
  send('good', 100);
  await pass(5000);
  assert.equal(source.parked.length, 3020);
});

test('a transform that drops some messages and fails on all the others is held too', async () => {
  const { pipeline, source, send, pass } = setUp();
  for (let round = 0; round < 50; round++) for (const name of ['bad', 'drop']) send(name, 10);
  await pass(5000);
  assert.deepEqual([source.parked.length, source.acked.length, pipeline.state().problems.length], [20, 500, 1]);
});
