import * as z from 'zod';
import { type Fault, showPath, textsOf, valueAt } from '../../config/faults.ts';
import type { Section } from '../../config/kind.ts';
import { oneOrList, routingKeys, valuePath } from '../../config/parts.ts';

const MAX_BUCKETS = 100_000;

const resourceName = (kind: 'topic' | 'subscription') =>
  z
    .string()
    .refine((name) => !name.includes('/'), `must be the ${kind}'s own name, without projects/…/${kind}s/`)
    .regex(
      /^[A-Za-z][\w.~+%-]{2,254}$/,
      'must be 3 to 255 letters, digits or any of - _ . ~ + %, starting with a letter',
    )
    .refine((name) => !name.startsWith('goog'), 'must not start with "goog", which Pub/Sub reserves');

export const topicName = resourceName('topic');

export const pubsub = z
  .strictObject({
    topic: topicName.describe('The name of a topic in `project`.'),
    subscriptions: oneOrList(resourceName('subscription'), 0)
      .optional()
      .describe('The subscriptions that Terraform creates. The default is one, named after the topic. `[]` is none.'),
    routing_keys: routingKeys,
    ordering_key: valuePath
      .optional()
      .describe("Publish in order the messages that have the same value here. It is a path, as in a column's `from`."),
    ordering_buckets: z
      .int()
      .min(1)
      .max(MAX_BUCKETS)
      .optional()
      .describe('Hash the values into this many ordering keys, since a request can carry only one.'),
  })
  .describe('Publish each message to Pub/Sub.');

export type PubsubConfig = z.output<typeof pubsub>;

/** A topic has the subscriptions that its sinks list, or the default if none has the key. terraform/pubsub.tf agrees. */
export function subscriptionsOf(topic: string, sinks: readonly { subscriptions?: unknown }[]): string[] {
  const lists = sinks.map((sink) => sink.subscriptions).filter((list) => list !== undefined);
  return lists.length === 0 ? [topic] : [...new Set(lists.flatMap(textsOf))];
}

/** A subscription's name is unique in its project, so two topics cannot each have one of that name. */
function* subscriptionFaults(sections: readonly Section[], ownProject: unknown): Generator<Fault> {
  const projectOf = ({ data }: Section) => data.project ?? ownProject;
  const owners = new Map<string, Section>();
  for (const section of sections) {
    const { data, path } = section;
    if (typeof data.topic !== 'string') continue;
    const sharing = sections.filter((each) => each.data.topic === data.topic && projectOf(each) === projectOf(section));
    const listed = data.subscriptions !== undefined;
    if (!listed && sharing.some((each) => each.data.subscriptions !== undefined)) continue;
    for (const name of subscriptionsOf(data.topic, [data])) {
      const key = JSON.stringify([projectOf(section), name]);
      const owner = owners.get(key) ?? section;
      owners.set(key, owner);
      if (sharing.includes(owner)) continue;
      const clash = `the name of a subscription of ${showPath(owner.path)}, and a subscription reads one topic`;
      yield {
        path: [...path, 'subscriptions'],
        message: listed ? `has ${clash}; choose another` : `defaults to ${clash}; list another`,
      };
    }
  }
}

export function* pubsubFaults(sections: readonly Section[], config: unknown): Generator<Fault> {
  yield* subscriptionFaults(sections, valueAt(config, ['project']));
  for (const { data, path, pipeline } of sections) {
    if (data.ordering_key === undefined && data.ordering_buckets !== undefined) {
      yield {
        path: [...path, 'ordering_buckets'],
        message: 'has no effect without ordering_key; add that, or remove this',
      };
    }
    if (data.ordering_key !== undefined && valueAt(pipeline, ['mongodb']) !== undefined) {
      const message =
        'order cannot hold, since workers share a MongoDB queue; use a RabbitMQ stream or a single-active-consumer queue';
      yield { path: [...path, 'ordering_key'], message };
    }
  }
}
