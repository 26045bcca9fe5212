// Who gets which process, with stand-ins for the processes and a clock that the test moves.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setImmediate } from 'node:timers/promises';
import { GAVE_WAY, Pool } from '../../../lib/transform/pool.ts';

function setUp() {
  const ticks = new Set();
  const clock = { every: (_, tick) => ticks.add(tick) && { cancel: () => ticks.delete(tick) } };
  const pool = new Pool(
    () => ({
      isAlive: true,
      end(ended) {
        Object.assign(this, { isAlive: false, ended }).answer?.();
      },
    }),
    clock,
  );

  /** A batch that has a `runner` once it has its turn, and lasts until that answers. */
  async function begin({ wasSlow = false, isRunning = true } = {}) {
    const batch = { wasSlow, crashed: false };
    void pool.use(batch, (runner) => {
      batch.runner = runner;
      return new Promise((answer) => Object.assign(runner, { answer, isRunning }));
    });
    await setImmediate();
    return batch;
  }
  async function tick(count) {
    for (let n = 0; n < count; n++) {
      for (const each of [...ticks]) each();
      await setImmediate();
    }
  }
  return { begin, tick };
}

test('the second of two slow batches gives way, but only to a pipeline that waits', async () => {
  const { begin, tick } = setUp();
  const [first, second] = [await begin(), await begin()];
  await tick(10);
  assert.ok(second.runner.isAlive);
  const third = await begin();
  await tick(1);
  assert.deepEqual([first.runner.isAlive, second.runner.ended, second.wasSlow], [true, GAVE_WAY, true]);
  assert.ok(third.runner.isAlive);
});

for (const [name, count, isRunning] of [
  ['a batch of the usual length', 2, true],
  ['a process that is slow to start', 10, false],
]) {
  test(`${name} does not give way`, async () => {
    const { begin, tick } = setUp();
    const [, second, third] = [await begin({ isRunning }), await begin({ isRunning }), await begin()];
    await tick(count);
    assert.deepEqual([second.runner.isAlive, third.runner], [true, undefined]);
  });
}

test('a pipeline is slow if its batch took long or cost a process, until a batch is quick', async () => {
  const { begin, tick } = setUp();
  for (const [wasSlow, count, how, expected] of [
    [false, 3, 'answer', true],
    [false, 0, 'end', true],
    [true, 0, 'answer', false],
  ]) {
    const batch = await begin({ wasSlow });
    await tick(count);
    batch.runner[how]();
    await setImmediate();
    assert.equal(batch.wasSlow, expected);
  }
});

test('slow pipelines take turns, and leave alone the process that the others use', async () => {
  const { begin } = setUp();
  const quick = await begin();
  quick.runner.answer();
  await setImmediate();
  const [first, second] = [await begin({ wasSlow: true }), await begin({ wasSlow: true })];
  assert.equal(second.runner, undefined);
  first.runner.end();
  await setImmediate();
  second.runner.end();
  await setImmediate();
  assert.equal((await begin()).runner, quick.runner);
  assert.ok(quick.runner.isAlive);
});
