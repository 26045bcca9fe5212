// A message that is held for long keeps no more memory alive than the budget counts.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { compact } from '../../../lib/compact.ts';
import { message } from '../../support/messages.ts';
import { DOWN, rig } from './rig.ts';

const sizes = (messages) => messages.map(({ body }) => [String(body), body.buffer.byteLength]);

/** As a source does, with a body that is a small part of what it read. */
function deliverView({ deliver, clock }, text) {
  const body = Buffer.from(text.padEnd(65_536)).subarray(0, text.length);
  const own = { ...message('', { receivedAt: clock.now() }), body };
  deliver(text, { message: own, compact: () => (own.body = compact(own.body)) });
  return own;
}

test('a body is left in place at first, and is copied out once if it stays', async () => {
  const world = rig();
  await world.pass(100);
  const held = deliverView(world, 'order');
  await world.pass(200);
  assert.deepEqual(sizes([held]), [['order', 65_536]]);
  await world.pass(250);
  assert.deepEqual(sizes([held]), [['order', 5]]);
  const { body } = held;
  await world.pass(1000);
  assert.equal(held.body, body);
});

test("a transform's outputs are copied out too, and one that is the original shares its copy", async () => {
  const world = rig({ transform: { run: async (messages) => messages.map(() => [{}, { body: 'new' }]) } });
  const held = deliverView(world, 'order');
  await world.pass(20);
  const [write] = world.bigquery.writes;
  await write.answer(DOWN);
  await world.pass(500);
  assert.deepEqual(sizes(write.messages), [
    ['order', 5],
    ['new', 3],
  ]);
  assert.equal(write.messages[0].body, held.body);
});
