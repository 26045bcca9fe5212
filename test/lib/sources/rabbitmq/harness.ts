import { randomUUID } from 'node:crypto';
import { Account } from '../../../../lib/pipeline/budget.ts';
import { RabbitMq } from '../../../../lib/sources/rabbitmq-queue/index.ts';
import { startProxy } from '../../../../local/proxy.ts';
import { freshVhost } from '../../../support/broker.ts';
import { recordedLog } from '../../../support/messages.ts';
import { until } from '../../../support/wait.ts';

export const QUORUM = { arguments: { 'x-queue-type': 'quorum' } };
export const PARKING = { reason: 'too_large', detail: 'It is too large.', sinks: ['bigquery'] };

export const numbered = (count, prefix = 'm') => Array.from({ length: count }, (_, index) => `${prefix}${index}`);
export const bodies = (deliveries) => deliveries.map((each) => String(each.message?.body ?? each.content));
export const configFor = (url, more = {}) => ({
  url: [url].flat(),
  queue: ['events'],
  declare: false,
  bind: [],
  prefetch: 10,
  ...more,
});

/** A virtual host with a queue named `events`. */
export async function vhostWithQueue(t, options = {}, broker = undefined) {
  const vhost = await freshVhost(t, broker);
  await vhost.channel.assertQueue('events', options);
  return vhost;
}

/** Consumes `events` as a worker of its own would. Deliveries are held, unless `take` settles them. */
export function consume(
  t,
  url,
  {
    take = (_delivery) => {},
    bytes = 2 ** 27,
    pool = undefined,
    memory = new Account(bytes, pool),
    clock = undefined,
    ...config
  } = {},
) {
  const rabbit = new RabbitMq(clock);
  const { log, entries } = recordedLog();
  const got = [];
  const consumer = rabbit.queues(configFor(url, config), log)[0].consume({
    sinks: [],
    parked() {},
    whyNotWriting() {},
    probeSinks: async () => {},
    memory,
    take(delivery) {
      got.push(delivery);
      take(delivery);
    },
  });
  t.after(() => rabbit.close());
  return {
    rabbit,
    consumer,
    got,
    entries,
    consuming: () => until(() => !consumer.state().problem, 'the consumer to start'),
    problem: (pattern) => until(() => consumer.state().problem?.match(pattern)?.input, `a problem like ${pattern}`),
    logged: (pattern) => until(() => entries.find(({ message }) => pattern.test(message)), `a log like ${pattern}`),
    received: (count) => until(() => got.length >= count && got, `${count} deliveries`),
    async shutDown() {
      await consumer.stop();
      await consumer.close();
      await rabbit.close();
    },
  };
}

export const ack = (delivery) => delivery.ack();

export async function proxied(t, vhost, query = '') {
  const proxy = await startProxy(vhost.port);
  t.after(() => proxy.close());
  return { proxy, url: vhost.url.replace(`:${vhost.port}/`, `:${proxy.port}/`) + query };
}

/** A new user of the virtual host. `grant` replaces its permissions. */
export async function userOf(t, vhost, permissions, password = 'secret-word') {
  const name = randomUUID();
  const grant = (some) =>
    vhost.api('PUT', `/permissions/${vhost.name}/${name}`, { configure: '.*', write: '.*', read: '.*', ...some });
  await vhost.api('PUT', `/users/${name}`, { password, tags: '' });
  t.after(() => vhost.api('DELETE', `/users/${name}`));
  await grant(permissions);
  return { name, grant, url: vhost.url.replace('guest:guest', `${name}:${encodeURIComponent(password)}`) };
}

export async function queueNames(vhost) {
  return (await vhost.api('GET', `/queues/${vhost.name}`)).map(({ name }) => name).sort();
}

/** Waits until the broker has noticed that every consumer of the queue is gone, and returns its depth. */
export async function depthAtRest(vhost, queue = 'events') {
  await until(
    async () => (await vhost.channel.checkQueue(queue)).consumerCount === 0,
    `${queue} to lose its consumers`,
  );
  return vhost.ready(queue);
}

/** Delivers and requeues everything in the queue, so many times over. */
export async function requeueAll(vhost, count, times) {
  for (let round = 0; round < times; round++) {
    let taken = 0;
    const { consumerTag } = await vhost.channel.consume('events', () => taken++);
    await until(() => taken === count);
    await vhost.channel.cancel(consumerTag);
    await vhost.channel.recover();
    await until(async () => (await vhost.ready('events')) === count);
  }
}
