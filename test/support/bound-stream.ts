// An application's exchange and queue, and a pipeline whose stream does not exist until a worker binds it to that exchange.
import { setUpLedger } from './streams.ts';

export async function setUpShop(t, { type = 'topic', key = 'order.#', ...options } = {}) {
  const ledger = await setUpLedger(t, options);
  const { channel } = ledger.vhost;
  await channel.deleteQueue('ledger');
  await channel.assertExchange('app', type);
  await channel.assertQueue('billing');
  await channel.bindQueue('billing', 'app', '#');
  ledger.pipeline.rabbitmq.bind = [{ exchange: 'app', routing_key: key }];
  return {
    ...ledger,
    async emit(routingKey, numbers) {
      for (const n of numbers) {
        const body = Buffer.from(JSON.stringify({ n, account: 'a' }));
        channel.publish('app', routingKey, body, { persistent: true, messageId: `m${n}` });
      }
      await channel.waitForConfirms();
    },
    /** Each row's number, exchange and routing key. */
    routes: async () =>
      (await ledger.google.bigquery.rows('test-project', 'bank', 'ledger')).map(
        (row) => `${JSON.parse(row.source_payload).n} ${row.exchange} ${row.routing_key}`,
      ),
  };
}
