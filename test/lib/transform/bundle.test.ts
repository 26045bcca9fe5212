// What goes into a bundle, and what is refused. bundled.slow.ts runs them.
import assert from 'node:assert/strict';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { symlinkSync, truncateSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { test } from 'node:test';
import { bundleTransform } from '../../../lib/transform/bundle.ts';
import { folderWith } from '../../support/files.ts';

const ONE = 'export default () => ({ value: 1 });';

const PROJECT = {
  'transforms/index.ts': `import type { Transform } from 'millrace';
import { Kind } from '../index';
import rates from './rates.csv';
import data from './data.json';
import compiled from './compiled.js';
import common from 'common';
import modern from 'modern';
class Order { field; }
export default () => ({ value: [\`a
b\`, Kind, rates, data, compiled, common, modern, new Order(), process.env.NODE_ENV] });
`,
  'millrace.yaml': '',
  'index.ts': 'export enum Kind { A }\nexport default class {}\n',
  'transforms/rates.csv': 'EUR,1\nUSD,2\n',
  'transforms/data.json': '{\n"a": 1\n}\n',
  'transforms/compiled.js': 'exports.__esModule = true;\nexports.default = 1;\n//# sourceMappingURL=compiled.js.map\n',
  'transforms/compiled.js.map': '{"version":3,"sources":["/home/someone/compiled.ts"],"mappings":"AAAA"}',
};
const PACKAGES = {
  'node_modules/common/package.json': '{"main": "main.js"}',
  'node_modules/common/main.js':
    "/*! A licence,\nof two lines. */\nmodule.exports = (name) => require('./locale/' + name + '.js');\n",
  'node_modules/common/locale/en.js': 'module.exports = __dirname;\n',
  'node_modules/modern/package.json': '{"type": "module", "exports": "./index.js"}',
  'node_modules/modern/index.js': 'export default import.meta.url;\n',
};

const under = (folder, files, change = (text) => text) =>
  Object.fromEntries(Object.entries(files).map(([name, text]) => [join(folder, name), change(text)]));

test('a project gives the same bytes and files wherever it lies, and however it was checked out', async (t) => {
  const root = folderWith(t, {
    ...under('plain', { ...PROJECT, ...PACKAGES }),
    ...under('crlf', { ...PROJECT, ...PACKAGES }, (text) => text.replaceAll('\n', '\r\n')),
    ...under('José/deeper/other', { ...PROJECT, ...PACKAGES }),
    'José/package.json': '{"type": "module", "sideEffects": false}',
    'José/tsconfig.json': '{"compilerOptions": {"useDefineForClassFields": false, "paths": {"common": ["./a.js"]}}}',
    'José/a.js': '',
    ...under('shared', PROJECT),
    ...under('José/store', PACKAGES),
  });
  symlinkSync(join(root, 'José/deeper/other'), join(root, 'link'));
  symlinkSync(join(root, 'José/store/node_modules'), join(root, 'shared/node_modules'));
  const bundleOf = async (folder) => {
    const { code, files } = await bundleTransform(join(root, folder, 'transforms/index.ts'));
    return { code, files: files.map((file) => relative(join(root, folder), file)) };
  };

  const plain = await bundleOf('plain');
  const unread = ['millrace.yaml', 'transforms/compiled.js.map'];
  const read = Object.keys({ ...PROJECT, ...PACKAGES }).filter((name) => !unread.includes(name));
  assert.deepEqual(plain.files.toSorted(), read.toSorted());
  assert.match(plain.code, /process\.env\.NODE_ENV/);
  const map = JSON.parse(atob(plain.code.split('base64,').at(-1)));
  assert.deepEqual(new Set(map.sources), new Set(['', 'index.ts', 'rates.csv', 'compiled.js']));
  for (const folder of ['crlf', 'José/deeper/other', 'link', 'shared']) {
    assert.deepEqual(await bundleOf(folder), plain, folder);
  }
});

test("the project's tsconfig.json is read, and is listed with those that it extends", async (t) => {
  const files = {
    'src/a.ts': "import one from '@/one'; export default () => one;",
    'lib/one.ts': 'export default "aliased";',
    'tsconfig.json': '{\n// "extends": "./old",\n"extends": ["./base", "preset"],\n}',
    'base.json': '{"compilerOptions": {"paths": {"@/*": ["./lib/*"]}}}',
    'node_modules/preset/tsconfig.json': '{}',
    'package.json': '{}',
  };
  const folder = folderWith(t, { ...files, 'old.json': '{}' });
  const bundle = await bundleTransform(join(folder, 'src/a.ts'));
  assert.match(bundle.code, /"aliased"/);
  assert.deepEqual(new Set(bundle.files.map((file) => relative(folder, file))), new Set(Object.keys(files)));
});

test('a bundle is its own bundle', async (t) => {
  const file = join(folderWith(t, { 'a.cjs': 'module.exports = () => null;' }), 'a.cjs');
  const { code } = await bundleTransform(file);
  writeFileSync(file, code);
  assert.deepEqual(await bundleTransform(file), { code, files: [file], consulted: [] });
});

test('transforms can be bundled at the same time', async (t) => {
  const folder = folderWith(t, { 'a.ts': ONE, 'b.ts': 'export default (', 'c.ts': `import 'node:fs'; ${ONE}` });
  const all = await Promise.allSettled(['a.ts', 'b.ts', 'c.ts'].map((name) => bundleTransform(join(folder, name))));
  assert.deepEqual(
    all.map(({ status }) => status),
    ['fulfilled', 'rejected', 'fulfilled'],
  );
});

test('a Ctrl-C that reaches esbuild’s process does not fail the build', async (t) => {
  const started = [];
  const interrupt = ({ process }) => started.push(process) === 1 && process.once('spawn', () => process.kill('SIGINT'));
  subscribe('child_process', interrupt);
  t.after(() => unsubscribe('child_process', interrupt));
  assert.match((await bundleTransform(join(folderWith(t, { 'a.ts': ONE }), 'a.ts'))).code, /value: 1/);
  assert.equal(started.length, 2);
});

const uses = (path) => `\nimport b from '${path}';\nexport default () => b;`;
for (const [files, expected] of [
  [{ 'b.ts': '' }, /a\.ts: does not exist; its path starts at the config's folder/],
  [{ 'a.ts': `\n\nconst a = ;\n${ONE}` }, /a\.ts:3: Unexpected ";"/],
  [{ 'a.ts': uses('./lib/b'), 'lib/b.js': '\r\nconst b = ;' }, /lib\/b\.js:2: Unexpected ";"/],
  [{ 'a.ts': uses('./b.json'), 'b.json': '{\n"a": 1,\n}' }, /b\.json:2: JSON does not support trailing commas/],
  [{ 'a.ts': uses('./b') }, /a\.ts:2: Could not resolve "\.\/b"; check the path/],
  [{ 'a.ts': uses('absent') }, /a\.ts:2: Could not resolve "absent"; install the package/],
  [{ 'a.ts': uses('./b'), 'b.ts': 'export {}' }, /a\.ts:2: No matching export in "b\.ts"/],
  [{ 'a.ts': "import { createWorker } from 'millrace'; createWorker();" }, /a\.ts:1: .*only its types/],
  [{ 'a.ts': 'class A { b(@c d) {} }' }, /a\.ts:1: .*set experimentalDecorators in a tsconfig\.json/],
  [{ 'a.ts': ONE, 'tsconfig.json': '{\n"a" 1}' }, /^\S+ test \w+\/tsconfig\.json:2: Expected ":"/],
  [{ 'a.ts': uses('./b.node'), 'b.node': '\0' }, /a\.ts:2: \.\/b\.node is a native addon/],
  [{ 'a.ts': uses('./b.csv'), 'b.csv': Buffer.from('Köln', 'latin1') }, /b\.csv: is not UTF-8 text; save it as UTF-8/],
  [
    { 'a.ts': uses('b'), 'node_modules/b/index.js': "export { default } from 'c';" },
    /a\.ts: imports a package with a fault: .*b\/index\.js:1: Could not resolve "c"; install/,
  ],
]) {
  test(`refuses: ${expected.source}`, (t) =>
    assert.rejects(bundleTransform(join(folderWith(t, files), 'a.ts')), { code: 'invalid_input', message: expected }));
}

test('refuses over 10 MB, in one file without reading it, or in several', async (t) => {
  const half = 'x'.repeat(5_100_000);
  const both = "import b from './b.txt'; import c from './c.txt'; export default () => b + c;";
  const folder = folderWith(t, { 'a.ts': both, 'b.txt': half, 'c.txt': half });
  await assert.rejects(bundleTransform(join(folder, 'a.ts')), /a\.ts: comes to over 10 MB/);
  truncateSync(join(folder, 'c.txt'), 3e9);
  await assert.rejects(bundleTransform(join(folder, 'a.ts')), /a\.ts:1: comes to over 10 MB/);
});

test('a failed build lists the files whose saving could mend it', async (t) => {
  const folder = folderWith(t, { 'a.ts': "import './b'; import './c';", 'b.ts': 'const b = ;' });
  const { files } = await bundleTransform(join(folder, 'a.ts')).catch((error) => error);
  for (const name of ['a.ts', 'b.ts', 'c.ts', 'tsconfig.json']) assert.ok(files.includes(join(folder, name)), name);
});
