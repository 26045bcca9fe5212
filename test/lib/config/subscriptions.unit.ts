import assert from 'node:assert/strict';
import { test } from 'node:test';
import { fillVariables } from '../../../lib/config/variables.ts';
import { topicsOf } from '../../../local/google/resources.ts';
import { assertFault, parse } from './support.ts';

/** Each sink is in a pipeline of its own. */
function configOf(...sinks) {
  const pipelines = sinks.map((pubsub, i) => [`p${i}`, { rabbitmq: { url: 'amqp://h', queue: `q${i}` }, pubsub }]);
  return JSON.stringify({ project: 'own', pipelines: Object.fromEntries(pipelines) });
}

test('a topic has the subscriptions that its sinks list, or else one of its own name', () => {
  for (const [sinks, ...expected] of [
    [[{ topic: 'bus' }, { topic: 'bus', project: 'own' }], ['bus']],
    [[{ topic: 'bus', subscriptions: [] }, { topic: 'bus' }], []],
    [
      [
        { topic: 'bus', subscriptions: 'one' },
        { topic: 'bus', subscriptions: ['two', 'one'] },
      ],
      ['one', 'two'],
    ],
    [[{ topic: 'bus' }, { topic: 'bus', project: 'other' }], ['bus'], ['bus']],
    [[{ topic: 'bus' }, { topic: 'bus', subscriptions: [] }, { topic: 'new', subscriptions: ['bus'] }], [], ['bus']],
    [[{ topic: 'bus', subscriptions: ['billing-${ENV}'] }], ['billing-test']],
  ]) {
    const { project, pipelines } = parse(configOf(...sinks), { ENV: 'test' });
    const topics = topicsOf({ project, pipelines: Object.values(pipelines) });
    assert.deepEqual(
      topics.map(({ subscriptions }) => subscriptions),
      expected,
    );
  }
});

test('a name that Pub/Sub refuses, or that two topics of a project would share, is a fault', () => {
  const listing = (...subscriptions) => ({ topic: 'bus', subscriptions });
  for (const [sinks, fault] of [
    [[listing('projects/own/subscriptions/one')], /subscriptions\[0\]: must be the subscription's own name/],
    [[listing('one', '2nd')], /subscriptions\[1\]: must be 3 to 255/],
    [[listing('google')], /must not start with "goog"/],
    [
      [listing('one'), { ...listing('one'), topic: 'new', project: 'own' }],
      /p1.pubsub.subscriptions: has the name of a subscription of pipelines.p0.pubsub/,
    ],
    [[listing('new'), { topic: 'new' }], /p1.pubsub.subscriptions: defaults to the name of a subscription/],
  ]) {
    assertFault(configOf(...sinks), fault);
  }
});

test('where the variables in names are not needed, different ones still give different names', () => {
  const { data } = fillVariables({ subscriptions: ['${A}', '${B}', '${A}'] }, {}, undefined);
  assert.deepEqual(
    data.subscriptions.map((name) => data.subscriptions.indexOf(name)),
    [0, 1, 0],
  );
});
