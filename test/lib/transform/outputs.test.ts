import assert from 'node:assert/strict';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { message } from '../../support/messages.ts';
import { until } from '../../support/wait.ts';
import { ACCEPTED, rig } from '../pipeline/rig.ts';
import { byKey, load } from './support.ts';

const ORDER = '{"id":7,"card":"4111"}';
const keyed = (index, fields = {}, body = ORDER) => message(body, { routingKey: String(index), ...fields });

/** Each case is a line of a transform, and what is expected of it. */
async function runCases(t, cases, { fields, body, spec } = {}) {
  const { runAll } = await load(t, byKey(cases.map(([line]) => line)), spec);
  const results = await runAll(cases.map((_, index) => keyed(index, fields, body)));
  return results.map((result, index) => ({ result, line: cases[index][0], expected: cases[index][1], index }));
}

test('a body that is changed in place goes on changed, and one that is not stays the original', async (t) => {
  const cases = [
    ["message.body.fill('*', 16, 20); return { body: message.body };"],
    ['return { body: message.body };'],
  ];
  const [changed, same] = await runCases(t, cases);
  assert.deepEqual([String(changed.result[0].body), same.result[0].body], ['{"id":7,"card":"****"}', undefined]);
});

test('what a transform removes stays out, however it returns the message', async (t) => {
  const cases = [
    'const { card, ...rest } = message.value; return { value: rest, headers: {} };',
    'delete message.value.card; delete message.headers.email; return message;',
    'delete message.value.card; message.headers = {}; return { ...message, to: "pubsub" };',
    'return { ...message, value: { id: 7 }, headers: null };',
    'return { ...message, body: \'{"id":7}\', headers: { email: undefined } };',
    'message.body = Buffer.from(\'{"id":7}\'); message.headers = {}; return message;',
    'message.value = { id: 7 }; message.headers = {}; return [null, message];',
  ];
  const fields = { headers: { email: 'a@example.com' } };
  for (const { result, line } of await runCases(
    t,
    cases.map((each) => [each]),
    { fields },
  )) {
    assert.deepEqual(
      result.map(({ body, headers }) => [String(body), headers]),
      [['{"id":7}', '{}']],
      line,
    );
  }
});

test('a mistake is one message’s fault, with its reason and the line where there is one', async (t) => {
  const results = await runCases(t, [
    ['return message.value.customer.id;', /^transform_error shop.ts:2:\d+: TypeError: Cannot read/],
    ['throw "plain";', /^transform_error shop.ts: Threw 'plain'/],
    ['const f = () => f() + 1; f();', /^transform_error shop.ts:4:\d+: RangeError/],
    ['const a = {}; a.a = a; return { value: a };', /^invalid_output .*circular/],
    ['return;', /^invalid_output shop.ts: The transform returned undefined/],
    ['return [{ value: 1 }, undefined];', /^invalid_output .*undefined/],
    ['return message.value;', /^invalid_output .*neither a value nor a body/],
    ['return { ...message, value: undefined };', /^invalid_output .*neither a value nor a body/],
    ['return { ...message, value: 1, body: "2" };', /^invalid_output .*both/],
    ['return { value: 1, to: ["pubsub", "itmes"] };', /^invalid_output .*'itmes', but the sinks are pubsub, bigquery/],
    ['return { value: 1, header: {} };', /^invalid_output .*the key header/],
    ['return { value: 1, headers: new Map() };', /^invalid_output .*not a plain object/],
    ['return { value: 1, routingKey: "k".repeat(256) };', /^invalid_output .*routingKey/],
    ['return { value: 1, id: "" };', /^invalid_output .*an empty id/],
    ['return { value: 1, id: { a: 1 } };', /^invalid_output .*whose id is not text/],
    ['return { value: 1, id: null };', /^invalid_output .*whose id is not text/],
    ['return { body: { a: 1 } };', /^invalid_output .*For JSON, use value/],
    ['return Promise.reject(new Error("late"));', /^invalid_output .*a promise/],
    ['return false;', /^invalid_output .*a boolean/],
    ['return { body: "x".repeat(10_000_001) };', /^too_large .*10000000 bytes in one/],
    ['return Array(3).fill({ body: "x".repeat(9e6) });', /^too_large .*in all/],
    ['return Array(50_001).fill({ value: 1 });', /^too_large .*50001 outputs/],
  ]);
  for (const { result, expected, line } of results) {
    assert.match(`${result.reason} ${result.detail}`, expected, line);
    assert.match(result.stack, /^shop\.ts(:\d+:\d+)?$/);
  }
});

test('a body is decoded only if the value is read', async (t) => {
  const cases = [['return { body: message.body };'], ['return { value: message.value };']];
  const [passed, read] = await runCases(t, cases, { body: 'not JSON' });
  assert.deepEqual(
    passed.result.map(({ body }) => body),
    [undefined],
  );
  assert.match(`${read.result.reason} ${read.result.detail}`, /^undecodable shop.ts:3:\d+: The body is not JSON/);
});

test('numbers keep every digit through a transform, and integers past 2^53 are bigints', async (t) => {
  const body =
    '{"odd":9007199254740993,"even":9007199254740994,"safe":9007199254740991,"fine":0.12345678901234567890123}';
  const results = await runCases(
    t,
    [
      ['return { value: message.value };', body],
      [
        'const { odd, even, safe } = message.value; return { value: [odd + 2n, typeof even, typeof safe] };',
        '[9007199254740995,"bigint","number"]',
      ],
      [
        'return { value: [message.value.fine.toFixed(2), String(message.value.fine)] };',
        '["0.12","0.12345678901234567890123"]',
      ],
    ],
    { body },
  );
  for (const { result, expected } of results) assert.equal(result[0].body, expected);
});

/** A pipeline with a real transform, whose sinks the test answers for. */
async function pipelineWith(t, lines, parts) {
  const { transform } = await load(t, byKey(lines));
  const world = rig({ transform, ...parts });
  const writes = (sink) =>
    until(async () => {
      await world.pass(10);
      return world[sink].writes[0];
    });
  return { ...world, writes };
}

const SPLIT = 'return [{ value: "order" }, { value: "a", to: "bigquery" }, { value: "a", to: "bigquery" }];';

test('a split message is acked only when every output is accepted, and its ids are distinct and the same each time', async (t) => {
  const { deliver, writes, source, total } = await pipelineWith(t, [SPLIT]);
  for (const round of [0, 1]) {
    deliver('m', { message: keyed(0, { id: 'o-1' }) });
    const [topic, table] = [await writes('pubsub'), await writes('bigquery')];
    assert.deepEqual(
      topic.messages.map(({ id }) => id),
      ['o-1'],
    );
    assert.deepEqual(
      table.messages.map(({ id }) => id),
      ['o-1', 'o-1#1', 'o-1#2'],
    );
    assert.equal(new Set(table.messages.map(({ deliveryId }) => deliveryId)).size, 3);
    await topic.answer(ACCEPTED);
    await table.answer({ kind: 'split' });
    await (await writes('bigquery')).answer(ACCEPTED);
    assert.equal(source.acked.length, round);
    await (await writes('bigquery')).answer(ACCEPTED);
    assert.deepEqual([source.acked.length, total('delivered_total')], [round + 1, round + 1]);
  }
});

test('a refused output parks the original once, and a replay goes to every sink that does not have it', async (t) => {
  const { deliver, writes, source, pubsub } = await pipelineWith(t, [SPLIT]);
  deliver('m', { message: keyed(0) });
  await (await writes('pubsub')).answer(ACCEPTED);
  const refusals = [1, 2].map((index) => ({ index, reason: 'invalid_row', detail: 'No.' }));
  await (await writes('bigquery')).answer({ kind: 'refused', refusals });
  assert.deepEqual(source.parked, []);
  await (await writes('bigquery')).answer(ACCEPTED);
  const parking = { reason: 'invalid_row', detail: 'bigquery: No.', sinks: ['bigquery'], storedIn: ['pubsub'] };
  assert.deepEqual(source.parked, [{ body: 'm', ...parking }]);

  deliver('again', { message: keyed(0), replay: parking });
  const table = await writes('bigquery');
  assert.deepEqual(
    table.messages.map(({ redelivered }) => redelivered),
    [false, false, false],
  );
  await table.answer(ACCEPTED);
  assert.deepEqual([source.acked, pubsub.writes], [['again'], []]);

  // It was never sent to the topic, as when a fixed transform routes there.
  deliver('rerouted', { message: keyed(0), replay: { sinks: ['bigquery'], storedIn: [] } });
  assert.deepEqual((await writes('pubsub')).bodies, ['"order"']);
});

test('drops are acked and counted, and a delete that no table could apply is parked', async (t) => {
  const lines = ['return null;', 'return [];', 'return { value: 1, to: [] };', 'return { value: 1, delete: true };'];
  const { deliver, source, total } = await pipelineWith(t, lines);
  for (const index of lines.keys()) deliver(String(index), { message: keyed(index) });
  await until(() => source.parked.length > 0);
  assert.deepEqual([source.acked, total('dropped_total'), total('unwanted_total')], [['0', '1', '2'], 3, 0]);
  assert.match(source.parked[0].detail, /none of its sinks is a table with upsert/);
});

test('an output with no `to` is routed by its own key, and one that no sink wants follows `unwanted`', async (t) => {
  const wants = { pubsub: ({ routingKey }) => routingKey === 'new', bigquery: () => false };
  const lines = ['return { value: 1, routingKey: "new" };', 'return [{ value: 1, routingKey: "new" }, { value: 2 }];'];
  const { deliver, writes, source } = await pipelineWith(t, lines, { wants, unwanted: 'park' });
  for (const index of lines.keys()) deliver(String(index), { message: keyed(index) });
  await until(() => source.parked.length > 0);
  assert.deepEqual(
    [(await writes('pubsub')).bodies, source.parked[0].body, source.parked[0].reason],
    [['1'], '1', 'unwanted'],
  );
});

test('only the message’s own body keeps its content type and its marks of compression', async (t) => {
  const { deliver, writes } = await pipelineWith(t, ['return [{ body: message.body }, { value: message.value }];']);
  const fields = { contentType: 'text/json', contentEncoding: 'utf-8', headers: { compression: 'gzip', a: 1 } };
  deliver('m', { message: keyed(0, fields, gzipSync(ORDER)) });
  const [kept, changed] = (await writes('pubsub')).messages;
  const seen = ({ body, contentType, contentEncoding, headers }) => ({ body, contentType, contentEncoding, headers });
  assert.deepEqual(seen(kept), { body: gzipSync(ORDER), ...fields });
  assert.deepEqual(
    seen(changed),
    seen({ body: Buffer.from(ORDER), contentType: 'application/json', headers: { a: 1 } }),
  );
});
