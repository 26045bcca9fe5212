import assert from 'node:assert/strict';
import { test } from 'node:test';
import { needsOf, renamed } from '../../../lib/sources/needs.ts';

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

const TODAY = SINKS.map((sink) => ({ ...sink, destination: `${sink.kind}:${sink.name}` }));
for (const [what, copy, then, expected] of [
  ['a renamed table refused', { sinks: ['bigquery'] }, { bigquery: 'bigquery:items' }, ['items']],
  [
    'a renamed table has',
    { sinks: ['pubsub'], storedIn: ['bigquery'] },
    { pubsub: 'pubsub:pubsub', bigquery: 'bigquery:items' },
    ['pubsub', 'orders'],
  ],
  ['a table has whose name another has taken', { sinks: [], storedIn: ['items'] }, { items: 'bigquery:old' }, ALL],
  ['a table refused whose name a new one has taken', { sinks: ['items'] }, { items: 'bigquery:old' }, ['items']],
  [
    'a table refused whose name an old one has taken',
    { sinks: ['items'] },
    { items: 'bigquery:old', other: 'bigquery:items' },
    ALL,
  ],
  [
    'a lone table had, by a copy that names no destination',
    { sinks: ['pubsub'], storedIn: ['bigquery'] },
    undefined,
    ['pubsub'],
  ],
]) {
  test(`finds who needs a stream's message that ${what}`, () =>
    assert.deepEqual(needing(renamed(copy, then, TODAY)), expected));
}
