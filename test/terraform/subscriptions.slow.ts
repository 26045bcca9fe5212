// A topic's subscriptions, planned and applied by the real provider.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { parseConfig } from '../../lib/config/load.ts';
import { topicsOf } from '../../local/google/resources.ts';
import { PROJECT, summary } from './deployment.ts';
import { deleteTopic } from './google/pubsub.ts';
import { setUpStorage } from './storage-rig.ts';
import { planOf, resourcesOf } from './support.ts';

const SUBSCRIPTION = 'google_pubsub_subscription';
const GRANT = 'google_pubsub_topic_iam_member.worker';
const url = 'amqp://broker';
const configOf = (pipelines) => ({ project: 'own-project', region: 'europe-west1', pipelines });
const queue = (name, pubsub, more) => ({ [name]: { rabbitmq: { url, queue: name }, pubsub, ...more } });
const stream = (name, pubsub, more) => ({ [name]: { rabbitmq: { url, stream: name }, pubsub, ...more } });
const publishing = (settings) => ({ one: { pubsub: { topic: 'bus', ...settings } } });

describe('subscriptions', { concurrency: 2, timeout: 600_000 }, () => {
  test('the module plans those that `millrace dev` creates, and an alert in each of their projects', async () => {
    const transform = 'shape.js';
    const config = configOf({
      ...queue('a', [{ topic: 'plain' }, { topic: 'none', subscriptions: [] }, { topic: 'shared' }], { transform }),
      ...queue('b', { topic: 'shared', subscriptions: ['billing', 'audit'] }),
      ...queue('c', { topic: 'shared', project: 'own-project', subscriptions: 'audit', ordering_key: 'id' }),
      ...queue('d', { topic: 'plain', project: 'far-project' }, { paused: true }),
      ...stream('e', { topic: 'keyed' }, { transform }),
      ...stream('f', { topic: 'keyless' }),
    });
    const channels = ['own-project', 'far-project'].map((project) => `projects/${project}/notificationChannels/1`);
    const variables = { release: 'one', labels: { team: 'data' }, notification_channels: channels };
    const plan = await planOf({ config, files: { [transform]: 'export default (message) => message;' }, variables });

    const planned = resourcesOf(plan, SUBSCRIPTION).map(({ values }) => values);
    const found = planned.map((each) => `${each.project} ${each.name} ${each.topic} ${each.enable_message_ordering}`);
    const pipelines = Object.values(parseConfig(JSON.stringify(config), 'test', {}).pipelines);
    const local = topicsOf({ project: config.project, pipelines }).flatMap(
      ({ project, topic, subscriptions, ordered }) =>
        subscriptions.map((name) => `${project} ${name} projects/${project}/topics/${topic} ${ordered}`),
    );
    assert.deepEqual(found.sort(), local.sort());
    assert.deepEqual(
      planned.filter((each) => each.enable_message_ordering).map(({ name }) => name),
      ['audit', 'billing', 'keyed'],
    );
    for (const { labels } of planned) assert.deepEqual(labels, { team: 'data', millrace: 'millrace' });

    const watching = resourcesOf(plan, 'google_monitoring_alert_policy').flatMap(({ index, values }) => {
      const [{ query }] = values.conditions[0].condition_prometheus_query_language;
      const names = /project_id="(.*?)",subscription_id=~"(.*?)"/.exec(query)?.slice(1);
      return names ? [[index, values.project, ...values.notification_channels, ...names]] : [];
    });
    assert.deepEqual(watching, [
      ['subscription_behind', 'own-project', channels[0], 'own-project', 'audit|billing|keyed|keyless|plain'],
      ['subscription_behind/far-project', 'far-project', channels[1], 'far-project', 'plain'],
    ]);
  });

  test('workers are granted a topic only after its subscriptions exist, and an existing one gets only those listed', async () => {
    const config = configOf(
      queue('a', [{ topic: 'new' }, { topic: 'old' }, { topic: 'bus', subscriptions: ['mine'] }]),
    );
    const plan = await planOf({
      config,
      variables: { release: 'one', existing_topics: ['old', 'bus'] },
      only: [GRANT],
    });
    assert.deepEqual(
      resourcesOf(plan, SUBSCRIPTION).map(({ index }) => index),
      ['mine', 'new'],
    );
  });

  test('bad and clashing names are refused before any apply', async () => {
    for (const [subscriptions, fault] of [
      [['a/b'], /pubsub\[0\]\.subscriptions/],
      [['google'], /pubsub\[0\]\.subscriptions/],
      [['other'], /pubsub\[1\]\.subscriptions: .*a subscription reads one topic/],
    ]) {
      const config = configOf(queue('a', [{ topic: 'bus', subscriptions }, { topic: 'other' }]));
      const refusal = await planOf({ config, variables: { release: 'one' }, only: [GRANT] }).then(
        ({ error }) => error,
        ({ message }) => message,
      );
      assert.match(refusal, fault);
    }
  });

  test('no change replaces a subscription, even where data may be deleted', { concurrency: 1 }, async (t) => {
    const { get, stored: paths, apply, destroy } = await setUpStorage(t);
    const variables = { allow_data_deletion: true };
    assert.deepEqual(summary(await apply(publishing(), variables)), ['PUT topics/bus', 'PUT subscriptions/bus']);
    const stored = get('subscriptions/bus');
    assert.deepEqual([stored.expirationPolicy, stored.messageRetentionDuration], [{}, `${31 * 86_400}s`]);

    await t.test("its subscriber's settings stay", async () => {
      Object.assign(stored, {
        ackDeadlineSeconds: 60,
        pushConfig: { pushEndpoint: 'https://example.com/push' },
        deadLetterPolicy: { deadLetterTopic: 'projects/my-project/topics/dead', maxDeliveryAttempts: 5 },
        retryPolicy: { minimumBackoff: '5s', maximumBackoff: '60s' },
        retainAckedMessages: true,
      });
      assert.deepEqual(await apply(publishing(), variables), []);
    });

    await t.test('order, or another topic, is refused', async () => {
      await assert.rejects(
        apply(publishing({ ordering_key: 'id' }), variables),
        /cannot add ordering to its subscription bus. Put a new name.*Drain the old one first/,
      );
      await assert.rejects(
        apply(publishing({ topic: 'other', subscriptions: ['bus'] }), variables),
        /bus belongs to projects\/my-project\/topics\/bus, and Pub\/Sub cannot move it/,
      );
    });

    await t.test('a new name gives an ordered one, which stays when order is taken away', async () => {
      const writes = await apply(publishing({ ordering_key: 'id', subscriptions: ['ordered'] }), variables);
      assert.deepEqual(summary(writes).sort(), ['DELETE subscriptions/bus', 'PUT subscriptions/ordered']);
      assert.equal(get('subscriptions/ordered').enableMessageOrdering, true);
      assert.deepEqual(await apply(publishing({ subscriptions: ['ordered'] }), variables), []);
      await destroy();
      assert.deepEqual(paths(), []);
    });
  });

  test('after its topic is deleted, a subscription is kept to be drained, and the error says what to do', async (t) => {
    const { store, apply } = await setUpStorage(t);
    await apply(publishing());
    deleteTopic(store, `${PROJECT}/topics/bus`);
    await assert.rejects(apply(publishing()), ({ message }) => {
      assert.match(message, /was deleted.*Drain it, run `gcloud pubsub subscriptions delete bus --project=my-project`/);
      return !message.includes('cannot move');
    });
    store.delete(`${PROJECT}/subscriptions/bus`);
    assert.deepEqual(summary(await apply(publishing())), ['PUT topics/bus', 'PUT subscriptions/bus']);
  });

  test("a subscription that the user made under the topic's name is untouched, and the error says what to do", async (t) => {
    const { store, get, apply } = await setUpStorage(t);
    const own = { name: 'projects/my-project/subscriptions/bus', topic: 'projects/my-project/topics/bus' };
    store.set(own.name, { ...own });
    await assert.rejects(apply(publishing()), /Error 409.*list it in existing_subscriptions/);
    await apply(publishing(), { existing_subscriptions: ['bus'] });
    assert.deepEqual(get('subscriptions/bus'), own);
  });
});
