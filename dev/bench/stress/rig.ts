// A real broker and replica set, each started when first needed, and the means to fill their queues.
import { once } from 'node:events';
import amqp, { type Options } from 'amqplib';
import { MongoClient } from 'mongodb';
import { ignore } from '../../../lib/waiting.ts';
import { startMongo } from '../../../local/mongodb/server.ts';
import { startBroker } from '../../../local/rabbitmq/broker.ts';
import { startChildren } from '../children.ts';
import { label, type Role } from '../tally.ts';

export type Rig = Awaited<ReturnType<typeof startRig>>;

/** HTTP/2's default. Large requests then wait in the worker, as on a real network, which can double its peak. */
const WINDOW_BYTES = 65_535;

export async function startRig() {
  const children = await startChildren(WINDOW_BYTES);
  let broker: Awaited<ReturnType<typeof startBroker>> | undefined;
  let mongo: Awaited<ReturnType<typeof startMongo>> | undefined;
  const undo: (() => Promise<unknown>)[] = [];
  let sent = 0;

  /** Classic queues or streams, in a virtual host that lasts for one scenario. */
  async function rabbitmq(queues: string[], type: 'classic' | 'stream' = 'classic') {
    broker ??= await startBroker();
    const { api, ctl } = broker;
    await api('PUT', '/vhosts/stress', {});
    await api('PUT', '/permissions/stress/guest', { configure: '.*', write: '.*', read: '.*' });
    undo.push(() => api('DELETE', '/vhosts/stress'));
    const url = `${broker.url}/stress`;
    const connection = (await amqp.connect(url, { noDelay: true })).on('error', ignore);
    const channel = await connection.createConfirmChannel();
    for (const queue of queues) await channel.assertQueue(queue, { arguments: { 'x-queue-type': type } });

    async function parkedFrom(queue: string): Promise<number> {
      // Asking about a queue that is not there yet closes the channel.
      const asking = (await connection.createChannel()).on('error', ignore);
      const found = await asking.checkQueue(`${queue}.parked`).catch(ignore);
      if (found) await asking.close();
      return found?.messageCount ?? 0;
    }

    return {
      url,
      sources: queues.map((queue) => ({
        rabbitmq: type === 'stream' ? { url, stream: queue, start: 'first' } : { url, queue },
      })),
      parked: async () => (await Promise.all(queues.map(parkedFrom))).reduce((a, b) => a + b),
      async send(queue: string, roles: Role[], content: Buffer, options?: Options.Publish): Promise<void> {
        for (const role of roles) {
          const properties = {
            persistent: true,
            ...options,
            headers: { ...options?.headers, label: label(role, sent++) },
          };
          if (!channel.sendToQueue(queue, content, properties)) await once(channel, 'drain');
        }
        await channel.waitForConfirms();
      },
      async raiseAlarm(): Promise<void> {
        undo.push(() => ctl('set_vm_memory_high_watermark', '0.6'));
        await ctl('set_vm_memory_high_watermark', '0');
      },
    };
  }

  /** Queues of one pipeline, in a database that lasts for one scenario. */
  async function mongodb(queues: string[]) {
    mongo ??= await startMongo();
    const client = new MongoClient(mongo.url);
    const db = client.db('stress');
    undo.push(() => db.dropDatabase().finally(() => client.close()));
    return {
      db,
      sources: [{ mongodb: { url: mongo.url, database: 'stress', queue: queues } }],
      parked: () => db.collection('messages.parked').countDocuments(),
      send: (queue: string, roles: Role[], fields: object) =>
        db.collection('messages').insertMany(roles.map((role) => ({ queue, label: label(role, sent++), ...fields }))),
    };
  }

  async function clear(): Promise<void> {
    await children.endConsumers();
    for (const step of undo.splice(0).reverse()) await step();
  }

  async function close(): Promise<void> {
    await clear().finally(() => Promise.all([children.close(), broker?.close(), mongo?.close()]));
  }

  return { children, rabbitmq, mongodb, clear, close };
}
