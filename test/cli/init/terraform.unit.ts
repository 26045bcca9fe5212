import assert from 'node:assert/strict';
import { existsSync, mkdirSync, readFileSync, realpathSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { packageFrom } from '../../../cli/init/package.ts';
import { writeTerraform } from '../../../cli/init/terraform.ts';
import { put, ROOT, scratch } from '../../deploy/support.ts';

const HOME = { address: './node_modules/millrace', isInProject: true };

function installed(top, path) {
  put(top, join(path, 'terraform/sources.tf'), '');
  return join(top, path);
}

test('the package is named by a path that outlasts an upgrade, and a relative one if the project has it', (t) => {
  const top = realpathSync(scratch(t));
  const pnpm = (folder) => {
    const root = installed(top, `${folder}/node_modules/.pnpm/millrace@1.0.0/node_modules/millrace`);
    symlinkSync(root, join(top, folder, 'node_modules/millrace'));
    return root;
  };
  const global = installed(top, 'a b${c}%/lib/node_modules/millrace');
  put(top, 'old/node_modules/millrace/package.json', '{}');
  for (const [folder, root, address] of [
    ['npm', installed(top, 'npm/node_modules/millrace'), './node_modules/millrace'],
    ['npm/deploy/live', global, '../../node_modules/millrace'],
    ['pnpm', pnpm('pnpm'), './node_modules/millrace'],
    ['checkout', installed(top, 'checkout'), '.'],
    ['checkout/mine', join(top, 'checkout'), '..'],
    ['checkout-2', join(top, 'checkout'), `file://${top}/checkout`],
    ['old', global, `file://${top}/a%20b$%7Bc%7D%25/lib/node_modules/millrace`],
    ['elsewhere', pnpm('global/5'), `file://${top}/global/5/node_modules/millrace`],
  ]) {
    mkdirSync(join(top, folder), { recursive: true });
    assert.deepEqual(packageFrom(join(top, folder), root), { address, isInProject: address.startsWith('.') }, folder);
  }
});

test('main.tf is the minimal example, with its source, config and secret', (t) => {
  const folder = scratch(t);
  const written = (home, config, variable) => {
    const said = writeTerraform(home, join(folder, config), variable);
    return { said, text: readFileSync(join(folder, config, '../main.tf'), 'utf8') };
  };
  const example = readFileSync(join(ROOT, 'terraform/examples/minimal/main.tf'), 'utf8');
  const local = written(HOME, 'millrace.yaml', 'RABBITMQ_URL');
  assert.equal(local.text, example.replace('"../.."', '"./node_modules/millrace/terraform"'));
  assert.match(local.said, /^Wrote \S+main\.tf\.$/);

  mkdirSync(join(folder, 'other'));
  const { said, text } = written(
    { address: 'file:///p$&', isInProject: false },
    'other/RABBITMQ_URL.yml',
    'MONGODB_URL',
  );
  assert.match(said, /a path on this machine/);
  for (const part of ['"file:///p$&//terraform"', '}/RABBITMQ_URL.yml"', '{ MONGODB_URL = "mongodb-url" }']) {
    assert.ok(text.includes(part), part);
  }
  assert.doesNotMatch(text, /rabbitmq|amqp|broker/);
});

test('only a main.tf that is as init wrote it, for this config, is replaced', (t) => {
  const folder = scratch(t);
  const write = (variable, config = 'millrace.yaml') => writeTerraform(HOME, join(folder, config), variable);
  const read = () => readFileSync(join(folder, 'main.tf'), 'utf8');
  write('RABBITMQ_URL');
  assert.match(write('MONGODB_URL'), /^Wrote/);
  const text = read();
  assert.match(text, /MONGODB_URL/);

  assert.match(write('MONGODB_URL', 'second.yaml'), /^Kept .*module "millrace" \{.*second\.yaml.*\}$/s);
  assert.equal(read(), text);
  put(folder, 'main.tf', `${text}# Mine.\n`);
  assert.match(write('RABBITMQ_URL'), /^Kept .*RABBITMQ_URL/s);
  assert.equal(read(), `${text}# Mine.\n`);
});

test('no main.tf is added where another file has the module', (t) => {
  const folder = scratch(t);
  put(folder, 'fleet.tf', 'module "millrace" {}\n');
  symlinkSync('nowhere', join(folder, '.#fleet.tf'));
  assert.match(writeTerraform(HOME, join(folder, 'millrace.yaml'), 'RABBITMQ_URL'), /^Kept \S+fleet\.tf/);
  assert.ok(!existsSync(join(folder, 'main.tf')));

  put(folder, 'fleet.tf', '# module "millrace" is still to come.\n');
  assert.match(writeTerraform(HOME, join(folder, 'millrace.yaml'), 'RABBITMQ_URL'), /^Wrote/);
});
