// Which code may import which. Above all, deployed code never loads a stand-in.
import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { dirname, join } from 'node:path';
import { test } from 'node:test';

const ROOT = join(import.meta.dirname, '..');
const manifest = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));

const MAY_IMPORT = {
  dev: ['dev', 'cli', 'local', 'terminal', 'services', 'functions', 'lib'],
  cli: ['cli', 'local', 'terminal', 'services', 'functions', 'lib'],
  local: ['local', 'terminal', 'services', 'functions', 'lib'],
  // Both cli and local print and read files. It cannot lie in local, since the image has the commands without that.
  terminal: ['terminal', 'lib'],
  services: ['services', 'lib'],
  functions: ['functions', 'lib'],
  lib: ['lib'],
};
/** What Google starts, and the folders that are sure to be deployed with it. */
const ENTRIES = {
  'services/worker/main.ts': ['services', 'lib'],
  'functions/autoscaler/index.ts': ['functions', 'lib'],
};
/** All that is loaded before the command is known, besides cli/ and Node's own modules. */
const LOADED_AT_START = ['commander', 'lib/errors.ts'];

// The formatter puts every declaration at the start of a line and uses single quotes, so patterns are enough.
const DECLARATION = /^(?:import|export) (type )?(?:[\w$\s{},*]+ from )?'([^']+)'/gm;
// This finds the types in JSDoc comments too.
const CALL = /\bimport\(\s*'([^']+)'/g;

const LOCAL_COMMAND = /^cli\/(demo|dev|test)\.ts$/;
const layerOf = (path) => path.split('/')[0];
const packageOf = (specifier) => /^(@[^/]+\/)?[^/]+/.exec(specifier)[0];

/** `to` is a path from the root if the import is `local`, and otherwise as written. */
function importsOf(from, source) {
  return [
    ...[...source.matchAll(DECLARATION)].map(([, type, specifier]) => ({ specifier, eager: !type })),
    ...[...source.matchAll(CALL)].map(([, specifier]) => ({ specifier, eager: false })),
  ].map(({ specifier, eager }) => {
    const local = specifier.startsWith('.');
    return { from, to: local ? join(dirname(from), specifier) : specifier, local, eager };
  });
}

const imports = Object.keys(MAY_IMPORT)
  .filter((layer) => existsSync(join(ROOT, layer)))
  .flatMap((layer) => readdirSync(join(ROOT, layer), { recursive: true }).map((file) => join(layer, file)))
  .filter((file) => /\.[jt]s$/.test(file))
  .flatMap((file) => importsOf(file, readFileSync(join(ROOT, file), 'utf8')));

/** The file, and every file and package that it leads to by the imports that `follows` picks. */
function reachedFrom(entry, follows = () => true) {
  const reached = new Set([entry]);
  for (const file of reached) for (const each of byFile.get(file) ?? []) if (follows(each)) reached.add(each.to);
  return reached;
}
const byFile = Map.groupBy(imports, ({ from }) => from);

/** Holds a rule over the source, and shows that it would catch each example: a file and a line in it. */
function rule(title, breaks, examples) {
  test(title, () => {
    assert.deepEqual(
      imports.filter(breaks).map(({ from, to }) => `${from} imports ${to}`),
      [],
    );
    for (const [file, line] of examples) assert.ok(importsOf(file, line).some(breaks), `${file}: ${line}`);
  });
}

test('finds the imports of every layer, in each form', () => {
  for (const layer of ['cli', 'dev', 'local', 'terminal', 'services', 'lib'])
    assert.ok(imports.some(({ from }) => layerOf(from) === layer));
  const source = `import a, {\n  type B,\n  c as d,\n} from './a.ts';
import type { E } from '../e.ts';
import * as f from 'f';
import 'g';
export { h } from './h.ts';
export type Name = 'not an import';
const i = await import('./i.ts');`;
  assert.deepEqual(
    importsOf('lib/x/y.ts', source).map(({ to, eager }) => [to, eager]),
    [
      ['lib/x/a.ts', true],
      ['lib/e.ts', false],
      ['f', true],
      ['g', true],
      ['lib/x/h.ts', true],
      ['lib/x/i.ts', false],
    ],
  );
});

rule(
  'imports point one way: dev, cli, local, then terminal, services or functions, and lib',
  ({ from, to, local }) => local && !MAY_IMPORT[layerOf(from)].includes(layerOf(to)),
  [
    ['lib/a.ts', "import type { A } from '../services/worker/a.ts';"],
    ['services/worker/a.ts', "await import('../../dev/a.ts');"],
    ['services/worker/a.ts', "import '../../functions/autoscaler/a.ts';"],
    ['functions/autoscaler/a.ts', "import '../../services/worker/a.ts';"],
    ['services/worker/a.ts', "import '../../terminal/a.ts';"],
    ['terminal/a.ts', "import '../local/a.ts';"],
    ['local/a.ts', "import '../dev/a.ts';"],
    ['cli/a.ts', "import '../dev/a.ts';"],
    ['dev/a.ts', "import '../test/support/wait.ts';"],
  ],
);

rule(
  'only the commands demo, dev and test reach local',
  ({ from, to, local }) =>
    local &&
    layerOf(from) === 'cli' &&
    (layerOf(to) === 'local' ? !LOCAL_COMMAND.test(from) : LOCAL_COMMAND.test(to) && from !== 'cli/main.ts'),
  [
    ['cli/worker.ts', "await import('../local/google/index.ts');"],
    ['cli/worker.ts', "import './demo.ts';"],
  ],
);

const definesCommand = (file) =>
  /^cli\/(main|options|demo|dev|test|worker|station|autoscaler|\w+\/command)\.ts$/.test(file);
rule(
  'commands load their work only when they run',
  ({ from, to, eager }) =>
    eager &&
    (definesCommand(from) || LOADED_AT_START.includes(from)) &&
    !(definesCommand(to) || isBuiltin(to) || LOADED_AT_START.includes(to)),
  [
    ['cli/demo.ts', "import { runDemo } from '../local/demo/demo.ts';"],
    ['cli/check/command.ts', "import { runCheck } from './check.ts';"],
    ['cli/options.ts', "import { z } from 'zod';"],
    ['lib/errors.ts', "import './log.ts';"],
  ],
);

rule(
  'every package that is imported is a dependency, and an optional one is loaded late and only by local',
  ({ from, to, local, eager }) => {
    if (local || isBuiltin(to) || packageOf(to) in manifest.dependencies) return false;
    // It runs only in a checkout, as a step of the build.
    if (from === 'dev/bundle.js') return !(packageOf(to) in manifest.devDependencies);
    return !(packageOf(to) in manifest.optionalDependencies && layerOf(from) === 'local' && !eager);
  },
  [
    ['lib/a.ts', "import Long from 'long';"],
    ['dev/a.ts', "import fc from 'fast-check';"],
    ['local/a.ts', "import duckdb from '@duckdb/node-api';"],
    ['lib/a.ts', "await import('@duckdb/node-api');"],
  ],
);

rule(
  'the set-up and the build, which run before npm has installed anything, import only plain JavaScript of our own',
  ({ from, to, local }) =>
    /^(dev\/setup\/|local\/tools\/|dev\/build\.js)/.test(from) &&
    !(local ? /^(dev\/setup|local\/tools)\/.*\.js$/.test(to) : isBuiltin(to)),
  [
    ['dev/setup/run.js', "import 'commander';"],
    ['dev/build.js', "import '../lib/errors.ts';"],
  ],
);

rule('nothing imports an entry file, since loading one starts its work', ({ to }) => to in ENTRIES, [
  ['cli/worker.ts', "await import('../services/worker/main.ts');"],
  ['functions/autoscaler/a.ts', "import './index.ts';"],
]);

test('the image and the function each have an entry that reaches only deployed code', () => {
  for (const [entry, layers] of Object.entries(ENTRIES)) {
    const reached = reachedFrom(entry, ({ local }) => local);
    assert.deepEqual(new Set([...reached].map(layerOf)), new Set(layers), entry);
  }
});

const kindOf = (file) => /^lib\/(sources|sinks)\/[\w-]+\//.exec(file)?.[0];
const STREAMS = 'lib/sources/rabbitmq-stream/';
/** The stream's own code, its commands, `dev`'s reader, and the rigs that set one up. */
const ABOUT_STREAMS = /^(lib\/sources\/rabbitmq-stream\/|cli\/stream\/|local\/(dev\/streams\.ts|demo\/)|dev\/)/;

rule('no kind imports another', ({ from, to }) => kindOf(from) && kindOf(to) && kindOf(from) !== kindOf(to), [
  [`${STREAMS}check.ts`, "import '../rabbitmq-queue/check.ts';"],
  ['lib/sinks/pubsub/config.ts', "import type { A } from '../bigquery/config.ts';"],
]);

rule(
  'only code that is about streams imports their kind',
  ({ from, to }) => kindOf(to) === STREAMS && !ABOUT_STREAMS.test(from) && from !== 'lib/sources/index.ts',
  [['cli/migrate/migrate.ts', "import '../../lib/sources/rabbitmq-stream/names.ts';"]],
);

test('other code asks the kind for a trait, and does not look in the config for a stream', () => {
  const looks = /[.'{] ?super_stream\b|rabbitmq\??\.stream\b|\bqueue\.length\b|\b(is|reads)Stream\b/;
  // It is the schema of the section, which has every kind's keys.
  const others = [...byFile.keys()].filter((file) => !ABOUT_STREAMS.test(file) && file !== 'lib/amqp/config.ts');
  assert.deepEqual(
    others.filter((file) => looks.test(readFileSync(join(ROOT, file), 'utf8'))),
    [],
  );
  for (const line of ['config.queue.length === 0', 'rabbitmq?.stream', '{ super_stream }', "['super_stream']"])
    assert.match(line, looks);
});

rule('imports have no circles, types included', ({ from, to, local }) => local && reachedFrom(to).has(from), [
  ['lib/decode/wrapping.ts', "import type { Parsed } from './format.ts';"],
  ['lib/sinks/pubsub/config.ts', "import '../../config/load.ts';"],
  ['lib/sinks/pubsub/check.ts', "import type { Config } from '../../config/schema.ts';"],
]);

test('loading a config loads no client and no driver', () => {
  const loaded = [...reachedFrom('lib/config/load.ts', ({ eager }) => eager)];
  assert.ok(loaded.includes('lib/sources/mongodb/kind.ts'));
  const packages = loaded.filter((each) => layerOf(each) !== 'lib' && !isBuiltin(each));
  assert.deepEqual(packages.sort(), ['@exodus/bytes/encoding-lite.js', 'yaml', 'zod']);
});
