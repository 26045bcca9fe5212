import assert from 'node:assert/strict';
import { test } from 'node:test';
import { deliveriesOf, headersToJson } from '../../../../lib/amqp/headers.ts';
import { copyParked, readParked } from '../../../../lib/amqp/parked/copies.ts';
import { readCopy, writeCopy } from '../../../../lib/amqp/stored-format.ts';
import { toMessage } from '../../../../lib/amqp/to-message.ts';
import { contentId } from '../../../../lib/message.ts';
import { encodeRequest } from '../../../../lib/sinks/pubsub/encode.ts';
import { consume, PARKING, QUORUM, requeueAll, vhostWithQueue } from './harness.ts';
import { field, hex, publishRaw, text } from './raw-frames.ts';

const messageWith = (properties) =>
  toMessage({ content: Buffer.from('body'), fields: { exchange: '', routingKey: '' }, properties }, 'events');
const decimal = (places, digits) => ({ '!': 'decimal', value: { places, digits } });

test('a message with no id, or an empty one, is known by its content', () => {
  const ids = [undefined, '', 'own'].map((messageId) => messageWith({ messageId }).id);
  assert.deepEqual(ids, [contentId(Buffer.from('body')), contentId(Buffer.from('body')), 'own']);
});

test('a timestamp in the wrong unit still gives the right time, and a nonsensical one gives none', () => {
  const publishedAt = (timestamp) => messageWith({ timestamp }).publishedAt;
  for (const scale of [1, 1e3, 1e6, 1e9]) assert.equal(publishedAt(1_700_000_000 * scale), 1_700_000_000_000);
  assert.equal(publishedAt(1_700_000_000_123), 1_700_000_000_123);
  for (const nonsense of [undefined, 0, 5e13, 2 ** 63, 2 ** 64]) assert.equal(publishedAt(nonsense), undefined);
});

test("at Pub/Sub's limit of 100 attributes, a property pushes out none of the producer's headers", () => {
  const headers = Object.fromEntries(Array.from({ length: 98 }, (_, index) => [`header-${index}.`, 'value']));
  const { request, omitted } = encodeRequest('topic', [toMessage(delivered({ type: 'Paid', headers }), 'events')]);
  assert.deepEqual([omitted, request.includes('header-97.'), request.includes('amqp_type')], [1, true, false]);
});

const delivered = (properties) => ({
  content: Buffer.from('body'),
  fields: { exchange: '', routingKey: 'events', redelivered: true },
  properties,
});
const stored = ({ content, options }) => ({ ...delivered(options), content });

for (const [size, filler] of [
  ['small', ''],
  ['too large to write again', 'x'.repeat(70_000)],
]) {
  test(`properties and the headers of their names last through every copy, with headers ${size}`, () => {
    // RabbitMQ 4.3 sets both counts.
    const counts = { 'x-delivery-count': 2, 'x-acquired-count': 5 };
    const headers = { filler, amqp_user_id: 'own', amqp_user_id_: 'too', amqp_type: 'Paid', ...counts };
    const raw = delivered({ userId: 'shop', type: 'Paid', priority: 0, headers });
    const message = toMessage(raw, 'events');
    assert.deepEqual(message.headers, {
      filler,
      amqp_type: 'Paid',
      amqp_priority: 0,
      amqp_user_id: 'shop',
      amqp_user_id_: 'too',
      amqp_user_id__: 'own',
    });
    assert.equal(deliveriesOf(raw), 2);

    const parked = stored(writeCopy(raw, message, 131_072, { ...PARKING, parkedAt: '2026-01-01T00:00:00.000Z' }));
    // The second was put in the parking queue by something other than a worker.
    const replays = [parked, raw].map((each) => stored(copyParked(each, readParked(each, 'events'), 131_072)));
    for (const copy of [parked, ...replays]) {
      assert.doesNotMatch(JSON.stringify(copy.properties), /"userId"|-count"/);
      assert.deepEqual(toMessage(readCopy(copy), 'events').headers, message.headers);
      assert.equal(readCopy(copy).wasParked, true);
    }
  });
}

test('values that JSON lacks become text', () => {
  const cases = [
    [decimal(2, 1999), '19.99'],
    [decimal(5, 12), '0.00012'],
    [decimal(0, 7), '7'],
    [decimal(1, 2 ** 32 - 15), '-1.5'],
    [{ '!': 'timestamp', value: 1_700_000_000 }, '2023-11-14T22:13:20.000Z'],
    [{ '!': 'timestamp', value: 2n ** 64n - 1n }, '18446744073709551615'],
    [{ '!': 'timestamp', value: 1_700_000_000_123_000 }, '2023-11-14T22:13:20.123Z'],
    [{ '!': 'timestamp', value: 1_700_000_000_123_450 }, '2023-11-14T22:13:20.123450Z'],
    [{ '!': 'timestamp', value: 1_700_000_000_999_999_999n }, '2023-11-14T22:13:20.999999999Z'],
    [{ '!': 'timestamp', value: 1_700_000_000_000_000_100n }, '2023-11-14T22:13:20.000000100Z'],
    [Buffer.from([255, 0]), '/wA='],
    [Number.NaN, 'NaN'],
    [Number.NEGATIVE_INFINITY, '-Infinity'],
    [2 ** 53 - 1, 9007199254740991],
    [-(2n ** 53n) - 1n, '-9007199254740993'],
    [2 ** 60, 2 ** 60],
    [1e300, 1e300],
    ['\ud800', '\ufffd'],
    [
      { '!': 'table', value: { '!': 'decimal', value: 1 } },
      { '!': 'decimal', value: 1 },
    ],
    [
      [{}, [], null],
      [{}, [], null],
    ],
  ];
  for (const [value, expected] of cases) assert.deepEqual(headersToJson({ value }), { value: expected });
});

test('a header named __proto__ is an ordinary header', () => {
  const json = '{"a":1,"__proto__":{"__proto__":2},"b":3}';
  assert.equal(JSON.stringify(headersToJson(JSON.parse(json))), json);
});

test('nesting of any depth is kept, as text below 100 levels', () => {
  let deep = { a: [1, Buffer.from('x')], b: null };
  for (let level = 0; level < 25_000; level++) deep = [deep];
  let value = headersToJson({ deep }).deep;
  for (let level = 1; level < 100; level++) [value] = value;
  assert.equal(value, `${'['.repeat(24_901)}{"a":[1,"eA=="],"b":null}${']'.repeat(24_901)}`);
});

test('types that only other clients send are delivered, and can be parked', async (t) => {
  const vhost = await vhostWithQueue(t);
  await publishRaw(
    vhost,
    'body',
    field('celery', 'L', hex('000000000000002a')),
    field('huge', 'l', hex('0020000000000001')),
    field('latin1', 'S', text(hex('e9'))),
  );
  const [delivery] = await consume(t, vhost.url).received(1);
  assert.deepEqual(delivery.message.headers, { celery: 42, huge: '9007199254740993', latin1: '6Q==' });
  assert.equal(await delivery.park(PARKING), true);
});

test('a dead letter keeps its history, and its id', async (t) => {
  const vhost = await vhostWithQueue(t);
  await vhost.channel.assertQueue('first', { messageTtl: 0, deadLetterExchange: '', deadLetterRoutingKey: 'events' });
  await vhost.publish('first', ['body']);
  const [{ message }] = await consume(t, vhost.url).received(1);
  const [{ time, ...death }] = message.headers['x-death'];
  assert.deepEqual(death, { count: 1, reason: 'expired', queue: 'first', exchange: '', 'routing-keys': ['first'] });
  assert.match(time, /^\d{4}-.*Z$/);
  assert.equal(message.id, contentId(Buffer.from('body')));
});

test("a redelivery does not gain the broker's count as a header", async (t) => {
  const vhost = await vhostWithQueue(t, QUORUM);
  await vhost.publish('events', ['body']);
  await requeueAll(vhost, 1, 1);
  const [{ message }] = await consume(t, vhost.url).received(1);
  assert.deepEqual([message.redelivered, message.headers], [true, undefined]);
});
