import assert from 'node:assert/strict';
import { test } from 'node:test';
import { needsOf } from '../../../lib/sources/needs.ts';

const SINKS = [
  { name: 'pubsub', kind: 'pubsub' },
  { name: 'orders', kind: 'bigquery' },
  { name: 'items', kind: 'bigquery' },
];
const ALL = ['pubsub', 'orders', 'items'];
const needing = (replay, sinks = SINKS) => sinks.map(({ name }) => name).filter(needsOf(replay, sinks));

for (const [what, replay, expected] of [
  ['was never parked', undefined, ALL],
  ['was parked for one table of several', { sinks: ['items'] }, ['items']],
  ['was parked for a lone table that has become a list', { sinks: ['bigquery'] }, ['orders', 'items']],
  ['was parked for such a table, and for a topic that is as it was', { sinks: ['bigquery', 'pubsub'] }, ALL],
  ['was parked for a sink that was renamed or removed', { sinks: ['items', 'old'] }, ALL],
  ['was parked for no sink', { sinks: [] }, ALL],
  ['is known to be in one sink', { sinks: ['items'], storedIn: ['pubsub'] }, ['orders', 'items']],
]) {
  test(`finds who needs a message that ${what}`, () => assert.deepEqual(needing(replay), expected));
}

test('a table that kept the name bigquery in its list is the only one to need what was parked under it', () => {
  const kept = [...SINKS, { name: 'bigquery', kind: 'bigquery' }];
  assert.deepEqual(needing({ sinks: ['bigquery'] }, kept), ['bigquery']);
});
