import assert from 'node:assert/strict';
import { rmSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { test } from 'node:test';
import { folderWith } from '../../support/files.ts';
import { message } from '../../support/messages.ts';
import { until } from '../../support/wait.ts';
import { rig } from '../pipeline/rig.ts';
import { byKey, load } from './support.ts';

const keyed = (key) => message('1', { routingKey: String(key) });
const outcomeOf = (result) => result[0]?.body ?? `${result.reason} ${result.detail}`;

for (const [name, line, expected, timeoutMs] of [
  ['an endless loop', 'for (let n = 0; ; n++) message.n = n;', /^transform_timeout shop.ts:2: .* over 0.5 s/, 500],
  ['a runaway pattern', '/(a+)+$/.test("a".repeat(99) + "b");', /^transform_timeout shop.ts/, 500],
  [
    'a wait that never ends',
    'Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);',
    /^transform_timeout/,
    500,
  ],
  ['an array that outgrows the heap', 'for (const all = []; ; ) all.push(1);', /^transform_crash .*160 MiB/, 20_000],
  ['an exit', 'process.exit(3);', /^transform_crash .*exit code 3/, 20_000],
]) {
  test(`${name} costs only its own message`, async (t) => {
    const { runAll } = await load(t, byKey([line]), { timeoutMs });
    const [before, bad, ...after] = (await runAll(['good', 0, 'good', 'good'].map(keyed))).map(outcomeOf);
    assert.deepEqual([before, ...after], ['1', '1', '1']);
    assert.match(bad, expected);
  });
}

test('a process that is killed costs no message, and neither does a late error of the transform’s', async (t) => {
  const late = 'setTimeout(() => { throw new Error("late"); }); Promise.reject(1); return { value: process.pid };';
  const { runAll } = await load(t, byKey([late]));
  const [first, second] = [outcomeOf((await runAll([keyed(0)]))[0]), outcomeOf((await runAll([keyed(0)]))[0])];
  assert.equal(first, second);
  process.kill(Number(first), 'SIGKILL');
  assert.deepEqual((await runAll([keyed('good')])).map(outcomeOf), ['1']);
});

test('one pipeline’s loop does not hold up another’s transform', async (t) => {
  const { transform, transforms, folder } = await load(t, byKey(['for (;;);']), { timeoutMs: 600_000 });
  const looping = transform.run([keyed(0)]);
  const other = await transforms.load({ file: join(folder, 'shop.ts'), sinks: [], timeoutMs: 20_000 });
  assert.deepEqual((await other.run([keyed('good')])).map(outcomeOf), ['1']);
  transforms.close();
  assert.deepEqual(await looping, []);
});

test('a process that replaces another runs the code that was first loaded', async (t) => {
  const { runAll, folder } = await load(t, byKey(['return { value: process.pid };']));
  writeFileSync(join(folder, 'shop.ts'), 'export default () => ({ value: "edited" });');
  process.kill(Number(outcomeOf((await runAll([keyed(0)]))[0])), 'SIGKILL');
  assert.deepEqual((await runAll([keyed('good')])).map(outcomeOf), ['1']);
});

test('a transform that can no longer be loaded holds its messages, and says so', async (t) => {
  const SECRET = join(folderWith(t, { secret: '' }), 'secret');
  const reading = "import { readFileSync } from 'node:fs'; readFileSync(process.env.SECRET);";
  const files = { 'shop.ts': reading + byKey(['return { value: process.pid };'])['shop.ts'] };
  const { transform, runAll } = await load(t, files, {}, { SECRET });
  rmSync(SECRET);
  process.kill(Number(outcomeOf((await runAll([keyed(0)]))[0])), 'SIGKILL');
  const { deliver, pipeline, source, pass, pubsub, entries } = rig({ transform });
  deliver('m', { message: keyed('good') });
  await until(() => pipeline.state().problems.length > 0);
  assert.match(entries[0].message, /shop.ts: cannot be loaded: ENOENT.*Holding/);

  writeFileSync(SECRET, '');
  await until(() => pass(1000).then(() => pubsub.writes.length > 0));
  assert.deepEqual([source.parked, pipeline.state().problems], [[], []]);
});

const ONE = 'export default () => ({ value: 1 });';
for (const [name, files] of Object.entries({
  'TypeScript with imports of every kind, in a CommonJS project': {
    'shop.ts': `import type { Transform } from 'millrace';
import { hash } from 'node:crypto';
import { one } from './lib/one.ts';
import old from './old.cjs';
import data from './data.json' with { type: 'json' };
import installed from 'installed';
export default (() => ({ value: hash && one * old * data.n * installed })) satisfies Transform;`,
    'lib/one.ts': 'export const one: number = 1;',
    'old.cjs': 'module.exports = require("./older.js");',
    'older.js': 'module.exports = 1;',
    'data.json': '{"n": 1}',
    'package.json': '{"type": "commonjs"}',
    'node_modules/installed/index.js': 'module.exports = 1;',
  },
  'CommonJS in a module project': {
    'a.js': 'module.exports = () => ({ value: 1 });',
    'package.json': '{"type":"module"}',
  },
  'a compiler’s CommonJS': { 'a.cjs': 'exports.__esModule = true; exports.default = () => ({ value: 1 });' },
  'a file saved as UTF-16 with CRLF': { 'a.ts': Buffer.from(`\ufeff// é\r\n${ONE}\r\n`, 'utf16le') },
  'a file under node_modules': { 'node_modules/shared/a.ts': ONE },
})) {
  test(`loads ${name}`, async (t) => {
    const { runAll, transform } = await load(t, files);
    assert.deepEqual((await runAll([keyed(0)])).map(outcomeOf), ['1']);
    assert.equal(basename(transform.files[0]), basename(Object.keys(files)[0]));
  });
}

for (const [files, expected] of [
  [{ 'a.ts': `import './b.ts';\n${ONE}`, 'b.ts': '\nthrow new Error("No key");' }, /No key \(b\.ts:2:\d+\)/],
  [{ 'a.ts': 'export function transform() {}' }, /no function as its default export/],
  [{ 'a.ts': 'export default async () => null;' }, /no async/],
  [{ 'a.ts': 'process.exit(2);' }, /exit code 2\) while it was loading/],
]) {
  test(`refuses at load: ${expected.source}`, (t) =>
    assert.rejects(load(t, files), { code: 'invalid_input', message: expected }));
}
