import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { unzipSync } from 'fflate';
import protobuf from 'protobufjs';
import { parse } from 'yaml';
import { loadProtos } from '../../local/google/protos.ts';
import { PLACE, setUp } from '../functions/autoscaler/rig.ts';
import { freshDatabase } from '../support/mongodb.ts';
import { until } from '../support/wait.ts';
import { npmEnv, packed, submittedFrom } from './package.ts';
import { filesIn, put, ROOT, run, scratch, start, uploadedFrom } from './support.ts';

const text = readFileSync(join(ROOT, 'cloudbuild.yaml'), 'utf8');
const build = parse(text);
const BUILD = loadProtos('@google-cloud/cloudbuild').lookupType('google.devtools.cloudbuild.v1.Build');

/** The paths that break the proto's JSON form. Google's own readers for Node skip unknown fields without a word. */
function faults(type, value, path = '') {
  if (type instanceof protobuf.Enum) return Object.hasOwn(type.values, value) ? [] : [path];
  if (typeof type === 'string')
    return typeof value === ({ string: 'string', bool: 'boolean' }[type] ?? 'number') ? [] : [path];
  if (type.fullName === '.google.protobuf.Duration') return /^\d+(\.\d+)?s$/.test(value) ? [] : [path];
  if (value?.constructor !== Object) return [path];
  return Object.entries(value).flatMap(([name, inner]) => {
    const field = type.fields[name]?.resolve();
    if (!field || field.repeated !== Array.isArray(inner)) return [`${path}.${name}`];
    const items = field.repeated || field.map ? Object.values(inner) : [inner];
    return items.flatMap((item) => faults(field.resolvedType ?? field.type, item, `${path}.${name}`));
  });
}

test("cloudbuild.yaml is a Build by Google's proto, and logs only to Cloud Logging", () => {
  assert.deepEqual(faults(BUILD, build), []);
  assert.equal(build.options.logging, 'CLOUD_LOGGING_ONLY');
  const wrong = { step: [], steps: [{ args: [1], env: 'A=b' }], timeout: '20m', options: { logging: 'CLOUD' } };
  assert.deepEqual(faults(BUILD, wrong), ['.step', '.steps.args', '.steps.env', '.timeout', '.options.logging']);
});

test('the build takes the values that it is submitted with, and names both products by the release', () => {
  const script = readFileSync(join(ROOT, 'terraform/scripts/submit-build.sh'), 'utf8');
  const given = /^run_build cloudbuild\.yaml "(.*?)"/m.exec(script)[1].match(/\w+(?==)/g);
  assert.deepEqual(new Set(JSON.stringify(build).match(/(?<=\$\{?)\w+/g)), new Set(given));
  const args = (id) => build.steps.find((step) => step.id === id).args;
  assert.deepEqual(build.images, ['${_IMAGE}:${_RELEASE}']);
  assert.ok(args('image').includes(build.images[0]));
  assert.equal(args('upload').at(-1), 'gs://${_BUCKET}/bundles/${_RELEASE}.zip');
});

test("the build's Node steps pass on what an installed package uploads, and their bundle", async (t) => {
  const [{ source, tarball }, project] = [await packed(t), scratch(t)];
  await run(t, project, ['npm', 'install', '--prefix', '.', '--omit=optional', tarball], npmEnv);
  const workspace = await submittedFrom(t, join(project, 'node_modules/millrace'));
  // A checkout uploads the same, so this is a test of both.
  assert.deepEqual(filesIn(workspace), await uploadedFrom(t, source));
  for (const file of filesIn(workspace)) {
    assert.ok(readFileSync(join(workspace, file)).equals(readFileSync(join(source, file))), file);
  }
  for (const { name, entrypoint, args } of build.steps) {
    if (name.startsWith('node:')) await run(t, workspace, [entrypoint, ...args]);
  }

  const folder = scratch(t);
  const zip = build.steps.find(({ id }) => id === 'upload').args.at(-2);
  const files = unzipSync(readFileSync(join(workspace, zip)));
  for (const [name, bytes] of Object.entries(files)) put(folder, name, bytes);
  const json = (...path) => JSON.parse(readFileSync(join(...path), 'utf8'));

  await t.test('holds only compiled code, and gives the buildpack nothing to run', () => {
    const tops = new Set(Object.keys(files).map((name) => name.split('/')[0]));
    assert.deepEqual(tops, new Set(['functions', 'lib', 'package-lock.json', 'package.json']));
    assert.ok(!Object.keys(files).some((name) => name.endsWith('.ts')));
    assert.deepEqual(json(folder, 'package.json').scripts, { 'gcp-build': '' });
  });

  await t.test('locks the tested versions, with no download address and no development package', () => {
    const tested = json(workspace, 'package-lock.json').packages;
    const { '': _, ...locked } = json(folder, 'package-lock.json').packages;
    assert.ok('node_modules/@google-cloud/functions-framework' in locked);
    for (const [path, { integrity, resolved }] of Object.entries(locked)) {
      assert.deepEqual([integrity, resolved, tested[path].dev], [tested[path].integrity, undefined, undefined], path);
      assert.doesNotMatch(path, /duckdb|esbuild/);
    }
  });

  await t.test('serves a run, installed alone', async (t) => {
    await run(t, folder, ['npm', 'ci', '--no-audit', '--no-fund']);
    const { env, pipeline, fill, scaled, points } = await setUp(t);
    await fill(1);
    // MongoDB's driver is loaded on first use, so only using it shows that it is there.
    const { url, database } = await freshDatabase(t);
    const stored = { mongodb: { url, database, queue: 'events' }, pubsub: { topic: 'stored' } };
    const config = { ...PLACE, pipelines: { events: pipeline('events'), stored }, scaling: { interval_seconds: 60 } };
    const { owned, printed } = start(t, folder, [process.execPath, join(import.meta.dirname, 'serve-bundle.js')], {
      ...env,
      METADATA_SERVER_DETECTION: 'none',
      FUNCTION_TARGET: 'autoscaler',
      MILLRACE_CONFIG: JSON.stringify(config),
    });
    const address = () => /^http:.*\/$/m.exec(printed())?.[0];
    await until(() => address() || !owned.running);
    assert.ok(owned.running, printed());
    assert.equal((await fetch(address(), { method: 'POST' })).status, 200, printed());
    await until(() => scaled.length > 0);
    assert.deepEqual(scaled, [1]);
    assert.deepEqual(Object.values(points('queue/readable', 'stored')), [1]);
  });
});
