// Not `Topic`, which rewrites attribute values and batches and retries with no bound, nor the generated `publish`, which
// merges calls that are close in time and gives each the others' errors.
import * as grpc from '@grpc/grpc-js';
import { IN_LANES, UNORDERED } from '../../google/batching.ts';
import { asIs, Channel, routeTo } from '../../google/channel.ts';
import { clientOptions } from '../../google/client.ts';
import { type Destination, explain } from '../../google/errors.ts';
import { SharedClients } from '../../google/shared-clients.ts';
import { reuseOf } from '../../google/spare-buffers.ts';
import { statusOf } from '../../google/status.ts';
import type { Lane, Outcome, Sink, SinkContext, Writable } from '../sink.ts';
import type { PubsubConfig } from './config.ts';
import { encodeRequest, MAX_MESSAGES } from './encode.ts';
import { NO_REGION, orderingLanes } from './ordering.ts';

/** grpc-js keeps a call's argument until the answer, beside its own copy of the request. So it gets a list to take it from. */
const PUBLISH = {
  path: '/google.pubsub.v1.Publisher/Publish',
  encode: (unsent: Buffer[]) => unsent.pop() as Buffer,
  decode: asIs,
};

const FIXES: Destination['fixes'] = {
  INVALID_ARGUMENT: "Check the topic's schema and message transforms, and the names of the project and the topic.",
  NOT_FOUND: 'Create the topic, or correct its name.',
  PERMISSION_DENIED: 'Grant roles/pubsub.publisher on the topic.',
  RESOURCE_EXHAUSTED: "If it lasts, raise the project's quota for publishing in this region.",
  FAILED_PRECONDITION: "Check the topic's encryption key and its message storage policy.",
};

// A pipeline's topics share a connection, and pipelines do not: a connection carries only so many calls at once, so
// topics that hang would hold up the other pipelines. A pipeline is known here by its time slice.
const publishers = new SharedClients<Channel>();

export function createPubSubSink(config: PubsubConfig, context: SinkContext): Sink {
  const { topic } = config;
  const { name, project, region, timeoutMs, log, onOmitted, env, clock, slice } = context;
  const options = clientOptions('PUBSUB_EMULATOR_HOST', project, env);
  const ordered = config.ordering_key !== undefined || context.takesOrderingKeys;
  // Pub/Sub orders only what is published in one region, and its usual address leads to whichever is nearest.
  const api = ordered && region ? `${region}-pubsub` : 'pubsub';
  const clients = publishers.share(ordered ? config : slice, () => new Channel(api, options));
  if (config.ordering_key && !region && !options.apiEndpoint) log.warn(`${topic}: ${NO_REGION} Set region.`);
  const topicName = `projects/${project}/topics/${topic}`;
  const destination: Destination = {
    service: 'Pub/Sub',
    resource: topic,
    api: 'pubsub.googleapis.com',
    fixes: FIXES,
    invalid: { odds: 'likely', reason: 'invalid_message' },
  };
  let warned = false;

  function reportOmitted(count: number): void {
    onOmitted(count);
    if (warned) return;
    warned = true;
    log.warn(
      `Some headers are too large or too many to be Pub/Sub attributes. Messages go to ${topic} without them, and they are counted.`,
    );
  }

  async function write(batch: readonly Writable[], lane?: Lane): Promise<Outcome> {
    const encoded = encodeRequest(
      topicName,
      batch.map(({ message }) => message),
      typeof lane === 'string' ? lane : undefined,
    );
    if (encoded.kind !== 'request') return encoded;
    return publish([encoded.request], reuseOf(encoded.request), encoded.omitted);
  }

  async function publish(unsent: Buffer[], reuse: () => void, omitted: number): Promise<Outcome> {
    let client: Channel | undefined;
    try {
      await clock.deadline(timeoutMs, async (expired) => {
        client = await clients.get();
        expired.throwIfAborted();
        // gRPC's own deadline is what frees the request's memory.
        await client.call(PUBLISH, unsent, routeTo('topic', topicName), timeoutMs);
      });
      reuse();
      if (omitted > 0) reportOmitted(omitted);
      return { kind: 'accepted' };
    } catch (error) {
      if (statusOf(error).code === grpc.status.DEADLINE_EXCEEDED) clients.renew(client);
      return explain(error, destination, 'messages');
    }
  }

  return {
    name,
    batching: { messages: MAX_MESSAGES, ...(ordered ? IN_LANES : UNORDERED) },
    write,
    ...(ordered && orderingLanes(config)),
    close: () => clients.close(),
  };
}
