import assert from 'node:assert/strict';
import { test } from 'node:test';
import { freshDatabase } from '../support/mongodb.ts';
import { until } from '../support/wait.ts';
import { inBoth, setUpWorld } from '../support/worker.ts';
import { buildImage, contextOfBuildah, withoutBuildah } from './buildah.ts';
import { CLIENTS, contextSentBy, withoutDocker } from './docker.ts';
import { checkout, copyFiles, filesIn, PRIVATE_FILES, run, scratch, uploadedFrom } from './support.ts';

function assertSourcesAlone(context, source) {
  const sent = filesIn(context);
  const deployed = filesIn(source).filter((file) => /^(cli|functions|lib|services|terminal)\//.test(file));
  const missing = deployed.filter((file) => !sent.includes(file) && !PRIVATE_FILES.includes(file));
  const leaked = PRIVATE_FILES.filter((file) => sent.includes(file));
  assert.deepEqual({ missing, leaked }, { missing: [], leaked: [] });
}

test("Docker's classic builder is sent every source, and no private file", { skip: withoutDocker }, async (t) => {
  assert.ok(CLIENTS.length > 0, 'docker is not on PATH');
  const source = checkout(t);
  for (const client of CLIENTS) {
    t.diagnostic((await run(t, source, [client, '--version'])).trim());
    assertSourcesAlone(await contextSentBy(t, client, source), source);
  }
});

test('buildah copies every source, and no private file', { skip: withoutBuildah }, async (t) => {
  const source = checkout(t);
  assertSourcesAlone(await contextOfBuildah(t, source), source);
});

const BUILD = { skip: withoutDocker || withoutBuildah, timeout: 900_000 };

test('containers of the image, built as Cloud Build would from a checkout under umask 077', BUILD, async (t) => {
  const source = checkout(t);
  const uploaded = copyFiles(await uploadedFrom(t, source), source, scratch(t));
  await run(t, uploaded, ['chmod', '-R', 'go=', '.']);
  const image = await buildImage(t, await contextSentBy(t, CLIENTS[0], uploaded));
  const { Entrypoint, Cmd, Env } = image.config;
  const command = [...Entrypoint, ...Cmd];
  const env = { METADATA_SERVER_DETECTION: 'none', HOST: '127.0.0.1', PORT: '0' };
  const evaluate = async (code) => JSON.parse(await image.run(['node', '--print', `JSON.stringify(${code})`]));

  await t.test('run Node itself, not as root, and answer probes from outside', async () => {
    assert.equal(command[0], 'node');
    assert.equal(await evaluate('process.getuid()'), 1000);
    assert.ok(Env.includes('HOST=0.0.0.0'));
  });

  await t.test('can read every file, and change none', async () => {
    const wrong = await evaluate(`fs.readdirSync('.', { recursive: true }).filter((file) => {
      const { mode, uid } = fs.statSync(file);
      return (mode & 0o006) !== 0o004 || uid !== 0;
    })`);
    assert.deepEqual(wrong, []);
  });

  await t.test('hold no development code, compiler or DuckDB', async () => {
    assert.deepEqual(await evaluate("fs.readdirSync('.')"), ['dist', 'node_modules', 'package.json']);
    const compiled = await evaluate("fs.readdirSync('dist', { recursive: true })");
    assert.deepEqual(
      compiled.filter((file) => /^dev\/|\.ts$/.test(file)),
      [],
    );
    const unwanted = JSON.stringify(['typescript', '@duckdb/node-api', '@biomejs/biome', '@google-cloud/cloudbuild']);
    assert.deepEqual(await evaluate(`${unwanted}.filter((name) => fs.existsSync('node_modules/' + name))`), []);
  });

  await t.test('deliver from each kind of queue to both sinks, and exit cleanly on SIGTERM', async (t) => {
    const { vhost, google, pipeline, bodies } = await setUpWorld(t);
    await vhost.publish('events', ['hello']);
    // MongoDB's driver is loaded on first use, so only using it shows that it is there.
    const { url, database, publish } = await freshDatabase(t);
    await publish('events', ['stored']);
    const stored = { ...pipeline('events'), rabbitmq: undefined, mongodb: { url, database, queue: 'events' } };
    const pipelines = { events: pipeline('events'), stored };
    const MILLRACE_CONFIG = JSON.stringify({ project: 'test-project', pipelines });
    // buildah answers a signal by killing its container, so the worker's own process is signalled.
    const tellingPid = ['sh', '-c', 'echo "pid $$" && exec "$@"', 'sh', ...command];
    const { owned, printed } = image.start(tellingPid, { ...env, ...google.env, MILLRACE_CONFIG });
    await until(async () => !owned.running || Object.values(await bodies()).every(({ length }) => length > 1));
    assert.ok(owned.running, printed());
    process.kill(Number(/^pid (\d+)$/m.exec(printed())[1]), 'SIGTERM');
    assert.deepEqual(await owned.exited, { code: 0, signal: null }, printed());
    assert.deepEqual(await bodies(), inBoth(['hello', 'stored']));
    assert.equal(await vhost.ready('events'), 0);
  });

  await t.test('bundle a transform that is not bundled yet', async () => {
    const program =
      "require('./dist/lib/transform/bundle.js').bundleTransform('/app/dist/lib/errors.js').then(console.log)";
    assert.match(await image.run(['node', '--eval', program]), /Bundled by Millrace/);
  });

  await t.test('report a bad config as a JSON line', async () => {
    const { code, printed } = await image.finish(command, { ...env, MILLRACE_CONFIG: 'colour: red' });
    // buildah adds lines of its own about the exit code.
    const { severity, message } = JSON.parse(printed.split('\n')[0]);
    assert.deepEqual([code, severity], [1, 'ERROR']);
    assert.match(message, /MILLRACE_CONFIG: colour/);
  });

  await t.test('offer the other commands', async () => {
    assert.match(await image.run([...Entrypoint, 'dist/cli/main.js', '--help'], env), /autoscaler/);
  });
});
