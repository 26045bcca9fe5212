import assert from 'node:assert/strict';
import { test } from 'node:test';
import * as fc from 'fast-check';
import { BSON } from 'mongodb';
import { isSameNumber } from '../../../lib/decode/decimal.ts';
import { proposed, SEED } from './proposing.ts';

const linesOf = (key, values) => values.map((value) => `{"${key}": ${value}}`);

/** Each case is a type, a key, and the key's values as JSON. */
async function assertTypes(cases) {
  for (const [expected, key, ...values] of cases) {
    assert.equal((await proposed(linesOf(key, values))).types[key], expected, `${key}: ${values}`);
  }
}

test('a number gets a type that holds its samples exactly', () =>
  assertTypes([
    ['INT64', 'userID', '1', 'null', '9007199254740993'],
    ['INT64', 'total_count', '3'],
    ['NUMERIC', 'id', '1', '18446744073709551616'],
    ['NUMERIC', 'paid', '1'],
    ['NUMERIC', 'total', '44.48'],
    ['NUMERIC', 'a', '0.5', '9007199254740993'],
    ['BIGNUMERIC', 'a', '0.12345678901234567890123'],
    ['STRING', 'a', '7'.repeat(60)],
    ['FLOAT64', 'a', '1', '2.5', '0.10000000000000001'],
    ['FLOAT64', 'price', '0.1234567891'],
    ['FLOAT64', 'a', '1e300'],
    ['FLOAT64', 'price', 'NaN', '0.5'],
    ['FLOAT64', 'id', '1', '-Infinity'],
    ['FLOAT64', 'a', 'Infinity'],
    ['STRING', 'a', 'NaN', '9007199254740993'],
    ['STRING', 'a', '"NaN"', '"Nancy"'],
    ['STRING', 'created_at', '"02134"', '"1772600767"'],
    ['STRING', 'created_at', '"1772600767"'],
    ['REPEATED INT64', 'item_ids', '[]', '[1]'],
    ['REPEATED FLOAT64', 'a', '[1]', '[2.5, NaN]'],
  ]));

test('a type takes the values that are likely to come later', async () => {
  for (const [key, seen, later] of [
    ['price', '10', '10.5'],
    ['price', '{"$numberInt": "10"}', '10.5'],
    ['price', '{"$numberLong": "10"}', '10.5'],
    ['price', '19.99', '12345678901234567.89'],
    ['quantity', '2', '1.5'],
    ['a', '20.0', '20.5'],
    ['a', '0.5', '0.3333333333333333'],
    ['temperature', '20', '20.333333333333332'],
    ['avg_count', '2', '2.3333333333333335'],
    ['id', '1', '9007199254740993'],
  ]) {
    const { read } = await proposed(linesOf(key, [seen]));
    assert.equal(String(read(linesOf(key, [later])[0])), later, key);
  }
});

test('a time gets the type for its form, and what only looks like one does not', () =>
  assertTypes([
    ...[
      '"2026-03-04 05:06:07"',
      '"2026-03-04T00:00:00Z"',
      '"20260304T050607Z"',
      '"2026/03/04 05:06:07"',
      '"Wed, 04 Mar 2026 05:06:07 GMT"',
      '"Wed Mar  4 05:06:07 UTC 2026"',
      '"2026-03-04T06:06:07+01:00[Europe/Paris]"',
      '"/Date(1772600767250)/"',
      '{"seconds": "1772600767", "nanos": 5000}',
      '{"_seconds": 5, "_nanoseconds": 0}',
      '{"epochSecond": 1772600767, "nano": 0}',
    ].map((value) => ['TIMESTAMP', 'a', value]),
    ['TIMESTAMP', 'a', '"2026-03-04"', '"2026-03-04T05:06:07+01:00"'],
    ['TIMESTAMP', 'createdAt', '1772600767', '1772600767.25', '0'],
    ['TIMESTAMP', 'created', '[2026, 3, 4, 5, 6]'],
    ['TIMESTAMP', 'last_modified', '1772600767'],
    ['TIMESTAMP', 'time_ns', '1772600767250000000', '0'],
    ['DATE', 'birthday', '[2026, 3, 4]'],
    ['TIMESTAMP', 'ts_ms', '1772600767250'],
    ['DATE', 'a', '"2026-03-04"', '"2026/03/04"', '[2026, 3, 4]'],
    ['DATE', 'a', '"3 Apr 2026"', '"March 4, 2026"', '{"year": 2026, "month": 3, "day": 4}'],
    ['TIMESTAMP', 'a', '{"year": 2026, "month": 3, "day": 4, "hours": 5}'],
    ['TIME', 'a', '"13:15:30.25Z"', '"03:15:30-05:00"', '{"hours": 13, "minutes": 15, "seconds": 30, "nanos": 0}'],
    ['STRING', 'opens', '"09:00-17:00"'],
    ['RECORD', 'a', '{"year": 2026, "month": 3, "day": 4, "holiday": true}'],
    ['RECORD', 'a', '{"minutes": 5}'],
    ['RECORD', 'duration', '{"hours": 2, "minutes": 30}'],
    ['REPEATED DATE', 'date', '[[2026, 3, 4]]'],
    ['TIME', 'start_time', '"17:30"', '"17:30:05.25"'],
    ['TIME', 'a', '"13:15:30.25Z"'],
    ['TIME', 'a', '"03:15:30-05:00"'],
    ['TIME', 'opens', '{"hours": 9, "minutes": 30}'],
    ['INTERVAL', 'billing_period', '"P1M"'],
    ['TIME', 'opens', '[17, 30]'],
    ['INTERVAL', 'a', '"P1DT2H"'],
    ['INTERVAL', 'duration', '"00:05:30"', '"90.5s"'],
    ['NUMERIC', 'bytes', '1772600767'],
    ['NUMERIC', 'response_time_ns', '1772600767'],
    ['NUMERIC', 'deleted_at', '0'],
    ['STRING', 'a', '"2026-02-30"'],
    ['STRING', 'a', '"03/04/2026"'],
    ['STRING', 'a', '"90s"'],
    ['STRING', 'a', '"2026-03-04"', '0'],
    ['RECORD', 'time', '{"seconds": 90, "nanos": 0}'],
    ['REPEATED NUMERIC', 'a', '[17, 30]'],
    ['REPEATED NUMERIC', 'a', '[1024, 8, 16]'],
  ]));

test('a form that could be something else is no time unless its name says so', () =>
  assertTypes([
    ['RECORD', 'estimate', '{"hours": 1, "minutes": 30}'],
    ['REPEATED NUMERIC', 'size', '[1920, 12, 30]'],
    ['REPEATED NUMERIC', 'ver', '[2024, 1, 5, 1, 2]'],
    ['STRING', 'score', '"21:15"'],
    ['STRING', 'length', '"03:45"', '"00:03:45.5"'],
    ['STRING', 'mac', '"00:11:22"'],
    ['STRING', 'plan', '"P1M"', '"P10D"'],
    ['NUMERIC', 'bytes_created', '2000000000'],
    ['NUMERIC', 'expires_in', '2000000000'],
    ['NUMERIC', 'time_ns', '1500000000'],
    ['NUMERIC', 'start_time_us', '1500000000000'],
    ['NUMERIC', 'ts_ms', '1500000000'],
  ]));

test('other values keep their shape, and mixed shapes are JSON', () =>
  assertTypes([
    ['BOOL', 'a', 'true', 'false'],
    ['STRING', 'a', '"true"'],
    ['STRING', 'a', '"[INFO] started"'],
    ['STRING', 'a', '1', '"a"', 'true'],
    ['STRING', 'a', '1', `{"b": ${'7'.repeat(60)}}`],
    ['GEOGRAPHY', 'a', '{"type": "Point", "coordinates": [10.7, 59.9]}'],
    ['RECORD', 'a', '{"type": "Point", "coordinates": [10.7, 59.9], "name": "Oslo"}'],
    ['RECORD', 'price', '{"currency_code": "EUR", "units": "19", "nanos": 990000000}'],
    ['JSON', 'a', '1', '{"b": 1}'],
    ['JSON', 'a', '[1, null]'],
    ['JSON', 'a', '[[1], [2]]'],
    ['JSON', 'a', '{}'],
    ['JSON', 'a', JSON.stringify('{"colour": "red"}'), '"[1]"'],
    ['STRING', 'a', '"[1]"', '"none"'],
    ['REPEATED RECORD', 'a', '[{"b": 1}, {"c": 2}]'],
  ]));

test("Extended JSON gets its value's type, in relaxed and canonical form alike", async () => {
  const uuid = '3b241101-e2bb-4255-8caf-4136c566a962';
  const id = '65f1c0de0000000000000a01';
  const cases = {
    _id: [new BSON.ObjectId(id), 'STRING', id],
    uuid: [new BSON.UUID(uuid), 'STRING', uuid],
    raw: [new BSON.Binary(Buffer.from('hi')), 'BYTES', Buffer.from('hi')],
    at: [new Date(1_772_600_767_250), 'TIMESTAMP', 1_772_600_767_250_000],
    born: [new Date(-86_400_000), 'TIMESTAMP', -86_400_000_000],
    decimal: [new BSON.Decimal128('19.99'), 'NUMERIC', '19.99'],
    fine: [new BSON.Decimal128('0.1234567891'), 'BIGNUMERIC', '0.1234567891'],
    count: [new BSON.Int32(7), 'INT64', 7n],
    user_id: [BSON.Long.fromNumber(7), 'INT64', 7n],
    small: [new BSON.Int32(7), 'NUMERIC', '7'],
    double: [new BSON.Double(0.5), 'FLOAT64', 0.5],
    nan: [new BSON.Double(Number.NaN), 'FLOAT64', Number.NaN],
    oplog: [new BSON.Timestamp({ t: 1, i: 2 }), 'INT64', 2n ** 32n + 2n],
    tags: [[new BSON.ObjectId(id)], 'REPEATED STRING', [id]],
    link: [new BSON.DBRef('users', new BSON.ObjectId(id)), 'RECORD', ['users', id]],
    pattern: [new BSON.BSONRegExp('a', 'i'), 'JSON', '{"$regularExpression":{"pattern":"a","options":"i"}}'],
    code: [new BSON.Code('f', {}), 'JSON', '{"$code":"f","$scope":{}}'],
    least: [new BSON.MinKey(), 'JSON', '{"$minKey":1}'],
  };
  const document = Object.fromEntries(Object.entries(cases).map(([key, [value]]) => [key, value]));
  for (const relaxed of [true, false]) {
    const { types, rows } = await proposed([BSON.EJSON.stringify(document, { relaxed })]);
    for (const [index, [key, [, type, value]]] of Object.entries(cases).entries()) {
      const cell = rows[0][index];
      assert.deepEqual([types[key], type === 'INT64' ? BigInt(cell) : cell], [type, value], key);
    }
  }
});

test("Debezium's decimals are numbers, whether they or their schema state the scale", async () => {
  await assertTypes([
    ['NUMERIC', 'a', '{"scale": 2, "value": "B88="}'],
    ['BIGNUMERIC', 'a', '{"scale": 12, "value": "B88="}'],
    ['RECORD', 'a', '{"scale": 2, "value": "1999"}'],
    ['RECORD', 'a', '{"scale": 5, "value": "good"}', '{"scale": 5, "value": "HIGH"}'],
    ['JSON', 'a', '{"scale": 5, "value": "HIGH"}', '3'],
    ['NUMERIC', 'a', '{"scale": 2, "value": "HIGH"}', '{"scale": 2, "value": "B88="}'],
  ]);
  const field = { field: 'a', name: 'org.apache.kafka.connect.data.Decimal', parameters: { scale: '2' } };
  const { rows } = await proposed([JSON.stringify({ payload: { a: 'B88=' }, schema: { fields: [field] } })]);
  assert.deepEqual(rows[0][0], ['19.99']);
});

// A sample is its JSON, with what it means as a number, as microseconds since 1970, or as text.
const numbers = (texts, ...wrappers) =>
  fc
    .tuple(texts, fc.constantFrom('', ...wrappers))
    .map(([text, key]) => ({ json: key ? `{"${key}":"${text}"}` : text, number: text, text }));
const integers = fc.oneof(fc.integer(), fc.bigInt(-(2n ** 70n), 2n ** 70n)).map(String);
const decimals = fc.stringMatching(/^-?[1-9]\d{0,5}\.\d{0,8}[1-9]$/);
const dates = fc.date({ min: new Date('1950'), max: new Date('2059'), noInvalidDate: true });
const times = (write) =>
  dates.map((date) => ({ json: JSON.stringify(write(date)), micros: date * 1000, text: date.toJSON() }));
const KINDS = [
  numbers(integers, '$numberDecimal'),
  numbers(fc.integer().map(String), '$numberInt', '$numberLong'),
  numbers(decimals, '$numberDouble', '$numberDecimal'),
  numbers(fc.stringMatching(/^[1-9]\d{0,9}\.\d{18,24}[1-9]$/), '$numberDecimal'),
  numbers(fc.double().map(String), '$numberDouble'),
  times((date) => date),
  times((date) => ({ $date: date })),
  times((date) => ({ $date: { $numberLong: String(Number(date)) } })),
  dates
    .map((date) => date.toJSON().slice(0, 10))
    .map((text) => ({ json: `"${text}"`, micros: Date.parse(text) * 1000, text })),
  fc.oneof(fc.string(), integers).map((text) => ({ json: JSON.stringify(text), text })),
  fc.constantFrom('true', '[1]', '{"$minKey":1}').map((json) => ({ json, text: json })),
];

const asNumber = (cell, { number }) => isSameNumber(String(cell), number);
const IS_RIGHT = {
  INT64: asNumber,
  NUMERIC: asNumber,
  BIGNUMERIC: asNumber,
  // C prints a double with 17 digits, which are then the same number.
  FLOAT64: (cell, sample) => asNumber(cell, sample) || asNumber(cell.toPrecision(17), sample),
  TIMESTAMP: (cell, { micros }) => cell === micros,
  DATE: (cell, { micros }) => cell * 86_400e6 === micros,
  BOOL: (cell, { json }) => String(cell) === json,
  STRING: (cell, { text }) => cell === text,
  JSON: (cell, { json, text }) =>
    isSameNumber(cell, json) || cell === JSON.stringify(text) || cell === text?.replaceAll(' ', ''),
};

test('whatever one field holds, its column gives back the value of every sample', async () => {
  const samples = fc
    .subarray(KINDS, { minLength: 1, maxLength: 2 })
    .chain((kinds) => fc.array(fc.oneof(...kinds), { minLength: 1, maxLength: 4 }));
  const key = fc.constantFrom('a', 'id', 'price', 'ratio', 'duration');
  const property = fc.asyncProperty(key, samples, async (name, given) => {
    const { columns, rows } = await proposed(
      linesOf(
        name,
        given.map(({ json }) => json),
      ),
    );
    const { type, mode } = columns[name];
    fc.pre(mode !== 'REPEATED');
    for (const [index, sample] of given.entries()) {
      assert.ok(IS_RIGHT[type](rows[index][0], sample), `${sample.json} became the ${type} ${rows[index][0]}`);
    }
  });
  await fc.assert(property, { seed: SEED, numRuns: 150 });
});
