// MongoDB beside a quorum queue of RabbitMQ's, by how many producers or consumers work at once. All are in this process.
import amqp, { type ConfirmChannel } from 'amqplib';
import { configSchema, type PipelineConfig } from '../../../lib/config/schema.ts';
import { Account } from '../../../lib/pipeline/budget.ts';
import type { Delivery } from '../../../lib/sources/source.ts';
import { Sources } from '../../../lib/sources/sources.ts';
import { createLog } from '../../../lib/telemetry/log.ts';
import { startBroker } from '../../../local/rabbitmq/broker.ts';
import { each } from '../parts.ts';
import { body, clock } from '../tally.ts';
import { BYTES, type Rig } from './rig.ts';
import { findAndRemove, loops } from './scenarios.ts';

const BACKLOG = 50_000;
/** Small enough that thirty consumers together hold little of the backlog. */
const PREFETCH = 250;

const publish = (channel: ConfirmChannel) =>
  new Promise((resolve, reject) => {
    channel.sendToQueue('events', body(0, BYTES), { persistent: true }, (error) =>
      error ? reject(error) : resolve(0),
    );
  });

/** Millrace's own consumers, each with its own connections, acking at once. */
async function consume(source: object, consumers: number): Promise<number> {
  const pipeline = configSchema.parse({ project: 'bench', pipelines: { source } }).pipelines.source as PipelineConfig;
  const all = Array.from({ length: consumers }, () => new Sources());
  const log = createLog(process.stderr);
  let [taken, began] = [0, 0];
  await new Promise<void>((resolve) => {
    for (const queue of all.flatMap(
      (sources) => sources.open(pipeline, log, { project: 'bench', pipeline: 'events' }).queues,
    )) {
      const take = (delivery: Delivery) => {
        began ||= clock();
        delivery.ack();
        if (++taken === BACKLOG) resolve();
      };
      queue.consume({
        take,
        parked() {},
        overtaken() {},
        whyNotWriting: () => undefined,
        probeSinks: async () => undefined,
        sinks: [],
        takeOver: () => Promise.reject(),
        memory: new Account(2 ** 27),
      });
    }
  });
  const rate = (1000 * BACKLOG) / (clock() - began);
  await Promise.all(all.map((sources) => sources.close()));
  return rate;
}

export async function compare(rig: Rig, levels: number[]): Promise<void> {
  const broker = await startBroker();
  const connection = await amqp.connect(broker.url, { noDelay: true });
  const channel = await connection.createConfirmChannel();
  async function freshQueues(): Promise<void> {
    await rig.freshQueue();
    await channel.deleteQueue('events');
    await channel.assertQueue('events', { arguments: { 'x-queue-type': 'quorum' } });
  }
  try {
    await each(levels, 'single inserts a second, by', async (count) => {
      await freshQueues();
      return { mongodb: await loops(count, rig.insert), rabbitmq: await loops(count, () => publish(channel)) };
    });
    await each(levels, 'consumed a second, by', async (count) => {
      const { rate: findRemove } = await findAndRemove(rig, count);
      await freshQueues();
      await rig.fill(BACKLOG);
      const mongodb = await consume({ mongodb: { ...rig.store.config, prefetch: PREFETCH } }, count);
      await Promise.all(Array.from({ length: BACKLOG }, () => publish(channel)));
      const rabbitmq = await consume({ rabbitmq: { url: broker.url, queue: 'events', prefetch: PREFETCH } }, count);
      return { findRemove, mongodb, rabbitmq };
    });
  } finally {
    await connection.close();
    await broker.close();
  }
}
