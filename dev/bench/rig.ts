// A real broker, the counting sinks, and the means to fill a queue and to start a consumer on it.
import { once } from 'node:events';
import amqp from 'amqplib';
import { build } from 'esbuild';
import { startBroker } from '../../local/rabbitmq/broker.ts';
import { makeCertificates } from '../certificates.ts';
import { ask, here, startChildren } from './children.ts';
import { shopOf } from './orders.ts';
import { currentWorker } from './parts.ts';
import { body, clock } from './tally.ts';

const AS_IN_THE_IMAGE = '--max-semi-space-size=32';
const REFERENCES = ['ceiling', 'bare', 'baseline'] as const;
const COMPILED = here('../../node_modules/.cache/bench');

export type Kind = 'classic' | 'quorum';
export type Contender = (typeof REFERENCES)[number] | 'millrace';
export type Rig = Awaited<ReturnType<typeof startRig>>;

interface Snapshot {
  acked: number;
  time: number;
  cpuMicros: number;
  /** Of the event loop's own thread. */
  threadMicros: number;
}

/** As probe.js reports it. */
export interface Usage {
  delivered: number;
  /** The highest tag acked. */
  acked: number;
  peakMib: number;
  childrenMicros: number;
  firstAck: Snapshot;
  warm: Snapshot;
  /** The last that is timed. */
  lastAck: Snapshot;
}

/** As the worker is. Node's own type stripping would add to their start and their memory. */
const compileReferences = () =>
  build({
    entryPoints: REFERENCES.map((name) => here(`${name}.ts`)),
    outdir: COMPILED,
    outExtension: { '.js': '.mjs' },
    bundle: true,
    packages: 'external',
    format: 'esm',
    platform: 'node',
  });

/** With `secure`, consumers reach the broker and the sinks over TLS. */
export async function startRig({ secure = false } = {}) {
  const ends: (() => unknown)[] = [];
  const tls = secure ? (await makeCertificates({ after: (end) => ends.push(end) })).server : undefined;
  const [broker, children] = await Promise.all([
    startBroker(tls && { tls: { ...tls, clientOptional: true } }),
    startChildren(undefined, tls),
    compileReferences(),
  ]);
  const url = tls ? broker.url.replace(/^amqp(.*):\d+/, `amqps$1:${broker.tlsPort}`) : broker.url;
  const connection = await amqp.connect(broker.url, { noDelay: true });
  const channel = await connection.createConfirmChannel();
  let queue = '';
  let queues = 0;
  let sent = 0;

  const send = (bytes: number, make = body) => channel.sendToQueue(queue, make(sent++, bytes), { persistent: true });

  async function clear(): Promise<void> {
    await children.endConsumers();
    if (queue) for (const suffix of ['', '.retry', '.parked']) await channel.deleteQueue(queue + suffix);
  }

  return {
    send,
    sinks: children.sinks,

    /** Ends the last run, and makes an empty queue for the next. */
    async freshQueue(kind: Kind | 'stream'): Promise<string> {
      await clear();
      queue = `bench-${queues++}`;
      await channel.assertQueue(queue, { arguments: { 'x-queue-type': kind } });
      return queue;
    },

    /** Ends the last run, and fills new streams in turn. They are left until the broker goes. */
    async freshStreams(partitions: number, count: number, bytes: number): Promise<string[]> {
      await clear();
      const names = Array.from({ length: partitions }, () => `bench-${queues++}`);
      for (const name of names) await channel.assertQueue(name, { arguments: { 'x-queue-type': 'stream' } });
      for (let n = 0; n < count; n++) {
        if (!channel.sendToQueue(names[n % partitions] as string, body(n, bytes))) await once(channel, 'drain');
      }
      await channel.waitForConfirms();
      return names;
    },

    async fill(count: number, bytes: number, make = body): Promise<void> {
      for (let left = count; left > 0; left--) if (!send(bytes, make)) await once(channel, 'drain');
      await channel.waitForConfirms();
    },

    /** Through an exchange, so that each has its shop as its routing key. */
    async fillWithOrders(count: number, order: (number: number) => Buffer, idOf?: () => string): Promise<void> {
      await channel.bindQueue(queue, 'amq.fanout', '');
      for (let n = 0; n < count; n++) {
        const properties = { persistent: true, ...(idOf && { messageId: idOf() }) };
        if (!channel.publish('amq.fanout', shopOf(n), order(n), properties)) await once(channel, 'drain');
      }
      await channel.waitForConfirms();
    },

    consumers: async () => (await channel.checkQueue(queue)).consumerCount,

    start(contender: Contender, rabbitmq: object = {}, shape?: object, oneCore = false) {
      const args =
        contender === 'millrace' ? [AS_IN_THE_IMAGE, currentWorker()] : [`${COMPILED}/${contender}.mjs`, url, queue];
      const startedAt = clock();
      const source = { rabbitmq: { url, queue, ...rabbitmq }, ...shape };
      const owned = children.startConsumer(['--import', here('probe.js'), ...args], source, oneCore);
      return { startedAt, usage: (warmAfter?: number, until?: number) => ask<Usage>(owned, { warmAfter, until }) };
    },

    async close(): Promise<void> {
      await clear();
      await connection.close();
      await Promise.all([children.close(), broker.close()]);
      for (const end of ends) end();
    },
  };
}
