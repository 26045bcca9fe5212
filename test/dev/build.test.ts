import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { checkout, filesIn, put, ROOT, run } from '../deploy/support.ts';

test('the build copies the JSON files that the image is given, and no key that lies beside them', async (t) => {
  const folder = checkout(t);
  // The copying is under test, so the compiler and the bundler are spared, and the entry points are made by hand.
  const compiler = `for (const file of Object.values(require('../../../package.json').bin)) require('node:fs').cpSync('package.json', file);`;
  put(folder, 'node_modules/typescript/bin/tsc', compiler);
  put(folder, 'dev/bundle-worker.js', '');
  await run(t, folder, [process.execPath, 'dev/build.js']);

  const ours = readFileSync(join(ROOT, '.dockerignore'), 'utf8').match(/(?<=^!).+\/.+\.json$/gm);
  const copied = filesIn(join(folder, 'dist')).filter((file) => file.endsWith('.json'));
  assert.deepEqual(copied, ours?.sort());
});
