// Compiles the package into dist, since Node does not strip types under node_modules.
// Plain JavaScript, because npm runs it with whatever Node the user has. It imports none of our other files up
// front, since whatever it needs is part of a release's id, and a change to that restarts the fleet.
import { spawnSync } from 'node:child_process';
import { chmodSync, cpSync, existsSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { extname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

const ROOT = fileURLToPath(new URL('..', import.meta.url));
/** Files that code reads from beside itself, and that the compiler leaves behind. */
const ASSETS = new Set(['.sql', '.html', '.css']);
/** One by one, because a service account's key is JSON too. */
const JSON_ASSETS = ['lib/sinks/bigquery/column-types.json', 'lib/sinks/bigquery/standard-columns.json'];
/** All that the exported types refer to. No other file gets declarations, since they would need our packages' types. */
const TYPED = [
  'lib/index.ts',
  'lib/worker/create-worker.ts',
  'lib/pipeline/events.ts',
  'lib/sources/mongodb/producer.ts',
  'lib/transform/types.ts',
];
const TSC = join(ROOT, 'node_modules/typescript/bin/tsc');

/** @param {string} file */
const readJson = (file) => JSON.parse(readFileSync(join(ROOT, file), 'utf8'));

/** @param {string} message */
function fail(message) {
  console.error(message);
  process.exit(1);
}

async function ensureCompiler() {
  if (!existsSync(join(ROOT, 'node_modules'))) {
    // `npm pack` in a fresh clone. npm hands its flags down as variables, and these two would spoil the install.
    const env = { ...process.env, npm_config_dry_run: 'false', npm_config_global: 'false' };
    const { ensureDependencies } = await import('./setup/dependencies.js');
    await ensureDependencies(ROOT, env).catch((error) => fail(error.message));
  }
  if (!existsSync(TSC)) {
    fail('The build needs TypeScript. Run "npm ci --include=dev", or skip it with --ignore-scripts.');
  }
}

/**
 * @param {string} name
 * @param {string[]} args
 */
function step(name, ...args) {
  const { status } = spawnSync(process.execPath, args, { cwd: ROOT, stdio: ['ignore', 2, 2] });
  if (status !== 0) fail(`${name} failed (exit code ${status}).`);
}

// Checking is `npm test`'s job, and would need the types of DuckDB, which is optional.
const compile = (/** @type {string[]} */ ...args) => step('The compiler', TSC, '--noCheck', ...args);

async function build() {
  const { include, compilerOptions } = readJson('tsconfig.json');
  const dist = join(ROOT, compilerOptions.outDir);
  await ensureCompiler();
  rmSync(dist, { recursive: true, force: true });

  compile();
  // In a folder of their own, which the image and the function's bundle leave out.
  const declarations = ['--declaration', '--emitDeclarationOnly', '--rootDir', 'lib', '--outDir', join(dist, 'types')];
  compile('--ignoreConfig', '--noResolve', ...declarations, ...TYPED);

  for (const folder of include) {
    if (!existsSync(join(ROOT, folder))) continue;
    for (const file of readdirSync(join(ROOT, folder), { recursive: true, encoding: 'utf8' })) {
      if (ASSETS.has(extname(file))) cpSync(join(ROOT, folder, file), join(dist, folder, file));
    }
  }
  for (const file of JSON_ASSETS) cpSync(join(ROOT, file), join(dist, file));
  step('The bundler', join(ROOT, 'dev/bundle-worker.js'), dist);
  // Compiled only because the type checker covers them. One is for contributors, and the other ships as source.
  for (const folder of ['dev', 'examples']) rmSync(join(dist, folder), { recursive: true, force: true });
  for (const file of Object.values(readJson('package.json').bin)) chmodSync(join(ROOT, file), 0o755);
}

await build();
