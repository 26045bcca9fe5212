// The corners of replays and parking that exactly-once.unit.ts does not draw.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { systemClock } from '../../../../lib/clock.ts';
import { ExactlyOnce } from '../../../../lib/sinks/bigquery/exactly-once.ts';
import { ParkedOffsets } from '../../../../lib/sinks/bigquery/parked-offsets.ts';

const row = (offset) => ({ mark: { next: offset + 1 }, message: offset });
const NEVER = new Promise(() => {});

/** A table that has come to offset 10, and lacks the given ones. */
async function setUp(lacking, answer = () => ({ outcome: { kind: 'accepted' } })) {
  const parked = new ParkedOffsets({ next: 0 });
  for (const offset of lacking) parked.add(offset);
  const journal = {
    checkpoint: { next: 10, parked: parked.toStored(10) },
    ended: new AbortController().signal,
    save: async (checkpoint) => Object.assign(journal, { checkpoint }),
  };
  const calls = [];
  const streams = {
    create: async () => 'stream',
    append: async (_, __, offsets) => calls.push(offsets) && answer(offsets),
    finalize: async () => calls.push('finalize') && 0,
    release() {},
  };
  return { journal, calls, table: await ExactlyOnce.takeOver('table', journal, streams, systemClock) };
}

test('a message that the table has passed is in its journal before it is parked', async () => {
  const { table, journal } = await setUp([]);
  await table.willPark({ next: 5 }, false);
  assert.ok(new ParkedOffsets(journal.checkpoint).has(4));
});

test('one that is parked for other sinks, ahead of the table, is left for the table to read', async () => {
  const { table } = await setUp([]);
  assert.deepEqual([table.willPark({ next: 21 }, false), table.parked.has(20)], [undefined, false]);
});

test('a refusal names the right replay, though those before it were not sent', async () => {
  const { table, calls } = await setUp([3, 4], () => ({ outcome: { kind: 'refused', refusals: [{ index: 1 }] } }));
  assert.deepEqual((await table.replay([1, 2, 3, 4].map(row))).refusals, [{ index: 3 }]);
  assert.deepEqual(calls, [[3, 4]]);
});

test('replays that the table has already say nothing of its health', async () => {
  const { table, calls } = await setUp([]);
  assert.deepEqual([await table.replay([row(1)]), calls], [{ kind: 'accepted', isUnsent: true }, []]);
});

test('a batch is cut at the first message that waits to be parked', async () => {
  const { table, calls } = await setUp([]);
  for (const next of [16, 12]) table.awaitParking({ next }, NEVER);
  assert.deepEqual([await table.write([10, 12, 13, 14, 16].map(row)), calls], [{ kind: 'split', at: 1 }, []]);
});

test('a first timeout is reported at once, and a message is blamed only once it is known to have no row', async () => {
  const outcome = { kind: 'retry', problem: 'Silent', suspicion: { odds: 'unlikely' } };
  const { table, calls } = await setUp([], () => ({ outcome, inDoubt: true }));
  const rows = [row(10)];
  assert.deepEqual([await table.write(rows), calls], [{ kind: 'retry', problem: 'Silent' }, [[10]]]);
  assert.deepEqual([await table.write(rows), calls.at(-1)], [outcome, 'finalize']);
});
