import assert from 'node:assert/strict';
import { appendFileSync, cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { copyOf, offlineEnvironment } from '../terraform/support.ts';
import { sourcesOf } from './package.ts';
import { checkout, DEPLOYED_FOLDERS, filesIn, PRIVATE_FILES, put, run, scratch, uploadedFrom } from './support.ts';

async function releaseOf({ run }) {
  const flags = ['-var=config_file=tests/release/millrace.yaml'];
  const expression = 'jsonencode({ id = local.release, files = local.source_files })';
  const { code, stdout, output } = await run('terraform', ['console', ...flags], expression);
  assert.equal(code, 0, output);
  return JSON.parse(JSON.parse(stdout.trim().split('\n').at(-1)));
}

test('the upload holds every deployed source, and no private one', async (t) => {
  const source = checkout(t);
  const inSources = (file) => DEPLOYED_FOLDERS.includes(file.split('/')[0]);
  const uploaded = await uploadedFrom(t, source);
  assert.deepEqual(
    filesIn(source).filter((file) => inSources(file) && !uploaded.includes(file) && !PRIVATE_FILES.includes(file)),
    [],
    'Add these to terraform/sources.json, .gcloudignore and .dockerignore.',
  );
  assert.deepEqual(
    PRIVATE_FILES.filter((file) => uploaded.includes(file)),
    [],
  );
});

test('the release id follows the uploaded sources, and nothing else', async (t) => {
  const copy = await copyOf();
  const { id, files } = await releaseOf(copy);
  assert.deepEqual(files, await uploadedFrom(t, copy.root));

  const others = ['README.md', 'docs/new.md', 'test/new.test.ts', 'node_modules/a/index.js', 'dist/lib/log.js'];
  others.push('local/demo/new.css', 'local/tools/programs.js', 'dev/bench/new.ts', 'dev/setup/run.js', 'biome.json');
  for (const file of [...others, ...PRIVATE_FILES]) if (!file.startsWith('terraform/')) put(copy.root, file, 'new');
  put(copy.root, 'terraform/production.tfvars', '');
  const file = join(copy.root, 'lib/telemetry/log.ts');
  writeFileSync(file, readFileSync(file, 'utf8').replaceAll('\n', '\r\n'));
  assert.deepEqual(await releaseOf(copy), { id, files });

  appendFileSync(file, '// A change.\n');
  assert.notEqual((await releaseOf(copy)).id, id);
});

test("the id is the same whatever the module's folder is called, and in a copy that Terraform made without dot files", async (t) => {
  const [source, top] = [checkout(t), scratch(t)];
  const { hash } = await sourcesOf(t, source);
  const copy = join(top, 'a {b,c} [d]*');
  cpSync(source, copy, { recursive: true });
  rmSync(join(copy, '.dockerignore'));
  put(copy, 'probe/hash.tf', 'output "hash" { value = local.source_hash }');
  put(top, 'root/main.tf', 'module "it" { source = "../a {b,c} [d]*/probe" }');
  const command = ['sh', '-c', 'terraform init && echo module.it.hash | terraform console'];
  assert.match(await run(t, join(top, 'root'), command, await offlineEnvironment()), new RegExp(hash));
});
