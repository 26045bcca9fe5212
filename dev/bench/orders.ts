// A shop's orders, and the pipelines that shape them. They have the many small values that make parsing cost.
import protobuf from 'protobufjs';
import { here } from './children.ts';

const SHOPS = 50;

export const shopOf = (number: number) => `shop_${number % SHOPS}`;

/** A JSON order of about 1,000 bytes, with six lines. */
export const order = (number: number): Buffer => Buffer.from(JSON.stringify(orderValue(number)));

const SCHEMA = here('order.proto');
const Order = new protobuf.Root().loadSync(SCHEMA, { keepCase: true }).lookupType('bench.Order');

export const protobufOrder = (number: number): Buffer =>
  Buffer.from(Order.encode(Order.fromObject(orderValue(number))).finish());

function orderValue(number: number): object {
  const items = ['mug', 'kettle', 'teapot', 'strainer', 'saucer', 'caddy'].map((name, line) => ({
    sku: `${name}-${1000 + ((number + line) % 9000)}`,
    title: `Stoneware ${name}, glazed in blue`,
    quantity: 1 + ((number + line) % 4),
    price: (499 + 250 * line) / 100,
    gift: line === 0,
  }));
  return {
    order_id: 1_000_000 + number,
    shop: shopOf(number),
    status: 'placed',
    currency: 'EUR',
    updated_at: 1_772_445_600_000 + number,
    customer: { id: `c-${number % 5000}`, email: `customer${number % 5000}@example.com`, phone: '+44 20 7946 0000' },
    card: { number: '4111111111111111', expires: '12/29' },
    address: { street: '1 Mill Lane', city: 'Leeds', postcode: 'LS1 1AA', country: 'GB' },
    items,
  };
}

export const transformFile = (name: 'redact' | 'route' | 'multiply' | 'pass' | 'small' | 'split' | 'faulty') =>
  here(`transforms/${name}.ts`);

export const TABLES = Array.from({ length: SHOPS }, (_, n) => ({ dataset: 'bench', table: shopOf(n) }));

/** What each adds to a plain pipeline. An order reaches the topic and one table. */
export const SHAPES = {
  plain: {},
  redacted: { transform: transformFile('redact') },
  protobuf: { decode: { format: 'protobuf', schema: SCHEMA, message: 'bench.Order' } },
  '50 tables by key': { bigquery: TABLES.map((each) => ({ ...each, routing_keys: [each.table] })) },
  '50 tables by transform': { bigquery: TABLES, transform: transformFile('route') },
};

/** Some of an order's fields, as the Storage API gives them. Any one makes the worker decode all of it. */
export const ORDER_COLUMNS = [
  { name: 'order_id', type: 'INT64' },
  { name: 'shop', type: 'STRING' },
  { name: 'status', type: 'STRING' },
  { name: 'updated_at', type: 'TIMESTAMP' },
];

export type Shape = keyof typeof SHAPES;
