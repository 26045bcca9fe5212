// `millrace lock`: understands the config, so that Terraform only has to declare resources.
import { hash } from 'node:crypto';
import { existsSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { basename, dirname, isAbsolute, join, parse, resolve } from 'node:path';
import { configError, type Fault, isMap, valueAt } from '../../lib/config/faults.ts';
import { parseTemplate, readConfigFile } from '../../lib/config/load.ts';
import type { Config } from '../../lib/config/schema.ts';
import { codeOf, UserError } from '../../lib/errors.ts';
import { inlineCertificates } from './certificates.ts';
import { LOCK_FILE, WRITTEN_BY } from './format.ts';
import { hashInputs } from './inputs.ts';
import { resourcesOf } from './resources.ts';
import { secretFaults, secretNames, withPlaceholders } from './secrets.ts';
import { bundleShaping, loadBundle } from './shaping.ts';

/** Aliases can make a config far larger than its file. */
const MAX_CONFIG_BYTES = 8_000_000;

function* deploymentFaults(config: Config, written: unknown): Generator<Fault> {
  if (!config.region) yield { path: ['region'], message: 'is required to deploy; add one, such as europe-west1' };
  for (const name of Object.keys(config.pipelines)) {
    for (const keys of [['transform'], ['decode', 'schema']]) {
      const path = ['pipelines', name, ...keys];
      const file = valueAt(written, path);
      if (typeof file !== 'string' || !isAbsolute(file)) continue;
      yield { path, message: "is an absolute path, which holds only on this machine; start it at the config's folder" };
    }
  }
}

/** Terraform composes accents in all text, and to a broker the result is another name. Escapes pass through it whole. */
const toAscii = (json: string) =>
  json.replace(/[^ -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);

async function lockOf(file: string) {
  const folder = resolve(dirname(file));
  const text = readConfigFile(file);
  if (!statSync(file).isFile()) throw new UserError(`${file}: is not a file that Terraform could read again`);
  const { config, yaml } = parseTemplate(text, file, folder, withPlaceholders);
  // The station runs at a remote site, with secrets of its own. The copy parts sections that share an anchor.
  const { station: _station, ...deployed }: Record<string, unknown> = JSON.parse(JSON.stringify(yaml.data));
  const certificates = inlineCertificates(deployed, folder);
  const faults = [...deploymentFaults(config, deployed), ...secretFaults(deployed), ...certificates.faults];
  if (faults.length > 0) throw configError(file, faults.map(yaml.locate));
  const json = toAscii(JSON.stringify(deployed));
  if (json.length > MAX_CONFIG_BYTES) {
    throw new UserError(
      `${file}: takes over ${MAX_CONFIG_BYTES / 1e6} MB with its aliases written out; split it in two`,
    );
  }

  const { bundle, files } = await bundleShaping(config, folder);
  const lock = {
    written_by: WRITTEN_BY,
    ...hashInputs(folder, [resolve(file), ...certificates.files, ...files]),
    bundle: bundle === undefined ? null : { file: bundleFileOf(file), sha256: hash('sha256', bundle) },
    secrets: secretNames(deployed),
    ...resourcesOf(config, deployed),
    config: json,
  };
  // After the hashes, so that a file which is saved meanwhile makes the lock stale.
  if (bundle !== undefined) await loadBundle(config, folder, bundle);
  return { lock, bundle };
}

const bundleFileOf = (config: string) => `${parse(config).name}.bundle`;

/** By the config's name. A folder may hold several, such as one for each fleet. A damaged lock has none. */
function readLocks(lockFile: string): Record<string, unknown> {
  try {
    const { configs } = JSON.parse(readFileSync(lockFile, 'utf8'));
    return isMap(configs) ? configs : {};
  } catch {
    return {};
  }
}

/** Gives the files that it wrote. If the config has a fault, it throws a `UserError` and writes nothing. */
export async function writeLock(file: string): Promise<string[]> {
  const { lock, bundle } = await lockOf(file);
  const [lockFile, bundleFile] = [join(dirname(file), LOCK_FILE), join(dirname(file), bundleFileOf(file))];
  const before = readLocks(lockFile);
  const locks = Object.entries({ ...before, [basename(file)]: lock });
  const current = locks.filter(([name]) => existsSync(join(dirname(file), name)));
  const configs = Object.fromEntries(current.sort(([a], [b]) => (a < b ? -1 : 1)));
  const twin = current.find(
    ([name, other]) =>
      other !== lock && lock.bundle && valueAt(other, ['bundle']) && bundleFileOf(name) === bundleFileOf(file),
  );
  if (twin) throw new UserError(`${file}: would share ${bundleFileOf(file)} with ${twin[0]}; rename one of the two`);
  const note = 'Written by `millrace lock`, and read by the Terraform module. Do not edit it.';
  try {
    if (bundle !== undefined) writeFileSync(bundleFile, bundle);
    else if (valueAt(before, [basename(file), 'bundle'])) rmSync(bundleFile, { force: true });
    writeFileSync(lockFile, `${JSON.stringify({ note, configs }, null, 2)}\n`);
  } catch (error) {
    throw new UserError(`${lockFile}: cannot be written (${codeOf(error)}); check the folder's permissions`);
  }
  return bundle === undefined ? [lockFile] : [lockFile, bundleFile];
}
