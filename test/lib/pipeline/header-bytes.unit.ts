import assert from 'node:assert/strict';
import { test } from 'node:test';
import { headerBytes } from '../../../lib/pipeline/header-bytes.ts';
import { STATION_ROUTING_KEY } from '../../../lib/sources/properties.ts';
import { toMessages } from '../../../lib/transform/outputs.ts';
import { message } from '../../support/messages.ts';
import { ACCEPTED, rig } from './rig.ts';

test('each object counts 64 bytes besides names and text, however deep it lies', () => {
  assert.deepEqual([headerBytes(undefined), headerBytes({})], [0, 0]);
  assert.equal(headerBytes({ id: 'é', raw: Buffer.alloc(100), list: [1, null, { a: [] }] }), 4 * 64 + 10 + 102);
  let deep = [];
  for (let level = 0; level < 50_000; level++) deep = [deep];
  assert.equal(headerBytes(deep), 50_000 * 64);
});

test('so does each scalar after the 32nd, and a second copy repeats all but the text', () => {
  const strings = (count) => Array(count).fill('abc');
  assert.deepEqual([headerBytes(strings(32), 2), headerBytes(strings(42), 2)], [96, 126 + 2 * 640]);
});

test('outputs share headers that are the same, and one that loses a header leaves it to the others', () => {
  const original = message('', { routingKey: 'kept' });
  const headers = JSON.stringify({ [STATION_ROUTING_KEY]: 'kept', list: [] });
  const outputs = ['kept', 'new', 'kept'].map((routingKey) => ({ routingKey, headers }));
  const made = toMessages(original, [...outputs, { headers: '{"a":1}' }, {}]).map((each) => each.headers);
  assert.deepEqual(made, [JSON.parse(headers), { list: [] }, JSON.parse(headers), { a: 1 }, undefined]);
  assert.ok(made[0] === made[2] && made[0].list === made[1].list);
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

test("headers that a split's outputs share count once as objects, and as text for each of the others", async () => {
  // Each message takes 6.4 MB and nine times 300 KB, so five fit the share and one the pool.
  const headers = JSON.stringify({ readings: Array(100_000).fill({}) });
  const run = async (messages) => messages.map(() => Array(10).fill({ headers }));
  const { pubsub, deliver, pass } = rig({ transform: { run }, has: ['pubsub'] });
  for (let count = 0; count < 12; count++) deliver('');
  await pass(100);
  assert.equal(pubsub.writes.flatMap(({ bodies }) => bodies).length, 60);
});
