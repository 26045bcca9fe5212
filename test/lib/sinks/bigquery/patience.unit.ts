import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Patience } from '../../../../lib/sinks/bigquery/patience.ts';
import { ManualClock } from '../../../support/manual-clock.ts';

const FAILS = { kind: 'retry', problem: 'Down' };

/** The seconds at which a write stream is left, with one append each second. */
function leftAt(seconds, outcomeAt) {
  const clock = new ManualClock();
  const patience = new Patience(clock);
  return Array.from({ length: seconds }, (_, second) => second).filter((second) => {
    clock.time = second * 1000;
    return patience.runsOut(outcomeAt(second));
  });
}

test('a failing write stream is left within seconds, and a table that fails for an hour costs 13', () => {
  const left = leftAt(3600, () => FAILS);
  assert.deepEqual([left.slice(0, 3), left.length], [[2, 7, 16], 13]);
});

test('an accepted append brings back the first short wait', () => {
  assert.deepEqual(
    leftAt(14, (second) => (second === 9 ? { kind: 'accepted' } : FAILS)),
    [2, 7, 12],
  );
});

test('invalid requests get a minute, and none is left while it names the rows that it refuses', () => {
  assert.deepEqual(
    leftAt(100, () => ({ ...FAILS, invalid: true })),
    [60],
  );
  assert.deepEqual(
    leftAt(100, (second) => (second % 3 ? FAILS : { kind: 'refused' })),
    [],
  );
});
