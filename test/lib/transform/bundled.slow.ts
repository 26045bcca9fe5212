// Bundles in a real process: what they may be made of, where their errors point, and what they cannot reach.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { promisify } from 'node:util';
import { systemClock } from '../../../lib/clock.ts';
import { bundleTransform } from '../../../lib/transform/bundle.ts';
import { Transforms } from '../../../lib/transform/index.ts';
import { folderWith } from '../../support/files.ts';
import { message } from '../../support/messages.ts';
import { BARE_ENV } from '../../support/worker.ts';
import { byKey, load, runAll } from './support.ts';

const ROOT = join(import.meta.dirname, '../../..');
const keyed = (key) => message('1', { routingKey: String(key) });
const outcomeOf = (result) => (result[0] ? JSON.parse(result[0].body) : `${result.reason} ${result.detail}`);
const giving = (imports, value) => `${imports}\nexport default () => ({ value: ${value} });`;
const SPEC = { sinks: [], timeoutMs: 20_000 };
const TEXT = 'Köln;1\n"`${a}`\\n";2\n';

for (const [name, files, expected] of [
  [
    'TypeScript that does not erase',
    {
      'a.ts': giving(
        `import { Transform } from 'millrace'; import { Kind, Money } from './kinds'; import old from './old.cts';
        import view from './view';
        const twice = (method) => function () { return 2 * method.call(this); };
        class Order { static self = Order; constructor(private n: number) {} @twice total() { return this.n; } }`,
        '[Kind[1], Money.cents, old, view, new Order(2).total(), Order.name]',
      ),
      'kinds/index.ts': 'export enum Kind { A, B }\nexport namespace Money { export const cents = 100; }',
      'old.cts': "import path = require('node:path'); export = path.basename('a/b');",
      'view.tsx': 'const React = { createElement: (tag: string) => tag }; export default <p />;',
    },
    ['B', 100, 'b', 'p', 4, 'Order'],
  ],
  [
    'the older decorators, if tsconfig.json asks for them',
    {
      'a.ts': giving('const seen = []; const note = (_, key) => { seen.push(key); }; class A { @note b = 1 }', 'seen'),
      'tsconfig.json': '\ufeff{ "compilerOptions": { "experimentalDecorators": true } }',
    },
    ['b'],
  ],
  [
    'packages of both kinds, and their optional parts',
    {
      'a.ts': giving(
        "import a from 'common'; import b from 'modern'; import c from 'named'; import d from 'compiled';",
        '[a, b, c.name, d]',
      ),
      'node_modules/common/index.js': `let fast; try { fast = require('./fast.node'); } catch {}
        exports.later = () => require('absent'); module.exports = fast ?? require('path').basename('a/b');`,
      'node_modules/common/fast.node': '\0',
      'node_modules/modern/package.json': '{"type": "module", "exports": "./a.js"}',
      'node_modules/modern/a.js': Buffer.from("// ©\nimport d from 'compiled'; export default d.default;", 'latin1'),
      'node_modules/named/index.js': 'exports.__esModule = true; exports.name = "c";',
      'node_modules/compiled/index.js': 'exports.__esModule = true; exports.default = "d";',
    },
    ['b', 'd', 'c', 'd'],
  ],
  [
    'top-level await, and a first line for the shell',
    {
      'a.mjs': giving(
        "#!/usr/bin/env node\nconst { sep } = await import('node:' + 'path'.slice(0)); const b = await import('./b.js');",
        '[sep, b.default]',
      ),
      'b.js': 'export default await Promise.resolve(1);',
    },
    ['/', 1],
  ],
  [
    'a file that declares require and __dirname itself',
    {
      'a.js': giving(
        `import { createRequire } from 'node:module'; import { fileURLToPath } from 'node:url';
        const require = createRequire(import.meta.url); const __dirname = fileURLToPath(new URL('.', import.meta.url));`,
        "require('node:path').isAbsolute(__dirname)",
      ),
    },
    true,
  ],
  [
    'text, JSON and bytes, as people save them',
    {
      'a.ts': giving(
        `import a from './a.csv'; import b from './b.TSV'; import c from './c.sql' with { type: 'text' };
        import d from './d.json'; import e, { city } from './e.JSON'; import f from './d.json' with { type: 'text' };
        import g from './g.bin' with { type: 'bytes' };`,
        '[a, b, c, d, e, city, f, [...g]]',
      ),
      'a.csv': `\ufeff${TEXT.replaceAll('\n', '\r\n')}`,
      'b.TSV': Buffer.from(`\ufeff${TEXT}`, 'utf16le'),
      'c.sql': TEXT,
      'd.json': '\ufeff[1]\r\n',
      'e.JSON': Buffer.from('\ufeff{"city": "Köln"}', 'utf16le').swap16(),
      'g.bin': Buffer.from([0, 255, 13, 10]),
    },
    [TEXT, TEXT, TEXT, [1], { city: 'Köln' }, 'Köln', '[1]\n', [0, 255, 13, 10]],
  ],
]) {
  test(`runs ${name}`, async (t) => {
    const { runAll } = await load(t, files);
    assert.deepEqual((await runAll([keyed(0)])).map(outcomeOf), [expected]);
  });
}

test('errors name the user’s own file and line, also from a bundle with nothing beside it', async (t) => {
  const cases = byKey(['  throw new Error("Own");', 'check();', 'fail();', 'null.a;', 'spin();']);
  const folder = folderWith(t, {
    'shop.ts': `import { check, spin } from './lib/rules'; import fail from 'failing'; ${cases['shop.ts']}`,
    'lib/rules.ts': `enum Kind { A, B, C }

export function check() {
    throw new Error(Kind[0]);
}
export function spin() {
  let n = 0;
  for (;;) n++;
}`,
    'node_modules/failing/index.js': '\n\nmodule.exports = () => { throw new Error("Theirs"); };',
  });
  const { code } = await bundleTransform(join(folder, 'shop.ts'));
  const { runAll } = await load(t, { 'shop.ts': code }, { timeoutMs: 500 });
  const outcomes = (await runAll([0, 0, 1, 2, 3, 4].map(keyed))).map(outcomeOf);
  assert.deepEqual(
    outcomes.map((each) => each.split(': ')[0]),
    [
      'transform_error shop.ts:2:21',
      'transform_error shop.ts:2:21',
      'transform_error rules.ts:4:11',
      'transform_error shop.ts:4:13',
      'transform_error shop.ts:5:18',
      'transform_timeout rules.ts:8',
    ],
  );
});

test('what would not be deployed cannot be reached, and the error says what to do', async (t) => {
  const elsewhere = folderWith(t, { 'global.js': '' });
  const cases = [
    ["fs.readFileSync('package.json');", /ENOENT.*import the file/],
    ["fs.readFileSync((process.env.PWD ?? '') + '/package.json');", /ENOENT.*import the file/],
    ["fs.readFileSync(new URL('rates.csv', import.meta.url));", /ENOENT.*import the file/],
    ["fs.readFileSync(import.meta.dirname + '/rates.csv');", /ENOENT.*import the file/],
    ["fs.readFileSync(__dirname + '/rates.csv');", /ENOENT.*import the file/],
    ["createRequire(import.meta.url)('./b.js');", /Cannot find module '.\/b.js'; .*fixed name/],
    ["require(['zod'][0]);", /Cannot find module 'zod'; .*fixed name/],
    ["require(['global'][0]);", /Cannot find module 'global'; .*fixed name/],
    ["require('languages')('8');", /not found in bundle: .\/lib\/8.js; .*fixed name/],
    ["require('native');", /a\.node is a native addon/],
    ["process.dlopen({}, 'a.node');", /a native addon cannot be deployed/],
  ];
  const imports = "import fs from 'node:fs'; import { createRequire } from 'node:module';";
  const files = {
    'shop.ts': imports + byKey(cases.map(([line]) => line))['shop.ts'],
    'rates.csv': '',
    'b.js': '',
    'node_modules/languages/index.js': "module.exports = (name) => require('./lib/' + name + '.js');",
    'node_modules/languages/lib/en.js': '',
    'node_modules/native/index.js': "require('./a.node');",
    'node_modules/native/a.node': '\0',
  };
  const { runAll } = await load(t, files, {}, { PWD: ROOT, NODE_PATH: elsewhere });
  const outcomes = (await runAll(cases.map((_, index) => keyed(index)))).map(outcomeOf);
  for (const [index, [, expected]] of cases.entries()) {
    assert.match(String(outcomes[index]), new RegExp(`^transform_error shop.ts:${index + 2}:.*${expected.source}`));
  }
  const dynamic = { 'a.ts': giving("\nawait import(['./b.js'][0]);", 1), 'b.js': '' };
  await assert.rejects(
    load(t, dynamic),
    /a\.ts: cannot be loaded: Cannot find module '.\/b.js'; .*fixed name.*a\.ts:2/,
  );
});

test('5 MB of real packages run in one process, and name the calling line', async (t) => {
  const packages = ['zod', 'yaml', 'mongodb', 'fast-check', 'ajv', 'protobufjs', 'express', 'mqtt', 'pino', 'rhea'];
  const imports = packages.map((name, index) => `import * as p${index} from '${name}';`).join('');
  const lines = ['return { value: process.pid };', 'p0.string().parse(1);', 'return { value: p1.parse("a: 1") };'];
  const kept = `globalThis.kept = [${packages.map((_, index) => `p${index}`)}];`;
  const folder = folderWith(t, { 'shop.ts': imports + kept + byKey(lines)['shop.ts'] });
  symlinkSync(join(ROOT, 'node_modules'), join(folder, 'node_modules'));
  const { code } = await bundleTransform(join(folder, 'shop.ts'));
  assert.ok(code.length > 5_000_000, `${code.length}`);
  const { runAll } = await load(t, { 'shop.ts': code });
  const outcomes = (await runAll([0, ...Array(2000).fill(1), 2, 0].map(keyed))).map(outcomeOf);
  assert.match(outcomes[1], /^transform_error shop.ts:3:\d+: ZodError/);
  assert.deepEqual(outcomes.slice(-2), [{ a: 1 }, outcomes[0]]);
});

test('transforms that do not fit one process together still load and run', async (t) => {
  const large = giving('const table = new Array(11e6).fill(0.5);', 'table.length');
  const folder = folderWith(t, { 'a.ts': large, 'b.ts': large });
  const transforms = new Transforms(BARE_ENV, systemClock);
  t.after(() => transforms.close());
  const loaded = [];
  for (const name of ['a.ts', 'b.ts']) loaded.push(await transforms.load({ file: join(folder, name), ...SPEC }));
  for (const each of loaded) assert.deepEqual((await runAll(each, [keyed(0)])).map(outcomeOf), [11e6]);
});

test('esbuild’s process ends with each build, and a bundle does not load esbuild', async (t) => {
  const file = join(folderWith(t, { 'a.ts': giving('', 1) }), 'a.ts');
  const program = `const { bundleTransform } = require('./lib/transform/bundle.ts');
    require('node:diagnostics_channel').subscribe('child_process', ({ process }) => process.on('exit', () => (ended = true)));
    let ended = false;
    bundleTransform(process.argv[1]).then(() => {
      const isLoaded = Object.keys(require.cache).some((path) => path.includes('esbuild'));
      const timer = setInterval(() => (ended || !isLoaded) && (clearInterval(timer), console.log(isLoaded)), 10);
    });`;
  const loadsEsbuild = async () => {
    const options = { cwd: ROOT, env: BARE_ENV, timeout: 30_000 };
    return (await promisify(execFile)(process.execPath, ['--eval', program, file], options)).stdout.trim();
  };
  assert.equal(await loadsEsbuild(), 'true');
  writeFileSync(file, (await bundleTransform(file)).code);
  assert.equal(await loadsEsbuild(), 'false');
});
