import assert from 'node:assert/strict';
import { test } from 'node:test';
import { ACCEPTED, DOWN, rig } from './rig.ts';

const refused = (index, reason = 'invalid_row') => ({
  kind: 'refused',
  refusals: [{ index, reason, detail: 'secret' }],
});
const suspecting = (odds) => ({ ...DOWN, suspicion: { odds, reason: 'invalid_row', detail: '' } });

test('writes to both sinks side by side, and acks only when both have accepted', async () => {
  const { pubsub, bigquery, source, deliver, pass } = rig();
  deliver('a');
  deliver('b');
  await pass(10);
  assert.deepEqual(
    [pubsub.writes[0].bodies, bigquery.writes[0].bodies],
    [
      ['a', 'b'],
      ['a', 'b'],
    ],
  );
  await pubsub.writes[0].answer(ACCEPTED);
  assert.deepEqual(source.acked, []);
  await bigquery.writes[0].answer(ACCEPTED);
  assert.deepEqual(source.acked, ['a', 'b']);
});

test('keeps sixteen batches in flight, and lets the next grow meanwhile', async () => {
  const { pubsub, deliver, pass } = rig();
  for (let i = 0; i < 28; i++) {
    deliver(String(i));
    await pass(10);
  }
  assert.deepEqual(
    pubsub.writes.map(({ bodies }) => bodies.length),
    Array(16).fill(1),
  );
  await pubsub.writes[0].answer(ACCEPTED);
  assert.equal(pubsub.writes.at(-1).bodies.length, 12);
});

test('ends a batch at the count and at the size that a sink takes', async () => {
  const { pubsub, deliver, pass } = rig({ maxMessages: 3 });
  for (const size of [1, 1, 1, 1, 6e5, 6e5, 12e6, 1]) deliver('x'.repeat(size));
  await pass(10);
  const sizes = pubsub.writes.map(({ bodies }) => bodies.map((body) => body.length));
  assert.deepEqual(sizes, [[1, 1, 1], [1, 6e5], [6e5], [12e6], [1]]);
});

test('retries a failing sink alone, one probe at a time, with pauses that grow to five seconds', async () => {
  const { pipeline, pubsub, bigquery, source, entries, deliver, pass } = rig({ maxMessages: 1 });
  for (const body of 'abc') deliver(body);
  await pass(0);
  while (pubsub.writes.length) await pubsub.writes[0].answer(ACCEPTED);
  while (bigquery.writes.length) await bigquery.writes[0].answer(DOWN);
  for (const ceiling of [100, 200, 400, 800, 1600, 3200, 5000, 5000]) {
    await pass(ceiling / 2 - 1);
    assert.equal(bigquery.writes.length, 0);
    await pass(ceiling / 2 + 1);
    assert.equal(bigquery.writes.length, 1);
    await bigquery.writes[0].answer(DOWN);
  }
  assert.deepEqual(pipeline.state().sinks[1], { name: 'bigquery', problem: DOWN.problem });
  await pass(5000);
  await bigquery.writes[0].answer(ACCEPTED);
  assert.equal(bigquery.writes.length, 2);
  while (bigquery.writes.length) await bigquery.writes[0].answer(ACCEPTED);
  assert.deepEqual([source.acked.sort(), source.parked, pubsub.writes], [['a', 'b', 'c'], [], []]);
  assert.deepEqual(
    entries.map((entry) => entry.message),
    [
      'events: BigQuery refuses d.t (UNAVAILABLE). Holding 3 messages. Trying again.',
      'events: bigquery is taking messages again.',
    ],
  );
});

test('a batch that always fails does not hold up later messages', async () => {
  const { pubsub, bigquery, source, deliver, pass } = rig();
  deliver('cursed');
  await pass(10);
  await bigquery.writes[0].answer(DOWN);
  deliver('fine');
  for (let i = 0; i < 4; i++) {
    await pass(5000);
    for (const write of [...pubsub.writes]) await write.answer(ACCEPTED);
    for (const write of [...bigquery.writes]) await write.answer(write.bodies.includes('cursed') ? DOWN : ACCEPTED);
  }
  assert.deepEqual(source.acked, ['fine']);
});

test('parks a refused message for the sink that lacks it, and sends its batch-mates again', async () => {
  const { pubsub, bigquery, source, entries, deliver, pass } = rig();
  for (const body of 'abc') deliver(body);
  await pass(10);
  await bigquery.writes[0].answer(refused(1));
  await bigquery.writes.find(({ bodies }) => bodies.join('') === 'ac').answer(ACCEPTED);
  assert.deepEqual(source.parked, []);
  await pubsub.writes[0].answer(ACCEPTED);
  assert.deepEqual(source.acked, ['a', 'c']);
  assert.deepEqual(source.parked, [
    { body: 'b', reason: 'invalid_row', detail: 'bigquery: secret', sinks: ['bigquery'] },
  ]);
  assert.doesNotMatch(JSON.stringify(entries), /secret/);
});

test('sends a replayed message only to the sinks that lack it, or to all if those are gone', async () => {
  const { pubsub, bigquery, deliver, pass } = rig();
  deliver('a', { replay: { sinks: ['bigquery'] } });
  deliver('b', { replay: { sinks: ['other'] } });
  await pass(10);
  assert.deepEqual([pubsub.writes[0].bodies, bigquery.writes[0].bodies], [['b'], ['a', 'b']]);
});

const WANT_NOTHING = { pubsub: () => false, bigquery: () => false };

for (const [unwanted, severity] of [
  ['alert', 'WARNING'],
  ['drop', 'INFO'],
]) {
  test(`with unwanted: ${unwanted}, drops and counts a new message, but parks a replay that no sink wants`, async () => {
    const { pipeline, source, entries, deliver, total, pass } = rig({ wants: WANT_NOTHING, unwanted });
    deliver('new');
    deliver('replayed', { replay: { sinks: [] } });
    deliver('for a sink that is gone', { replay: { sinks: ['other'] } });
    await pass(10);
    assert.deepEqual([source.acked, entries[0].severity], [['new'], severity]);
    assert.deepEqual(
      source.parked.map(({ body, reason, sinks }) => [body, reason, sinks]),
      [
        ['replayed', 'unwanted', []],
        ['for a sink that is gone', 'unwanted', ['other']],
      ],
    );
    assert.deepEqual([total('unwanted_total'), total('parked_total')], [1, 2]);
    assert.equal(pipeline.state().held, 0);
  });
}

test('a revoked message that keeps timing out is let go unacked, so that its queue is consumed again', async () => {
  const { pipeline, pubsub, bigquery, source, deliver, total, pass } = rig();
  const delivery = deliver('a', { park: async () => false });
  const timeout = { ...DOWN, suspicion: { odds: 'unlikely', reason: 'timeout', detail: '' } };
  await pass(10);
  await pubsub.writes[0].answer(ACCEPTED);
  await bigquery.writes[0].answer(timeout);
  delivery.revoked = true;
  await pass(100);
  await bigquery.writes[0].answer(timeout);
  assert.deepEqual([pipeline.state().held, source.acked, total('parked_total')], [0, [], 0]);
});

test('stopping cuts a pause short, and requeues what is left at the deadline', async () => {
  const { pipeline, pubsub, bigquery, source, deliver, pass } = rig({ maxMessages: 1 });
  for (const body of 'ab') deliver(body);
  await pass(0);
  while (pubsub.writes.length) await pubsub.writes[0].answer(ACCEPTED);
  while (bigquery.writes.length) await bigquery.writes[0].answer(DOWN);
  const deadline = new AbortController();
  const stopped = pipeline.stop(deadline.signal);
  await bigquery.writes[0].answer(ACCEPTED);
  await pass(5000);
  assert.equal(source.closed, false);
  deadline.abort();
  await stopped;
  assert.deepEqual([source.acked, source.closed], [['a'], true]);
});

test('a health summary covers the time since the previous one', async () => {
  const { pipeline, eventLog, entries, pubsub, bigquery, source, deliver, pass } = rig();
  deliver('a');
  await pass(10);
  for (const sink of [pubsub, bigquery]) await sink.writes[0].answer(ACCEPTED);
  eventLog.summarize(pipeline.state());
  source.state.problem = 'events does not exist';
  eventLog.summarize(pipeline.state());
  assert.deepEqual(
    entries.map(({ severity, message }) => `${severity} ${message}`),
    [
      'INFO events: in five minutes, delivered 1 and parked 0; holding 0. Healthy.',
      'WARNING events: in five minutes, delivered 0 and parked 0; holding 0. events does not exist',
    ],
  );
});

test('batches again after a refusal that comes late, when the sink has already recovered', async () => {
  const { bigquery, deliver, pass } = rig();
  const answer = (body, outcome) => bigquery.writes.find(({ bodies }) => bodies[0] === body).answer(outcome);
  for (const body of ['a', 'bad']) {
    deliver(body);
    await pass(10);
  }
  await answer('a', DOWN);
  await pass(100);
  await answer('a', ACCEPTED);
  await answer('bad', suspecting('possible'));
  deliver('b');
  await pass(10);
  await answer('b', ACCEPTED);
  await answer('bad', suspecting('possible'));
  for (const body of 'cd') deliver(body);
  await pass(10);
  assert.deepEqual(bigquery.writes[0].bodies, ['c', 'd']);
});

for (const [how, failure] of [
  ['times out', suspecting('unlikely')],
  ['fails', DOWN],
]) {
  test(`the search for a good message gets past a newest one that always ${how}`, async () => {
    const { pubsub, bigquery, source, deliver, pass } = rig();
    const outcomes = { bad: suspecting('possible'), good: ACCEPTED, cursed: failure };
    deliver('bad');
    await pass(10);
    for (const body of ['good', 'cursed']) deliver(body);
    for (let i = 0; i < 8; i++) {
      for (const write of [...bigquery.writes]) await write.answer(outcomes[write.bodies.at(-1)]);
      for (const write of [...pubsub.writes]) await write.answer(ACCEPTED);
      await pass(5000);
    }
    assert.deepEqual([source.acked, source.parked.map(({ body }) => body)], [['good'], ['bad']]);
  });
}

test("an error's message stays out of the log, even where it reads like a stack", async () => {
  const pubsub = ({ body }) => assert.fail(`Cannot read ${body}`);
  const { entries, deliver, pass } = rig({ wants: { pubsub } });
  deliver('Exception in thread main\n    at secret (Main.java:1)');
  await pass(10);
  assert.match(entries[0].stack, /at .*pipeline\.unit\.ts/);
  assert.doesNotMatch(JSON.stringify(entries), /secret/);
});

test('a replay whose table is gone is not sent again to the topic that has it', async () => {
  const { pubsub, source, deliver, pass } = rig({ wants: { bigquery: () => false } });
  deliver('a', { replay: { sinks: ['old'] }, needs: (sink) => sink === 'bigquery' });
  await pass(10);
  assert.deepEqual(
    [pubsub.writes, source.parked.map(({ reason, sinks }) => [reason, sinks])],
    [[], [['unwanted', ['old']]]],
  );
});
