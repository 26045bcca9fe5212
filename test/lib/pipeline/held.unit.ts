import assert from 'node:assert/strict';
import { test } from 'node:test';
import * as fc from 'fast-check';
import { HeldMessages } from '../../../lib/pipeline/held.ts';

test('behaves as a Set does, also when one is deleted twice', () => {
  const property = fc.property(fc.array(fc.option(fc.nat(), { freq: 2 }), { size: 'medium' }), (steps) => {
    const [held, set, all] = [new HeldMessages(), new Set(), []];
    const numbers = (journeys) => [...journeys].map((journey) => all.indexOf(journey));
    for (const step of steps) {
      const isNew = step === null || all.length === 0;
      if (isNew) all.push({});
      for (const each of [held, set]) isNew ? each.add(all.at(-1)) : each.delete(all[step % all.length]);
      assert.deepEqual(numbers(held), numbers(set));
      assert.deepEqual(numbers(all.filter((each) => held.has(each))), numbers(set));
      assert.equal(held.size, set.size);
      assert.equal(held.oldest, [...set][0]);
    }
  });
  fc.assert(property, { seed: Number(process.env.SEED ?? 20_270_101) });
});
