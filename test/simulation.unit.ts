// A few seconds of the simulation. `npm run simulation` runs it for as long as you like.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { describeFailure } from '../dev/simulation/report.ts';
import { simulate } from '../dev/simulation/simulate.ts';

const SEEDS = 24;

const digests = new Map<number, string>();

test('workers keep every promise, whatever features and faults are drawn together', async () => {
  for (let seed = 1; seed <= SEEDS; seed++) {
    const result = await simulate(seed);
    if (result.failure) assert.fail(describeFailure(result));
    digests.set(seed, result.digest);
  }
});

test('a seed gives the same run again, and no other seed gives that run', async () => {
  for (const [seed, digest] of [...digests].slice(0, 2)) assert.equal((await simulate(seed)).digest, digest);
  assert.equal(new Set(digests.values()).size, digests.size);
});
