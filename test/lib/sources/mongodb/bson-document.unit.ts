import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  Binary,
  BSON,
  BSONRegExp,
  BSONSymbol,
  Code,
  Decimal128,
  Long,
  MinKey,
  ObjectId,
  Timestamp,
  UUID,
} from 'mongodb';
import { BsonDocument } from '../../../../lib/sources/mongodb/bson-document.ts';
import { readCandidate } from '../../../../lib/sources/mongodb/choice.ts';
import { jsonText } from '../../../../lib/sources/mongodb/json.ts';
import { readDocument } from '../../../../lib/sources/mongodb/to-message.ts';

const readRaw = (raw) => readDocument(new BsonDocument(raw), 0);
const read = (document) => readRaw(BSON.serialize({ _id: 1, queue: 'q', ...document }));

test('a document becomes JSON with every digit, and every type has a spelling', () => {
  const uuid = '0b1e5a52-3c1d-4e0a-9d43-6f6f1c2b7a10';
  const payload = {
    big: Long.fromString('9223372036854775807'),
    list: [Long.fromString('-9007199254740993'), 5n, 1.5, Number.NaN, null, true],
    price: Decimal128.fromString('0.10000000000000000000000001'),
    at: new Date(0),
    id: new ObjectId('a'.repeat(24)),
    uuid: new UUID(uuid),
    bytes: new Binary(Buffer.from([255])),
    pattern: new BSONRegExp('(?i)a++'),
    ['__proto__']: { _bsontypo: 'é"' },
  };
  const { body, contentType } = read({ payload }).message;
  assert.equal(
    String(body),
    '{"big":9223372036854775807,"list":[-9007199254740993,5,1.5,"NaN",null,true],"price":0.10000000000000000000000001,' +
      `"at":"1970-01-01T00:00:00.000Z","id":"${'a'.repeat(24)}","uuid":"${uuid}","bytes":"/w==",` +
      '"pattern":{"$regularExpression":{"pattern":"(?i)a++","options":""}},"__proto__":{"_bsontypo":"é\\""}}',
  );
  assert.equal(contentType, 'application/json');
});

test('a queue with an empty name, which a pattern can match, keeps it', () => {
  assert.partialDeepStrictEqual(read({ queue: '', payload: 'a' }).message, { queue: '', routingKey: '' });
});

/** With some of its bytes replaced, for what the driver cannot write. */
function patched(document, from, to) {
  const raw = Buffer.from(BSON.serialize(document));
  Buffer.from(to).copy(raw, raw.indexOf(from));
  return raw;
}

test('keys keep their order and their meaning, whatever the driver makes of them', () => {
  const file = { $ref: 'fs.files', $id: 1 };
  const payload = new Map(Object.entries({ zero: -0, file, _bsontype: 'Long', at: new Date(0x414141414141) })).set(
    '1',
    2,
  );
  const raw = patched({ _id: 1, queue: 'q', payload, ...file }, 'AAAAAA', 'AAAAAAAA');
  const { message, fault } = readRaw(raw);
  assert.equal(
    String(message.body),
    '{"zero":-0.0,"file":{"$ref":"fs.files","$id":1},"_bsontype":"Long",' +
      '"at":{"$date":{"$numberLong":"4702111234474983745"}},"1":2}',
  );
  assert.deepEqual([message.headers, fault], [file, undefined]);
});

test("a producer's other fields travel as headers, and so does a known one of the wrong type", () => {
  const { message } = read({ payload: '', site: 2n ** 60n, routingKey: 7, headers: { a: 1 }, tries: 1, priority: 9 });
  assert.deepEqual(message.headers, { site: '1152921504606846976', routingKey: 7, a: 1 });
  assert.partialDeepStrictEqual(message, { id: '1', routingKey: 'q', redelivered: false, publishedAt: undefined });
});

test('a string that is not UTF-8, or a repeated key, is a fault of that document alone', () => {
  const document = { _id: 1, queue: 'q', payload: { one: 'xyz', two: '\ufffd' } };
  assert.equal(read(document).fault, undefined);
  assert.match(readRaw(patched(document, 'xyz', [0xff])).fault.detail, /not UTF-8/);
  assert.match(readRaw(patched(document, 'two', 'one')).fault.detail, /same key twice/);
});

test('a value that the driver cannot decode is a fault, and the rest of the document is still read', () => {
  const document = { _id: 1, queue: 'q', payload: { pattern: new BSONRegExp('a', 'imx'), n: 1 }, site: 'a' };
  const { fault, message } = readRaw(patched(document, 'imx', 'gmx'));
  assert.equal(fault.reason, 'unreadable');
  assert.deepEqual([String(message.body), message.headers], ['{"pattern":null,"n":1}', { site: 'a' }]);
});

test('a message costs its body, and several times the stored size of structured headers', () => {
  const readings = Array.from({ length: 1000 }, (_, t) => ({ t, v: 0.5 }));
  assert.equal(read({ payload: readings }).bytes, JSON.stringify(readings).length);
  assert.ok(read({ payload: '', readings }).bytes > 5 * BSON.calculateObjectSize({ readings }));
});

/** Whole numbers below a limit, the same ones for the same seed. */
function generator(seed) {
  let state = seed;
  return (limit) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * limit);
  };
}

function randomDocument(below) {
  const pick = (choices) => choices[below(choices.length)];
  const text = () => Array.from({ length: below(5) }, () => pick([...'a$."\\é😀\n1'])).join('');
  const bytes = (length) => Buffer.from(Array.from({ length }, () => below(256)));
  const scalars = [
    text,
    () => pick([null, true, -0, Number.NaN, new MinKey(), below(1000), below(1000) / 7, 2n ** BigInt(below(63))]),
    () => new Date(below(2 ** 32) * 1000),
    () => new ObjectId(bytes(12)),
    () => new Binary(bytes(pick([0, 3, 16])), pick([0, 2, 4, 128])),
    () => new Decimal128(bytes(16)),
    () =>
      pick([
        new BSONRegExp(text(), 'im'),
        new Timestamp(1n),
        new BSONSymbol(text()),
        new Code(text(), { a: new Date(0) }),
      ]),
  ];
  const many = (make) => Array.from({ length: below(4) }, make);
  const containers = [
    (depth) => many(() => value(depth - 1)),
    (depth) => new Map(many(() => [text(), value(depth - 1)])),
  ];
  const value = (depth) => pick(depth > 0 && below(2) ? containers : scalars)(depth);
  const fields = ['headers', 'millrace', 'tries', 'priority', 'messageId', 'publishedAt', '__proto__', 'other'];
  const rest = many(() => [pick(fields), value(2)]);
  return BSON.serialize(new Map([['_id', value(1)], ['queue', 'q'], ['payload', [value(3)]], ...rest]));
}

// SEED tries other documents.
const SEED = Number(process.env.SEED ?? 1);

test(`any valid document is read without a fault, to the same JSON with or without a tree (seed ${SEED})`, () => {
  const below = generator(SEED);
  for (let round = 0; round < 1500; round++) {
    const raw = randomDocument(below);
    const { fault, message } = readRaw(raw);
    const what = Buffer.from(raw).toString('hex');
    assert.equal(fault, undefined, what);
    assert.equal(String(message.body), jsonText(new BsonDocument(raw).get('payload')), what);
    assert.equal(JSON.parse(message.body).length, 1, what);
  }
});

test(`damaged bytes never throw: they give a fault or a whole message (seed ${SEED})`, () => {
  const below = generator(SEED);
  const faults = new Set();
  for (let round = 0; round < 4000; round++) {
    const raw = Buffer.from(randomDocument(below));
    for (let left = 1 + below(3); left > 0; left--) raw[below(raw.length)] = below(2) ? below(20) : below(256);
    const what = raw.toString('hex');
    assert.doesNotThrow(() => readCandidate(raw), what);
    assert.doesNotThrow(() => {
      const { fault, message } = readRaw(raw);
      faults.add(fault?.reason);
      assert.ok([message.id, message.queue, message.routingKey].every((each) => typeof each === 'string'));
      JSON.stringify(message.headers);
      if (!fault && message.contentType) JSON.parse(message.body);
    }, what);
  }
  assert.ok([undefined, 'unreadable', 'no_payload'].every((reason) => faults.has(reason)));
});

test("an _id of bytes keeps neither the server's reply nor Node's pool of small Buffers in memory", () => {
  const idOf = (_id) => new BsonDocument(BSON.serialize({ _id })).get('_id');
  for (const _id of [new Binary(Buffer.from('id')), new UUID()]) assert.ok(idOf(_id).buffer.buffer.byteLength < 64);
});
