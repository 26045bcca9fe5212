import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import amqp from 'amqplib';
import { freshVhost } from '../support/broker.ts';
import { STREAM } from '../support/streams.ts';
import { startDev, configOf as withQueue } from './dev-support.ts';

const configOf = (source) => withQueue(source).replace('"table":"orders"', '$&,"exactly_once":true');
const SOURCE = { queue: undefined, stream: 'orders', bind: { exchange: 'shop', routing_key: 'order.#' } };
const order = (id) => Buffer.from(JSON.stringify({ id }));

describe('dev, with a stream that is bound to an exchange', { concurrency: 2 }, () => {
  for (const exists of [false, true]) {
    test(exists ? 'reads it in place' : 'reads a copy until it exists, and does not create it', async (t) => {
      const { channel, url, api, name } = await freshVhost(t);
      await channel.assertExchange('shop', 'topic');
      if (exists) {
        await channel.assertQueue('orders', { arguments: STREAM });
        await channel.bindQueue('orders', 'shop', 'order.#');
      }
      const dev = startDev(t, configOf(SOURCE), { RABBITMQ_URL: url });
      await Promise.race([dev.url(), dev.process.exited.then(() => assert.fail(dev.errors.join('\n')))]);
      channel.publish('shop', 'order.paid', order(1));
      assert.deepEqual(await dev.rows(1, 'id, queue, exchange, routing_key'), [['1', 'orders', 'shop', 'order.paid']]);
      const queues = await api('GET', `/queues/${name}`);
      assert.deepEqual(
        queues.map(({ exclusive }) => exclusive),
        [!exists],
      );
    });
  }

  test('creates the exchange and the stream on a broker of its own', async (t) => {
    const dev = startDev(t, configOf(SOURCE), { MILLRACE_TOOLS_DIR: process.env.MILLRACE_TOOLS_DIR });
    await dev.url();
    const connection = await amqp.connect((await dev.said(/amqp:\/\/\S+/))[0]);
    connection.on('error', () => {});
    (await connection.createChannel()).publish('shop', 'order.paid', order(1));
    assert.deepEqual(await dev.rows(1, 'id, exchange'), [['1', 'shop']]);
    await connection.close();
  });
});
