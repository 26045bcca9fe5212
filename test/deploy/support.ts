import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { cpSync, mkdirSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { spawnOwned, tempFolder } from '../../local/processes.ts';
import { ensureTool } from '../../local/tools/ensure-tool.js';
import { findPrograms, pathFolders } from '../../local/tools/programs.js';
import { deadEndEnvironment } from '../support/dead-end.ts';

export const ROOT = join(import.meta.dirname, '../..');
export const DEPLOYED_FOLDERS = ['cli', 'functions', 'lib', 'services', 'terminal'];

const SECRETS = ['.env', '.env.local', '.env.js', '.env.ts', 'key.json', 'client.pem', 'id_rsa', 'credentials'];
const HIDING_PLACES = ['.', 'cli', 'dev/setup', 'lib', 'lib/config', 'lib/.ssh', 'services/worker/keys/old'];

/** What a user may have left in a checkout, and which must never leave the machine. */
export const PRIVATE_FILES = [
  ...HIDING_PLACES.flatMap((folder) => SECRETS.map((name) => join(folder, name))),
  '.npmrc',
  'millrace.yaml',
  'terraform.tfstate',
  'terraform/.terraform/modules/modules.json',
  'terraform/production.tfvars',
  'terraform/terraform.tfstate',
  'services/worker/millrace.yaml',
  'dev/setup/terraform.tfstate',
];

// `npm test` names the checkout in the first, and a git hook names its repository in the others.
export const cleanEnv = {
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(npm_config_local_prefix|GIT_)/.test(name))),
  npm_config_prefer_offline: 'true',
};

/** For a test's `skip` option. With MILLRACE_TEST_REQUIRE_IMAGE_TOOLS set, the test runs and fails instead. */
export function skipWithout(program) {
  if (process.env.MILLRACE_TEST_REQUIRE_IMAGE_TOOLS || findPrograms(program, pathFolders()).length > 0) return false;
  return `${program} is not on PATH`;
}

export function scratch(t) {
  const folder = tempFolder('deploy');
  t.after(() => folder.remove());
  return folder.path;
}

export function put(folder, file, text, mode = 0o644) {
  mkdirSync(dirname(join(folder, file)), { recursive: true });
  writeFileSync(join(folder, file), text, { mode });
}

export const filesIn = (folder) =>
  readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .filter((file) => statSync(join(folder, file)).isFile())
    .sort();

export function copyFiles(files, from, to) {
  for (const file of files) cpSync(join(from, file), join(to, file));
  return to;
}

/** A copy of the working tree, with private files strewn about it. */
export function checkout(t) {
  const folder = scratch(t);
  const top = readdirSync(ROOT, { withFileTypes: true }).filter((entry) => entry.isFile());
  copyFiles(
    top.map(({ name }) => name),
    ROOT,
    folder,
  );
  for (const part of [...DEPLOYED_FOLDERS, 'dev', 'local', 'docs', 'terraform']) {
    cpSync(join(ROOT, part), join(folder, part), { recursive: true, filter: (path) => !path.endsWith('/.terraform') });
  }
  for (const file of PRIVATE_FILES) put(folder, file, '');
  return folder;
}

/** The files that the real gcloud would upload. It is given no account, and asks nothing of the network. */
export async function uploadedFrom(t, folder) {
  const { program } = await ensureTool('gcloud');
  const { stdout } = await promisify(execFile)(program, ['meta', 'list-files-for-upload', folder], {
    env: {
      PATH: [dirname(program), process.env.PATH].join(delimiter),
      CLOUDSDK_CONFIG: scratch(t),
      CLOUDSDK_CORE_CHECK_GCE_METADATA: 'false',
      CLOUDSDK_CORE_DISABLE_USAGE_REPORTING: 'true',
      CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK: 'true',
      ...(await deadEndEnvironment()),
    },
  });
  return stdout.split('\n').filter(Boolean).sort();
}

export function start(t, cwd, [program, ...args], env = cleanEnv) {
  const owned = spawnOwned(program, args, { cwd, env, stdio: ['ignore', 'pipe', 'pipe'] });
  t.after(() => owned.kill());
  let printed = '';
  for (const stream of [owned.child.stdout, owned.child.stderr]) {
    stream.setEncoding('utf8').on('data', (text) => {
      printed += text;
    });
  }
  return { owned, printed: () => printed };
}

export async function finish(t, cwd, command, env = cleanEnv) {
  const { owned, printed } = start(t, cwd, command, env);
  const { code, error } = await owned.exited;
  return { code, printed: `${error ?? ''}${printed()}` };
}

export async function run(t, cwd, command, env = cleanEnv) {
  const { code, printed } = await finish(t, cwd, command, env);
  assert.equal(code, 0, `${command.join(' ')}\n${printed}`);
  return printed;
}
