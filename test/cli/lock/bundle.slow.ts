// Which files a lock bundles and follows, and what it refuses.
import assert from 'node:assert/strict';
import { existsSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { writeLock } from '../../../cli/lock/lock.ts';
import { systemClock } from '../../../lib/clock.ts';
import { unpackBundle } from '../../../lib/config/bundle.ts';
import { parseLocked } from '../../../lib/config/load.ts';
import { Transforms } from '../../../lib/transform/index.ts';
import { loadShaping } from '../../../lib/worker/shaping.ts';
import { folderWith } from '../../support/files.ts';
import { millrace } from '../../support/worker.ts';
import { locked, readLocks, SINK, VALID } from './support.ts';

const TRANSFORMED = `${VALID}    transform: ./shop.ts\n`;
const DECODED = `${VALID}    decode: { format: protobuf, schema: protos/shop/order.proto, message: Order }\n`;
const PROJECT = {
  'deploy/millrace.yaml': `${DECODED}    transform: ./shop.ts\n`,
  'deploy/shop.ts': `import { shout } from 'loud';
import rates from '../rates.json';
import note from './note.txt';
enum Kind { Paid }
export default () => ({ value: [shout(note), rates, Kind.Paid] });
`,
  'deploy/note.txt': 'one\ntwo\n',
  'rates.json': '{\n"eur": 1\n}\n',
  'package-lock.json': '{}\n',
  'node_modules/loud/package.json': '{ "name": "loud", "main": "main.js" }\n',
  'node_modules/loud/main.js': 'exports.shout = (text) => text.toUpperCase();\n',
  'deploy/protos/shop/order.proto': `syntax = "proto3";
import "common/id.proto";
import "google/type/date.proto";
message Order { Id id = 1; google.type.Date day = 2; }
`,
  'deploy/protos/common/id.proto': 'syntax = "proto3";\nmessage Id {}\n',
  'deploy/protos/unused.proto': '',
  'deploy/.env': 'KEY=secret',
};

test('a bundle has what the config needs and no more, and is the same on every machine', async (t) => {
  const { lock, texts, folder } = await locked(t, PROJECT, 'deploy/millrace.yaml');
  const schemas = ['protos/common/id.proto', 'protos/shop/order.proto'];
  assert.deepEqual(Object.keys(JSON.parse(texts[1])).sort(), [...schemas, 'shop.ts']);
  assert.deepEqual(Object.keys(lock.inputs), [
    '../package-lock.json',
    '../rates.json',
    'millrace.yaml',
    'note.txt',
    ...schemas,
    'shop.ts',
    'tsconfig.json',
  ]);
  assert.ok('../node_modules/loud/main.js' in lock.packages);
  assert.doesNotMatch(texts.join(), /millrace test /, folder);

  const elsewhere = Object.entries(PROJECT).map(([path, text]) => [`a/b/${path}`, text.replaceAll('\n', '\r\n')]);
  assert.deepEqual((await locked(t, Object.fromEntries(elsewhere), 'a/b/deploy/millrace.yaml')).texts, texts);
});

test("a deployed worker finds a schema's imports in the bundle, and runs the transform from it", async (t) => {
  const { lock, texts, folder } = await locked(t, PROJECT, 'deploy/millrace.yaml');
  rmSync(join(folder, '..'), { recursive: true });
  const config = parseLocked(
    JSON.parse(lock.config),
    'lock',
    { URL: 'amqp://h' },
    {},
    unpackBundle(texts[1], 'bundle'),
  );
  const transforms = new Transforms(process.env, systemClock);
  t.after(() => transforms.close());
  const { transform } = await loadShaping(config, config.pipelines.events, transforms);
  const [[{ body }]] = await transform.run([{ body: Buffer.alloc(0), id: 'a', queue: 'events', routingKey: '' }]);
  assert.deepEqual(JSON.parse(body), ['ONE\nTWO\n', { eur: 1 }, 0]);
});

test('whatever would send an import elsewhere is an input', async (t) => {
  const folder = folderWith(t, {
    'millrace.yaml': TRANSFORMED,
    'shop.ts': "import './link.ts'; import './r'; import './d'; import '#w'; export default () => null;",
    'package.json': '{ "imports": { "#w": "./w/one.js" } }',
    'w/package.json': '{}',
    'w/one.js': '',
    'r.js': '',
    'd/package.json': '{ "main": "one.js" }',
    'd/one.js': '',
    'v1.ts': '',
  });
  symlinkSync('v1.ts', join(folder, 'link.ts'));
  await writeLock(join(folder, 'millrace.yaml'));
  const { inputs } = readLocks(folder)['millrace.yaml'];
  const hashLengths = ['link.ts', 'package.json', 'd/package.json', 'r.ts'].map((path) => inputs[path]?.[0].length);
  assert.deepEqual(hashLengths, [64, 64, 64, 0]);
});

test('transforms that are too large together are refused', async (t) => {
  const names = ['a', 'b', 'c'];
  const pipelines = names.map(
    (name) => `  ${name}:\n    rabbitmq: { url: "\${URL}", queue: ${name} }\n${SINK}    transform: ${name}.ts\n`,
  );
  const code = "import body from './big.txt';\nexport default () => ({ body });";
  const files = { 'millrace.yaml': VALID + pipelines.join(''), 'big.txt': 'x'.repeat(7_000_000) };
  for (const name of names) files[`${name}.ts`] = code;
  await assert.rejects(locked(t, files), { message: /over 20 MB in all/ });
});

test('two configs cannot share a bundle', async (t) => {
  const files = { 'millrace.yaml': TRANSFORMED, 'millrace.yml': TRANSFORMED, 'shop.ts': 'export default () => null;' };
  const { folder } = await locked(t, files);
  await assert.rejects(writeLock(join(folder, 'millrace.yml')), /would share millrace.bundle with millrace.yaml/);
});

test('a bundle that is no longer needed is removed', async (t) => {
  const { folder, file } = await locked(t, { 'millrace.yaml': TRANSFORMED, 'shop.ts': 'export default () => null;' });
  writeFileSync(file, VALID);
  await writeLock(file);
  assert.equal(existsSync(join(folder, 'millrace.bundle')), false);
});

for (const [what, files, pattern] of [
  ['a missing transform', {}, /shop.ts: does not exist/],
  ['a syntax error', { 'shop.ts': '\nexport default (;' }, /shop.ts:2/],
  ['a package that is not installed', { 'shop.ts': "import _ from 'absent';\nexport default _;" }, /shop.ts:1.*absent/],
  ['no function', { 'shop.ts': 'export default 1;' }, /millrace test \w+\/shop.ts: has no function/],
  ['a throw while it loads', { 'shop.ts': '\n\nthrow new Error("No.");' }, /millrace test \w+\/shop.ts.*shop.ts:3/],
  [
    'a file that is read and not imported',
    {
      'shop.ts': `import { readFileSync } from 'node:fs';
        const rates = readFileSync(new URL('rates.csv', import.meta.url));
        export default () => ({ body: rates });`,
      'rates.csv': '1',
    },
    /import/,
  ],
  [
    'a computed import, which would bundle a key',
    { 'shop.ts': '\nexport default ({ id }) => require(`./${id}.json`);', 'key.json': '{}' },
    /shop.ts:2: imports files by a computed name/,
  ],
  ['a missing schema', { 'millrace.yaml': DECODED }, /order.proto: does not exist/],
]) {
  test(`lock refuses ${what}, by the user's own file`, async (t) => {
    await assert.rejects(locked(t, { 'millrace.yaml': TRANSFORMED, ...files }), { message: pattern });
  });
}

test('the command says what it wrote, and leaves the last lock when it refuses', async (t) => {
  const cwd = folderWith(t, { 'millrace.yaml': TRANSFORMED, 'shop.ts': 'export default () => null;' });
  const first = await millrace(['lock'], { cwd });
  assert.deepEqual([first.code, first.stdout.split('\n')[0]], [0, 'Wrote millrace.lock.json and millrace.bundle.']);
  const read = () => ['millrace.lock.json', 'millrace.bundle'].map((name) => readFileSync(join(cwd, name), 'utf8'));
  const before = read();
  writeFileSync(join(cwd, 'shop.ts'), 'export default (');
  const second = await millrace(['lock'], { cwd });
  assert.deepEqual([second.code, read()], [1, before]);
  assert.match(second.stderr, /shop.ts:1/);
});

test('a config that its aliases make too large is refused', async (t) => {
  const columns = Array.from({ length: 90 }, (_, index) => `c${index}: { type: BOOL, description: *long }`);
  const tables = Array.from({ length: 90 }, (_, index) => `{ dataset: a, table: t${index}, columns: *columns }`);
  const anchors = `x-long: &long ${'x'.repeat(1024)}\nx-columns: &columns { ${columns.join(', ')} }\n`;
  await assert.rejects(locked(t, { 'millrace.yaml': `${anchors}${VALID}    bigquery: [${tables.join(', ')}]\n` }), {
    message: /takes over 8 MB with its aliases written out/,
  });
});

test('a file whose name Terraform would compose is refused, since its lock would always be stale', async (t) => {
  const files = {
    'shop.ts': "export { default } from './cafe\u0301.ts';",
    'cafe\u0301.ts': 'export default () => null;',
  };
  await assert.rejects(locked(t, { 'millrace.yaml': TRANSFORMED, ...files }), { message: /accent apart.*rename it/ });
});

test('JSON that looks like a compiled module is imported whole', async (t) => {
  const check =
    "import data from './a.json';\nif (data.other !== 2) throw new Error('Cut.');\nexport default () => null;";
  const files = { 'shop.ts': check, 'a.json': '{ "__esModule": true, "default": 1, "other": 2 }' };
  assert.ok((await locked(t, { 'millrace.yaml': TRANSFORMED, ...files })).lock.bundle);
});

test('a config that is not a file is refused, since the plan must read it again', async () => {
  await assert.rejects(writeLock('/dev/null'), { message: /is not a file that Terraform could read again/ });
});
