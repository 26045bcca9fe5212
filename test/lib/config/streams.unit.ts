import assert from 'node:assert/strict';
import { test } from 'node:test';
import { parseConfig } from '../../../lib/config/load.ts';
import { orderingLanes } from '../../../lib/sinks/pubsub/ordering.ts';
import { parseEntry } from '../../../lib/sources/rabbitmq-stream/journal/journal-entry.ts';
import { companionOf, journalOf } from '../../../lib/sources/rabbitmq-stream/names.ts';

const url = 'amqp://broker';
const stream = { url, stream: 'ledger' };
const table = { dataset: 'bank', table: 'ledger', exactly_once: true };
const pubsub = { topic: 'ledger' };
const load = (pipelines) => parseConfig(JSON.stringify({ project: 'p', pipelines }), 'config', {});

for (const [pipeline, fault] of [
  [{ rabbitmq: { url, queue: 'q' }, bigquery: table }, /exactly_once: needs a RabbitMQ stream/],
  [
    {
      rabbitmq: stream,
      bigquery: { ...table, upsert: { key: 'a', sequence: 'a' }, columns: { a: { type: 'INT64' } } },
    },
    /cannot be combined with upsert/,
  ],
  [{ rabbitmq: stream, bigquery: { ...table, columns: { Stream_Offset: { type: 'INT64' } } } }, /also in columns/],
  [{ mongodb: { url: 'mongodb://m/app', queue: 'q' }, pubsub: { ...pubsub, ordering_key: 'a' } }, /order cannot hold/],
  [{ rabbitmq: stream, pubsub: { ...pubsub, ordering_buckets: 4 } }, /no effect without ordering_key/],
  [{ rabbitmq: stream, pubsub: { ...pubsub, ordering_key: 'a[' } }, /must be a path/],
  [{ rabbitmq: { ...stream, queue: 'q' }, pubsub }, /stream: cannot be combined with queue/],
  [{ rabbitmq: { url, queue: 'q', start: 'first' }, pubsub }, /start: is only for a stream/],
  [{ rabbitmq: { ...stream, start: '2026-12-01' }, pubsub }, /start: must be first, last/],
  [{ rabbitmq: { ...stream, start: -1 }, pubsub }, /start: must be/],
  [{ rabbitmq: { url, stream: ['a', 'a'] }, pubsub }, /twice/],
  [{ rabbitmq: { url, super_stream: 'a', declare: true }, pubsub }, /takes neither declare nor bind/],
  [{ rabbitmq: stream, pubsub: [pubsub, { ...pubsub, name: 'again' }] }, /would share their progress/],
]) {
  test(`is refused: ${fault.source}`, () => assert.throws(() => load({ ledger: pipeline }), fault));
}

test('two pipelines may read one stream, and a loaded config loads again', () => {
  const config = load({
    a: { rabbitmq: stream, pubsub },
    b: { rabbitmq: { ...stream, start: '2026-12-01T00:00:00+01:00' }, bigquery: table },
  });
  assert.deepEqual(load(config.pipelines), config);
});

test('the stored names never change, and the longest fit AMQP', () => {
  assert.equal(journalOf('ledger-0', 'bigquery:p.bank.ledger'), 'ledger-0.bigquery_p.bank.ledger-e1840583c801.journal');
  const longest = `${'s'.repeat(120)}-999`;
  assert.ok(`${companionOf(longest, { project: 'p'.repeat(30), pipeline: 'q'.repeat(63) })}.workers`.length <= 255);
  assert.ok(journalOf(longest, 'é'.repeat(1024)).length <= 255);
});

test('an ordering key is the text of a value, from the body or the headers', () => {
  const keyOf = (config, body, more) => orderingLanes(config).laneOf({ message: { body: Buffer.from(body), ...more } });
  const id = { ordering_key: 'a.id' };
  assert.equal(keyOf(id, '{"a":{"id":12345678901234567891}}'), '12345678901234567891');
  assert.deepEqual(
    [keyOf(id, '{"a":{"id":0}}'), keyOf(id, '{"a":null}'), keyOf(id, 'not JSON')],
    ['0', undefined, undefined],
  );
  assert.equal(keyOf({ ordering_key: 'headers.tenant' }, 'x', { headers: { tenant: 'acme' } }), 'acme');
  assert.equal(keyOf(id, '{"a":{"id":1}}', { orderingKey: 'own' }), 'own');
  assert.match(keyOf(id, JSON.stringify({ a: { id: 'x'.repeat(1025) } })), /^sha256:\w{64}$/);
  assert.equal(keyOf({ ...id, ordering_buckets: 16 }, '{"a":{"id":"123456789"}}'), String(0xcbf43926 % 16));
});

test('a stored journal entry stays readable, and anything else in a journal is passed over', () => {
  const position = { next: 7, digest: 9, plan: { writeStream: 's', from: 2, to: 5, mark: { next: 10, digest: 1 } } };
  assert.deepEqual(parseEntry(JSON.stringify({ id: 'a', number: 3, position })).position, position);
  assert.deepEqual(['hello', '{"number":9}'].map(parseEntry), [undefined, undefined]);
});
