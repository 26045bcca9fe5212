// Quick checks for the slips that are easy to make. image.slow.ts asks the real tools.
import assert from 'node:assert/strict';
import { globSync, readFileSync } from 'node:fs';
import { dirname, extname, join } from 'node:path';
import { test } from 'node:test';
import { parse } from 'yaml';
import { ROOT } from './support.ts';

const read = (file) => readFileSync(join(ROOT, file), 'utf8');

test('.dockerignore names every folder of deployed sources', () => {
  const sources = globSync('{cli,functions,lib,services,terminal}/**/*.{sql,ts}', { cwd: ROOT });
  const needed = new Set(sources.map((file) => `!${dirname(file)}/*${extname(file)}`));
  const missing = needed.difference(new Set(read('.dockerignore').split(/\r?\n/)));
  assert.ok(needed.has('!services/worker/*.ts'));
  assert.equal(missing.size, 0, `Add to .dockerignore:\n${[...missing].join('\n')}`);
});

test('the image and the build use one Node 24, by digest, and a fixed version of Docker', () => {
  const [base, ...others] = read('Dockerfile').match(/(?<=^FROM )\S+/gm);
  assert.match(base, /^node:24\.\d+\.\d+-\w+-slim@sha256:[0-9a-f]{64}$/);
  assert.deepEqual(new Set(others), new Set(['base']));
  const { steps } = parse(read('cloudbuild.yaml'));
  assert.deepEqual(new Set(steps.filter((step) => step.entrypoint === 'npm').map(({ name }) => name)), new Set([base]));
  assert.match(steps.find(({ id }) => id === 'image').name, /\/docker:\d+\.\d+\.\d+$/);
});
