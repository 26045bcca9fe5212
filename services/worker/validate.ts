// Usage: node validate.js CONFIG_JSON
// Loads a config, its transforms and its schemas as the worker will, but with no secret at hand. Terraform has Cloud
// Build run this in the image that it is about to deploy.
import { hash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { rootCertificates } from 'node:tls';
import { systemClock } from '../../lib/clock.ts';
import { isMap } from '../../lib/config/faults.ts';
import { sectionsOf } from '../../lib/config/kind.ts';
import { loadConfig } from '../../lib/config/load.ts';
import { describe } from '../../lib/errors.ts';
import { SOURCE_SECTIONS } from '../../lib/sources/index.ts';
import { Transforms } from '../../lib/transform/index.ts';
import { loadShaping } from '../../lib/worker/shaping.ts';

const VARIABLE = /\$\{[A-Za-z_]\w*\}/g;

/** A malformed variable does not count, so that it stays for the loader to report. */
const hasSecret = (text: unknown): text is string =>
  typeof text === 'string' && text.includes('${') && !text.replace(VARIABLE, '').includes('${');

/** Equal addresses get equal placeholders, so that one queue in two pipelines is still found. */
function placeholderUrl(url: unknown, scheme: string): unknown {
  if (Array.isArray(url)) return url.map((each) => placeholderUrl(each, scheme));
  if (!hasSecret(url)) return url;
  const host = hash('sha256', url.replace(/^.*(@|:\/\/)|\?.*/g, '')).slice(0, 16);
  return `${/^[\w+]+(?=:\/\/)/.exec(url)?.[0] ?? scheme}://${host}.secret.invalid`;
}

function fillTls(tls: Record<string, unknown>): void {
  // Whether the two belong together can be told only from the real key.
  if (tls.cert && tls.key) for (const name of ['cert', 'key', 'passphrase']) delete tls[name];
  for (const [name, value] of Object.entries(tls)) {
    if (hasSecret(value)) tls[name] = ['ca', 'cert'].includes(name) ? rootCertificates[0] : 'secret.invalid';
  }
}

function withoutSecrets(text: string): string {
  const config: unknown = JSON.parse(text);
  for (const kind of SOURCE_SECTIONS) {
    for (const { data } of sectionsOf(config, kind)) {
      data.url &&= placeholderUrl(data.url, kind.key === 'rabbitmq' ? 'amqps' : kind.scheme);
      data.management_url &&= placeholderUrl(data.management_url, 'https');
      if (isMap(data.tls)) fillTls(data.tls);
    }
  }
  return JSON.stringify(config);
}

function refuse(fault: string): void {
  console.error(fault);
  process.exitCode = 1;
}

const files = Object.entries(process.env).filter(([name]) => name.startsWith('MILLRACE_FILES'));
const transforms = new Transforms(process.env, systemClock);
try {
  const MILLRACE_CONFIG = withoutSecrets(readFileSync(process.argv[2] ?? '', 'utf8'));
  const config = loadConfig(undefined, { ...Object.fromEntries(files), MILLRACE_CONFIG });
  for (const [name, pipeline] of Object.entries(config.pipelines)) {
    await loadShaping(config, pipeline, transforms).catch((error) => refuse(`pipelines.${name}: ${describe(error)}`));
  }
} catch (error) {
  refuse(describe(error));
} finally {
  transforms.close();
}
