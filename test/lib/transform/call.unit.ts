import assert from 'node:assert/strict';
import { test } from 'node:test';
import { json } from '../../../lib/decode/json.ts';
import { call } from '../../../lib/transform/call.ts';
import { message } from '../../support/messages.ts';

const spec = { file: 'shop.ts', sinks: ['pubsub'], ordered: false };

/** The messages that a transform is given, none of which it has read. */
function given(...bodies) {
  const messages = [];
  const transform = (each) => messages.push(each) && null;
  for (const body of bodies) assert.deepEqual(call({ spec, format: json, transform }, message(body)), []);
  return messages;
}

test('a message is a plain object, and a spread of it has its keys in their order and nothing else', () => {
  const [first] = given('{"id":7}');
  const keys = ['value', 'body', 'id', 'queue', 'exchange', 'routingKey', 'contentType', 'headers', 'publishedAt'];
  assert.equal(Object.getPrototypeOf(first), Object.prototype);
  assert.deepEqual(Reflect.ownKeys({ ...first }), keys);
});

test('messages share one accessor, and each has its own value whenever and however it is read', () => {
  const [first, second, third] = given('1', '2', '3');
  const getterOf = (each) => Object.getOwnPropertyDescriptor(each, 'value').get;
  assert.equal(getterOf(first), getterOf(second));
  third.value = 'set';
  assert.deepEqual([Object.create(first).value, new Proxy(second, {}).value, third.value], [1, 2, 'set']);
  assert.equal(structuredClone(first).value, 1);
});

test('code that walks all that a message holds, symbols included, comes to an end', () => {
  const isTree = (value) => typeof value === 'object' && value !== null && !ArrayBuffer.isView(value);
  const copy = (value) =>
    isTree(value) ? Object.fromEntries(Reflect.ownKeys(value).map((key) => [key, copy(value[key])])) : value;
  const wrap = (value) => (isTree(value) ? new Proxy(value, { get: (...read) => wrap(Reflect.get(...read)) }) : value);
  const [first, second] = given('{"id":7}', '{"id":8}');
  assert.deepEqual([copy(first).value.id, wrap(second).value.id], [7, 8]);
});

test("outputs' headers may hold a million objects, of which repeats and brackets in strings are none", () => {
  const split = (headersOf) => {
    const transform = () => Array.from({ length: 11 }, (_, part) => ({ value: part, headers: headersOf(part) }));
    return call({ spec, format: json, transform }, message('{}'));
  };
  const readings = Array(100_000).fill({});
  const { reason, detail } = split((part) => ({ part, readings }));
  assert.deepEqual([reason, /headers hold more than 1000000 objects/.test(detail)], ['too_large', true]);
  assert.equal(split(() => ({ readings })).length, 11);
  assert.equal(split((part) => ({ part, text: '"{['.repeat(100_000) })).length, 11);
  assert.equal(split((part) => ({ text: part ? '' : '\n'.repeat(4e6) })).length, 11);
});
