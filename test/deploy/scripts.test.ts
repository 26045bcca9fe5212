// The scripts that Terraform runs, on a PATH where gcloud and terraform are fakes and sleep takes no time.
import assert from 'node:assert/strict';
import { readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { findPrograms, pathFolders } from '../../local/tools/programs.js';
import { finish, put, ROOT, run, scratch } from './support.ts';

// Answers each call from the next file for its first two words, and repeats the last of them.
const FAKE = `#!/bin/sh
echo "$*" >>"$FAKES/calls"
if [ "$2" = submit ]; then cat "$3" >"$FAKES/upload.tgz"; fi
count=$(grep -c "^$1 $2" "$FAKES/calls")
while [ "$count" -gt 0 ] && [ ! -f "$FAKES/$1 $2 $count" ]; do count=$((count - 1)); done
[ "$count" -gt 0 ] || exit 1
. "$FAKES/$1 $2 $count"
`;
const says = (text) => `printf '%s\\n' '${text}'`;
const refuses = (text) => `echo 'ERROR: (gcloud) ${text}' >&2; exit 1`;
const SUBMITS = { 'builds submit': [says('build-1')], 'builds describe': [says('SUCCESS\t\t')] };
const DENIED = refuses('PERMISSION_DENIED: caller does not have permission to act as service account');

async function runScript(t, script, answers, { program = 'gcloud', files = {}, env = {} } = {}) {
  const [fakes, folder] = [scratch(t), scratch(t)];
  put(fakes, 'bin/sleep', '#!/bin/sh\n', 0o755);
  put(fakes, `bin/${program}`, FAKE, 0o755);
  put(fakes, 'calls', '');
  for (const name of ['sh', 'awk', 'cat', 'grep', 'gzip', 'mktemp', 'rm', 'sort', 'tar']) {
    symlinkSync(findPrograms(name, pathFolders())[0], join(fakes, 'bin', name));
  }
  for (const [call, list] of Object.entries(answers)) {
    for (const [i, answer] of list.entries()) put(fakes, `${call} ${i + 1}`, answer);
  }
  const all = { 'package.json': '', 'lib/a b.ts': '', 'lib/key.json': '', ...files };
  for (const [file, text] of Object.entries(all)) put(folder, file, text);
  const result = await finish(t, folder, ['sh', join(ROOT, 'terraform/scripts', script)], {
    PATH: join(fakes, 'bin'),
    FAKES: fakes,
    PROJECT: 'test-project',
    BUILD_ACCOUNT: 'build@test-project.iam.gserviceaccount.com',
    IMAGE: 'europe-west1-docker.pkg.dev/test-project/millrace/worker',
    BUCKET: 'releases',
    RELEASE: 'abc',
    SOURCE_FOLDER: '.',
    SOURCE_FILES: 'lib/a b.ts\npackage.json',
    ...env,
  });
  const calls = readFileSync(join(fakes, 'calls'), 'utf8').split('\n');
  return { ...result, fakes, calls: (start) => calls.filter((call) => call.startsWith(start)) };
}

const submit = (t, answers, options) => runScript(t, 'submit-build.sh', { ...SUBMITS, ...answers }, options);

test('submits the listed files and no others, as the build account, and waits for the end', async (t) => {
  const states = [says('QUEUED\t\t'), refuses('UNAVAILABLE'), says('WORKING\t\t'), says('SUCCESS\t\t')];
  const { code, printed, calls, fakes } = await submit(t, { 'builds describe': states });
  assert.deepEqual([code, calls('builds submit').length, calls('builds describe build-1').length], [0, 1, 4], printed);
  assert.match(calls('builds submit')[0], / --service-account=projects\/test-project\/serviceAccounts\/build@/);
  assert.equal(await run(t, fakes, ['tar', '-tzf', 'upload.tgz']), 'lib/a b.ts\npackage.json\n');
});

test('says so when it has no sources, and submits nothing', async (t) => {
  const { code, printed, calls } = await submit(t, {}, { env: { SOURCE_FOLDER: 'dist/source', SOURCE_FILES: '' } });
  assert.deepEqual([code, calls('builds submit')], [1, []]);
  assert.match(printed, /has no sources to build.*npm pack/);
});

test('skips a release only when both its image and its bundle exist', async (t) => {
  for (const [bundle, tags, submissions] of [
    [says('name: abc.zip'), 'old\nabc', 0],
    [says('name: abc.zip'), 'abcd', 1],
    [refuses('not found: 404'), 'abc', 1],
  ]) {
    const { code, calls } = await submit(t, { 'storage objects': [bundle], 'artifacts docker': [says(tags)] });
    assert.deepEqual([code, calls('builds submit').length], [0, submissions]);
  }
});

test('tries again while grants spread, whether the submission or the build is refused', async (t) => {
  const { code, printed, calls } = await submit(t, {
    'builds submit': [DENIED, refuses('INVALID_ARGUMENT: could not resolve source: Error 403'), says('build-1')],
    'builds describe': ['FAILURE\tFETCH_SOURCE_FAILED\t', 'FAILURE\tPUSH_NOT_AUTHORIZED\t', 'SUCCESS\t\t'].map(says),
  });
  assert.deepEqual([code, calls('builds submit').length], [0, 5], printed);
});

test('does not repeat a build that really failed, and says where its log is', async (t) => {
  for (const state of ['FAILURE\tUSER_BUILD_STEP\tstep exited with non-zero status', 'TIMEOUT\t\t', 'CANCELLED\t\t']) {
    const { code, printed, calls } = await submit(t, { 'builds describe': [says(state)] });
    assert.deepEqual([code, calls('builds submit').length], [1, 1]);
    assert.match(printed, /builds log build-1 /);
  }
});

test('stops at once on a refusal that waiting cannot fix', async (t) => {
  const { code, printed, calls } = await submit(t, { 'builds submit': [refuses('No active account is selected.')] });
  assert.deepEqual([code, calls('builds submit').length], [1, 1]);
  assert.match(printed, /No active account/);
});

test('gives up on a lasting refusal, or on a status that it cannot read', async (t) => {
  const denied = await submit(t, { 'builds submit': [DENIED] });
  assert.deepEqual([denied.code, denied.calls('builds submit').length], [1, 15]);
  assert.match(denied.printed, /Gave up.*act as build@/);
  const blind = await submit(t, { 'builds describe': [DENIED] });
  assert.deepEqual([blind.code, blind.calls('builds submit').length], [1, 1]);
  assert.match(blind.printed, /Cannot read the status of build build-1/);
});

test('says what to do when gcloud is missing', async (t) => {
  const { code, printed } = await submit(t, {}, { program: 'other' });
  assert.equal(code, 1);
  assert.match(printed, /needs gcloud.*Install.*"release"/);
});

test("a private pool's builds are submitted to it, and followed in its region", async (t) => {
  const BUILD_POOL = 'projects/builds/locations/europe-west4/workerPools/private';
  const { calls } = await submit(t, {}, { env: { BUILD_POOL } });
  assert.ok(calls('builds submit')[0].includes(` --region=europe-west4 --worker-pool=${BUILD_POOL} `));
  assert.match(calls('builds describe')[0], / --region=europe-west4 /);
});

test('passes values on as text', async (t) => {
  const { calls } = await submit(t, {}, { env: { RELEASE: '$(echo a) *' } });
  assert.ok(calls('builds submit')[0].endsWith('_RELEASE=$(echo a) *'));
});

test('deletes the oldest bundles, but never the one in use', async (t) => {
  const names = ['abc', ...'zyxwvutsrqp'];
  const lines = names.map(
    (name, i) => `${10 ** (i % 4)}  2026-01-${10 + i}T08:00:00Z  gs://releases/bundles/${name}.zip`,
  );
  const listing = [...lines.map((line) => line.padStart(70)), 'TOTAL: 12 objects, 3333 bytes (3.25kiB)'].join('\n');
  const { code, calls } = await runScript(t, 'prune-bundles.sh', { 'storage ls': [says(listing)], 'storage rm': [''] });
  assert.equal(code, 0);
  assert.deepEqual(
    calls('storage rm').map((call) => call.split(' ')[2]),
    ['gs://releases/bundles/y.zip', 'gs://releases/bundles/z.zip'],
  );
});

test('the trigger applies only where the state outlives the build', async (t) => {
  const answers = { 'init -input=false': [''], 'apply -input=false': [''] };
  const backend = (type) => ({ '.terraform/terraform.tfstate': JSON.stringify({ backend: { type } }, null, 2) });
  for (const [files, applies] of [
    [backend('gcs'), 1],
    [backend('local'), 0],
    [{}, 0],
  ]) {
    const { code, calls } = await runScript(t, 'apply.sh', answers, { program: 'terraform', files });
    assert.deepEqual([code, calls('apply').length], [1 - applies, applies]);
  }
});

test('the trigger installs packages only for a module in node_modules, from a lock file, and runs no needless script', async (t) => {
  const main = { 'main.tf': 'module "m" {\n  source = "./node_modules/millrace/terraform"\n}\n', '.git/HEAD': '' };
  const lock = (resolved) => ({
    'package-lock.json': JSON.stringify({ packages: { 'node_modules/millrace': { version: '1', resolved } } }, null, 2),
  });
  const answers = { 'ci --no-audit': [''], 'pnpm install': [''] };
  for (const [program, files, code, call] of [
    ['npm', { ...main, ...lock('file:millrace.tgz') }, 0, 'ci --no-audit --no-fund --ignore-scripts'],
    ['npm', { ...main, ...lock('git+https://example.com/m.git') }, 0, 'ci --no-audit --no-fund'],
    ['corepack', { ...main, 'pnpm-lock.yaml': '' }, 0, 'pnpm install --frozen-lockfile --ignore-scripts'],
    ['npm', { 'main.tf': '# Or "./node_modules/millrace/terraform"\n', ...lock('') }, 0, ''],
    ['npm', main, 1, ''],
  ]) {
    const result = await runScript(t, 'install.sh', answers, { program, files });
    assert.deepEqual([result.code, result.calls('').join('')], [code, call], result.printed);
    if (code) assert.match(result.printed, /no package-lock.json or pnpm-lock.yaml/);
  }
});
