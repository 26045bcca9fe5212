// Pins a release: `node test/release/record.ts CHECKOUT`, where the checkout has had `npm ci`. Runs that checkout's
// own code, and writes what it stores and delivers to a folder here that is named for its commit.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { after, test } from 'node:test';
import { startMongo } from '../../local/mongodb/server.ts';
import { appliedBy } from './applied.ts';
import { openCopies, storeCopies } from './copies.ts';
import { deployedBy, deploymentOf } from './deployed.ts';
import { open } from './open.ts';
import { readJson, TODAY } from './product.ts';
import { storeRows } from './rows.ts';
import { store } from './store.ts';
import { storeStreams } from './streams.ts';

assert.ok(process.argv[2], 'Usage: node test/release/record.ts CHECKOUT');
const root = resolve(process.argv[2]);
const commit = execFileSync('git', ['-C', root, 'rev-parse', '--short=7', 'HEAD'], { encoding: 'utf8' }).trim();
const folder = join(import.meta.dirname, commit);

function write(name, data) {
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, name), JSON.stringify(data, null, 2));
  execFileSync(join(TODAY, 'node_modules/.bin/biome'), ['format', '--write', join(folder, name)], { cwd: TODAY });
}

const mongo = await startMongo();
process.env.MILLRACE_TEST_MONGODB_URL = mongo.url;
after(() => mongo.close());

// As tests, whose helpers give each step servers and clear up after it.
test('what it stores', async (t) => write('stored.json', await store(t, root)));
test('what it makes of that', async (t) => write('opened.json', await open(t, root, readJson(folder, 'stored.json'))));
test('the copies that it parks', async (t) => write('copies.json', await storeCopies(t, root)));
test('what it makes of those', async (t) => {
  write('copies-opened.json', await openCopies(t, root, readJson(folder, 'copies.json')));
});
test('what it keeps beside streams', async (t) => write('streams.json', await storeStreams(t, root)));
test('the rows that it writes', async (t) => write('rows.json', await storeRows(t, root)));
test('what it deploys', async () => write('deployed.json', await deployedBy(root)));
test('what it applies', async (t) => write('applied.json', await appliedBy(t, root, deploymentOf(commit))));
