import assert from 'node:assert/strict';
import { test } from 'node:test';
import { headerBytes } from '../../../lib/pipeline/header-bytes.ts';
import { ACCEPTED, rig } from './rig.ts';

test('each value counts 64 bytes besides its name and its text, however deep it lies', () => {
  assert.deepEqual([undefined, {}].map(headerBytes), [0, 0]);
  assert.equal(headerBytes({ id: 'é', raw: Buffer.alloc(100), list: [1, null, { a: [] }] }), 7 * 64 + 10 + 102);
  let deep = [];
  for (let level = 0; level < 50_000; level++) deep = [deep];
  assert.equal(headerBytes(deep), 50_000 * 64);
});

test("a transform's outputs wait for room by what their headers take in memory", async () => {
  // This is 300 KB of text, and 6.4 MB of objects. Outputs have a share of 48 MiB, and may use 16 MiB of their pool.
  const headers = JSON.stringify({ readings: Array(100_000).fill({}) });
  const run = async (messages) => messages.map(() => [{ headers }]);
  const { pubsub, source, deliver, pass } = rig({ transform: { run }, has: ['pubsub'] });
  for (let count = 0; count < 12; count++) deliver('');
  await pass(100);
  assert.equal(pubsub.writes.flatMap(({ bodies }) => bodies).length, 9);
  while (pubsub.writes.length > 0) {
    await pubsub.writes[0].answer(ACCEPTED);
    await pass(100);
  }
  assert.equal(source.acked.length, 12);
});
