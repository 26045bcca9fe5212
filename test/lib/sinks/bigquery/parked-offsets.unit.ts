import assert from 'node:assert/strict';
import { test } from 'node:test';
import { seeded } from '../../../../dev/seeded.ts';
import { ParkedOffsets } from '../../../../lib/sinks/bigquery/parked-offsets.ts';

const below = (end) => Array.from({ length: end }, (_, offset) => offset);
const listOf = (parked, end) => below(end).filter((offset) => parked.has(offset));

test('it has what a plain set would have, in the fewest ranges, also after it has been stored', () => {
  const random = seeded(1);
  const model = new Set();
  let parked = new ParkedOffsets({ next: 0 });
  for (let step = 0; step < 2000; step++) {
    const from = Math.floor(random() * 50);
    const [end, change] = [from + Math.floor(random() * random() * 8), random() < 0.5 ? 'add' : 'delete'];
    parked[change](from, end);
    for (let offset = from; offset < end; offset++) model[change](offset);
    if (random() < 0.2) parked = new ParkedOffsets({ next: 60, parked: parked.toStored(60) });
    assert.deepEqual(listOf(parked, 60), listOf(model, 60));
    assert.equal(parked.ranges, [...model].filter((offset) => !model.has(offset - 1)).length);
  }
});

test('what a checkpoint has passed with no record counts as parked', () => {
  assert.deepEqual(listOf(new ParkedOffsets({ next: 3 }), 9), [0, 1, 2]);
  const known = new ParkedOffsets({ next: 0 });
  known.add(1);
  assert.deepEqual(listOf(new ParkedOffsets({ next: 6, parked: known.toStored(4) }), 9), [1, 4, 5]);
});

test('the stored form stays readable, and keeps the incarnation', () => {
  const stored = { before: 2 ** 40 + 1, offsets: 'eAGLNtIx0jHWMdQxNLC0NDU0NDMyNzez0DGMBQBC/AU8', incarnation: 7 };
  const parked = new ParkedOffsets({ next: stored.before, parked: stored });
  assert.deepEqual([listOf(parked, 9), parked.has(2 ** 40)], [[2, 3, 7], true]);
  assert.equal(parked.toStored(0).incarnation, 7);
});
