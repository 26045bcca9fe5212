// What a transform that leaks or loops does to its process, and to the pipelines that share it.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { systemClock } from '../../../lib/clock.ts';
import { Transforms } from '../../../lib/transform/index.ts';
import { folderWith } from '../../support/files.ts';
import { message } from '../../support/messages.ts';
import { BARE_ENV } from '../../support/worker.ts';
import { runAll } from './support.ts';

const CODE = `const kept = [];
export default ({ routingKey, value }) => {
  if (routingKey === 'leak') kept.push(Buffer.alloc(value, 1));
  if (routingKey === 'hoard') for (let n = 0; n < 100; n++) kept.push(Buffer.alloc(1e7, 1));
  if (routingKey === 'exit') process.exit(3);
  while (routingKey === 'loop');
  return { value: process.pid };
};`;

async function setUp(t) {
  const folder = folderWith(t, { 'shop.js': CODE, 'other.js': CODE });
  const warnings = [];
  const transforms = new Transforms(BARE_ENV, systemClock, { warn: (text) => warnings.push(text) });
  t.after(() => transforms.close());
  const load = (file, timeoutMs) => transforms.load({ file: join(folder, file), sinks: [], timeoutMs });
  /** Each outcome is the id of the process that ran the message, or the reason to park it. */
  async function pipeline(file, timeoutMs = 20_000) {
    const transform = await load(file, timeoutMs);
    return async (keys, value = 0) => {
      const messages = keys.map((routingKey) => message(String(value), { routingKey }));
      return (await runAll(transform, messages)).map((result) => result.reason ?? Number(result[0].body));
    };
  }
  return { load, pipeline, warnings };
}

for (const [name, count, bytes] of [
  ['slowly', 1000, 500_000],
  ['within one batch', 12, 50_000_000],
]) {
  test(`a transform that leaks Buffers ${name} has its process replaced, and nothing is parked`, async (t) => {
    const { pipeline, warnings } = await setUp(t);
    await pipeline('other.js');
    const outcomes = await (await pipeline('shop.js'))(Array(count).fill('leak'), bytes);
    assert.deepEqual(outcomes.filter(Number.isInteger), outcomes);
    for (const [pid, ran] of Map.groupBy(outcomes, Number)) {
      assert.ok(ran.length * bytes < 300e6, `${pid} ran ${ran.length}`);
    }
    assert.match(warnings[0], /^other.js, shop.js: .* was replaced\. Look for .* limit its size/);
    assert.deepEqual(warnings, [...new Set(warnings)]);
  });
}

test('one call that allocates too many Buffers costs only its own message', async (t) => {
  const run = await (await setUp(t)).pipeline('shop.js');
  const outcomes = await run(['good', 'hoard', 'good']);
  assert.deepEqual(
    outcomes.map((each) => Number.isInteger(each) || each),
    [true, 'transform_crash', true],
  );
});

test('after a crash a pipeline gets a new process, not one that a neighbour may have filled', async (t) => {
  const { pipeline } = await setUp(t);
  const [a, b, c] = [await pipeline('shop.js'), await pipeline('shop.js'), await pipeline('other.js')];
  assert.deepEqual(await a(['exit']), ['transform_crash']);
  const used = (await Promise.all([b(['good']), c(['good'])])).flat();
  assert.notEqual(used[0], used[1]);
  assert.ok(!used.includes((await a(['good']))[0]));
});

test('pipelines that loop take turns in one process, and a neighbour keeps the other', async (t) => {
  const { pipeline, warnings } = await setUp(t);
  const loopers = await Promise.all([1, 2, 3].map(() => pipeline('shop.js', 1000)));
  const neighbour = await pipeline('other.js');
  const loopOnce = () => Promise.all(loopers.map((run) => run(['loop'])));
  assert.deepEqual((await loopOnce()).flat(), Array(3).fill('transform_timeout'));

  const pids = new Set(await neighbour(['good']));
  let isLooping = true;
  const looped = loopOnce().finally(() => (isLooping = false));
  while (isLooping) {
    pids.add((await neighbour(['good']))[0]);
    await systemClock.pause(50);
  }
  assert.deepEqual((await looped).flat(), Array(3).fill('transform_timeout'));
  assert.equal(pids.size, 1);
  assert.deepEqual(warnings, []);
});

test('a pipeline is back among the quick ones after one message that loops', async (t) => {
  const { pipeline } = await setUp(t);
  const [once, always] = [await pipeline('shop.js', 500), await pipeline('other.js', 600_000)];
  const [, looped, pid] = await once(['good', 'loop', 'good']);
  assert.equal(looped, 'transform_timeout');
  always(['loop']).catch(() => {});
  await systemClock.pause(1000);
  // Had it stayed slow, it would wait for that loop's end.
  assert.notEqual((await once(['good']))[0], pid);
});

test('from the first loop on, a neighbour need not wait for a time limit', async (t) => {
  const { pipeline } = await setUp(t);
  const loopers = await Promise.all([1, 2, 3].map(() => pipeline('shop.js', 600_000)));
  const neighbour = await pipeline('other.js');
  for (const run of loopers) run(['loop']).catch(() => {});
  assert.ok(Number.isInteger((await neighbour(['good']))[0]));
});

test('a batch that gave way is not taken for a crash, so it is tried again whole', async (t) => {
  const { load, pipeline } = await setUp(t);
  const [first, second] = [await pipeline('shop.js', 3000), await load('shop.js', 600_000)];
  const neighbour = await pipeline('other.js');
  const [loop, good] = ['loop', 'good'].map((routingKey) => message('0', { routingKey }));
  const looped = first(['loop']);
  await systemClock.pause(1000);
  const [results] = await Promise.all([second.run([loop, good]), neighbour(['good']), looped]);
  assert.deepEqual(results, []);
  assert.equal((await second.run([good, good])).length, 2);
});

test('Buffers that several files fill as they load are no leak, though together they pass the limit', async (t) => {
  const code = 'const table = Buffer.alloc(6e7, 1); export default () => ({ value: process.pid + table[0] });';
  const folder = folderWith(t, { 'a.js': code, 'b.js': code, 'c.js': code, 'd.js': code });
  const transforms = new Transforms(BARE_ENV, systemClock);
  t.after(() => transforms.close());
  const bodies = new Set();
  for (const name of 'abcd') {
    const transform = await transforms.load({ file: join(folder, `${name}.js`), sinks: [], timeoutMs: 20_000 });
    for (const [{ body }] of await runAll(transform, [message('1')])) bodies.add(body);
  }
  assert.equal(bodies.size, 1);
});
