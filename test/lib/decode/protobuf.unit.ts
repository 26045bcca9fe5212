import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import * as fc from 'fast-check';
import { loadFormat } from '../../../lib/decode/index.ts';
import { MAX_VALUES } from '../../../lib/decode/limits.ts';
import { CodedNumber, ExactNumber } from '../../../lib/decode/value.ts';
import { orderingLanes } from '../../../lib/sinks/pubsub/ordering.ts';
import { withBigInts } from '../../../lib/transform/numbers.ts';
import { folderWith } from '../../support/files.ts';
import { fill } from '../sinks/bigquery/columns/support.ts';

const read = (format, body, fields = {}) => format.decode({ body: Buffer.from(body), ...fields }).body;
const hex = (text) => Buffer.from(text.replaceAll(' ', ''), 'hex');

const FILES = {
  'protos/shop/order.proto': `\ufeffsyntax = "proto3";\r
package shop;
import "shop/common/money.proto";
import "google/protobuf/timestamp.proto";
import "google/protobuf/duration.proto";
import "google/protobuf/wrappers.proto";
import "google/protobuf/struct.proto";
import "google/protobuf/any.proto";
import "google/protobuf/descriptor.proto";
extend google.protobuf.FieldOptions { bool secret = 50000; }
message Order {
  enum State { NEW = 0; PAID = 1; }
  uint64 order_id = 1;
  State state = 2;
  string note_text = 3 [(secret) = true];
  repeated sint32 sizes = 4;
  Money total = 5;
  optional int32 rating = 6;
  oneof way { string card = 7; bool cash = 8; }
  map<int64, Money> refunds = 9;
  google.protobuf.Timestamp at = 10;
  google.protobuf.Duration took = 11;
  google.protobuf.Int64Value count = 12;
  google.protobuf.Struct extra = 13;
  google.protobuf.Any detail = 14;
  float weight = 15;
  bytes raw = 16;
  repeated Money parts = 17;
}`,
  'protos/shop/common/money.proto': 'syntax = "proto3"; package shop; message Money { int64 cents = 1; }',
};
const DEFAULTS = {
  order_id: 0,
  state: new CodedNumber('NEW', 0),
  note_text: '',
  sizes: [],
  refunds: {},
  weight: 0,
  raw: '',
  parts: [],
};

const loadProto = (t, files = FILES, message = 'shop.Order') =>
  loadFormat({ format: 'protobuf', schema: join(folderWith(t, files), Object.keys(files)[0]), message });

// Bytes are written by hand from https://protobuf.dev/programming-guides/encoding/, and not by the library that reads them.
test('Protobuf keeps names as written, names enums, fills defaults and keeps 64 bits', async (t) => {
  const format = await loadProto(t);
  const anyMoney = `72 12 0a0c ${Buffer.from('x/shop.Money').toString('hex')} 1202 0805`;
  for (const [bytes, fields] of [
    ['', {}],
    [
      '08 ffffffffffffffffff01 1001 1a026869',
      { order_id: new ExactNumber('18446744073709551615'), state: new CodedNumber('PAID', 1), note_text: 'hi' },
    ],
    ['1009', { state: 9 }],
    ['22020104 2006', { sizes: [-1, 2, 3] }],
    ['2a00 3000 4000', { total: { cents: 0 }, rating: 0, cash: false }],
    ['4a0f 08ffffffffffffffffff01 1202 0805', { refunds: { '-1': { cents: 5 } } }],
    ['520b 08bffb9ecd06 1080e59a77', { at: '2026-03-04T05:06:07.25Z' }],
    ['5a07 085a 1080e59a77 6200', { took: '90.25s', count: 0 }],
    ['6a13 0a07 0a0161 1202 0800 0a08 0a0162 1203 1a0178', { extra: { a: null, b: 'x' } }],
    [anyMoney, { detail: { '@type': 'x/shop.Money', cents: 5 } }],
    ['7d 85eb9f41 8201026869', { weight: 19.99, raw: 'aGk=' }],
    ['a006 01', {}],
  ]) {
    assert.deepEqual(read(format, hex(bytes)), { value: { ...DEFAULTS, ...fields } }, bytes);
  }
  assert.equal(read(format, gzipSync(hex('0807')), { contentEncoding: 'gzip' }).value.order_id, 7);
});

test('Protobuf that is cut short, of another type or past a limit is an error', async (t) => {
  const format = await loadProto(t);
  for (const [body, error] of [
    [hex('1a05 6869'), /not a valid shop.Order/],
    [hex('1802 0801'), /shop.Order.note_text with another type/],
    [hex('0000'), /not a valid/],
    [hex('1a01 e9'), /text in shop.Order.note_text that is not UTF-8/],
    [hex('4a02 1005'), /shop.Order.refunds with another type/],
    [hex('4a02 0a00'), /shop.Order.refunds with another type/],
    [hex('4805'), /shop.Order.refunds with another type/],
    [hex('4a02 0800 4a00'), /one key twice in shop.Order.refunds/],
    [hex(`72 11 0a0c ${Buffer.from('x/shop.Money').toString('hex')} 1201 08`), /an Any that is not a valid shop.Money/],
    [Buffer.concat([hex('22 a1c21e'), Buffer.alloc(MAX_VALUES + 1), hex('00')]), /500000 values/],
    ['{"order_id":7}', /The body/],
    // Refused at the limit, before the fault at its end is reached.
    [hex(`${'2000'.repeat(MAX_VALUES + 1)}00`), /500000 values/],
    // Half of these values are defaults.
    [hex('8a0100'.repeat(300_000)), /500000 values/],
  ]) {
    assert.match(read(format, body).error, error);
  }
});

const proto3 = (text) => ({ 'a.proto': `syntax = "proto3"; package shop; ${text}` });
const proto2 = (text) => ({ 'a.proto': `syntax = "proto2"; package shop; ${text}` });
const base64 = (text) => Buffer.from(text, 'base64');
/** A field of this number that holds these bytes, which must be fewer than 16,384. */
function within(number, bytes) {
  const { length } = bytes;
  return Buffer.from([number * 8 + 2, ...(length < 128 ? [length] : [length | 128, length >> 7]), ...bytes]);
}

test('any bytes give a value within the limits, or an error that says why not', async (t) => {
  const format = await loadProto(t);
  const tags = fc.constantFrom(
    ...[0, 1, 2, 3, 4, 5].flatMap((wireType) => [1, 2, 4, 5, 9, 13, 14].map((n) => n * 8 + wireType)),
  );
  const { bytes } = fc.letrec((tie) => ({
    bytes: fc.array(fc.oneof({ maxDepth: 4 }, tie('loose'), tie('nested')), { maxLength: 3 }).map(Buffer.concat),
    loose: fc.tuple(tags, fc.uint8Array({ maxLength: 3 })).map(([tag, rest]) => Buffer.from([tag, ...rest])),
    nested: fc.tuple(fc.integer({ min: 1, max: 15 }), tie('bytes')).map(([number, inner]) => within(number, inner)),
  }));
  const property = fc.property(fc.oneof(bytes, fc.uint8Array().map(Buffer.from)), (body) => {
    const { body: result, memoryBytes } = format.decode({ body });
    if ('error' in result) assert.match(result.error, /^The body .{10,200}\.$/);
    else
      assert.doesNotMatch(
        JSON.stringify(result.value, (_, each) => (each === undefined ? '!!' : each)),
        /"!!"/,
      );
    assert.ok(memoryBytes <= 500 + 100 * body.length);
  });
  await fc.assert(property, { seed: Number(process.env.SEED ?? 1), numRuns: 2000 });
});

test('depth and defaults are held to their limits before anything is made', async (t) => {
  const lists = Array.from({ length: 1000 }, (_, at) => `repeated int32 f${at} = ${at + 10};`).join(' ');
  const text = `import "google/protobuf/any.proto"; message Wide { ${lists} }
    message Order { Order next = 1; repeated Wide wide = 2; google.protobuf.Any any = 3; }`;
  const format = await loadProto(t, proto3(text));
  const nested = (levels, wrap) => Array(levels).fill(0).reduce(wrap, Buffer.alloc(0));
  const inOrder = (inner) => within(1, inner);
  const inAny = (inner) => within(3, Buffer.concat([within(1, Buffer.from('x/shop.Order')), within(2, inner)]));
  assert.ok(read(format, nested(100, inOrder)).value);
  assert.ok(read(format, nested(40, inAny)).value);
  for (const body of [nested(101, inOrder), nested(51, inAny)]) assert.match(read(format, body).error, /100 levels/);
  // The library would make 400 million arrays.
  assert.match(read(format, hex('1200'.repeat(400_000))).error, /500000 values/);
});

// The values are those that protoc 35 prints.
test('a widened integer costs no other field, and a message in parts is merged', async (t) => {
  const widened = await loadProto(t, proto3('message Order { int32 at=1; int32 qty=2; int32 price=3; string sku=4; }'));
  assert.deepEqual(read(widened, hex('0880d095ffbc3110051807220141')).value, {
    at: -807049216,
    qty: 5,
    price: 7,
    sku: 'A',
  });
  const parts = await loadProto(
    t,
    proto3('message Order { To to = 1; } message To { string city = 1; string zip = 2; }'),
  );
  assert.deepEqual(read(parts, base64('CgYKBE9zbG8KBhIEMDE1MA==')).value, { to: { city: 'Oslo', zip: '0150' } });
});

test('proto2’s extensions go by their names, its defaults are exact, and nothing that it sends is dropped', async (t) => {
  const format = await loadProto(
    t,
    proto2(`message Order {
      enum State { NEW = 1; }
      optional State state = 1 [default = NEW];
      optional string note = 2;
      optional sint64 low = 3 [default = -9123456789123456789];
      optional uint64 high = 4 [deprecated = true, default = 0xFFFFFFFFFFFFFFF1];
      optional bytes raw = 5 [default = "abcd"];
      optional Need need = 6;
      map<string, int32> counts = 7;
      extensions 100 to 200;
    }
    message Need { required int32 id = 1; }
    extend Order { optional string coupon = 100; optional string note = 101; }`),
  );
  const unsent = {
    state: new CodedNumber('NEW', 1),
    low: new ExactNumber('-9123456789123456789'),
    high: new ExactNumber('18446744073709551601'),
    raw: Buffer.from('abcd').toString('base64'),
    counts: {},
  };
  assert.deepEqual(read(format, hex('0807 120161 a20606 535052494e47 aa060162')).value, {
    ...unsent,
    state: 7,
    note: 'a',
    coupon: 'SPRING',
    '[shop.note]': 'b',
  });
  assert.deepEqual(read(format, '').value, unsent);
  assert.match(read(format, hex('1201e9')).error, /shop.Order.note that is not UTF-8/);
  assert.match(read(format, hex('3a03 0a01e9')).error, /shop.Order.counts that is not UTF-8/);
  assert.match(read(format, hex('3805')).error, /shop.Order.counts with another type/);
  assert.match(read(format, hex('3200')).error, /lacks shop.Need.id, which is required/);
  assert.deepEqual(read(format, hex('3200 32020807')).value.need, { id: 7 });
});

const column = (name, type, more = {}) => ({ name, type, ...more });

test('an enum is its number in a column of numbers, and its name everywhere else', async (t) => {
  const format = await loadProto(t);
  const body = hex('1001');
  const types = ['INT64', 'NUMERIC', 'STRING', 'JSON', 'BOOL', 'TIMESTAMP'];
  const config = Object.fromEntries(types.map((type) => [type, { from: 'state' }]));
  const { cells, errors } = fill(
    types.map((type) => column(type, type)),
    config,
    body,
    { format },
  );
  assert.deepEqual(cells, [1n, '1', 'PAID', '"PAID"', undefined, undefined]);
  assert.match(errors.BOOL, /^"PAID" is not true/);
  assert.match(fill([column('all', 'JSON')], { all: { from: '$' } }, body, { format }).cells[0], /"state":"PAID"/);
  assert.equal(orderingLanes({ ordering_key: 'state' }).laneOf({ message: { body, format } }), 'PAID');
  const decoded = format.decode({ body });
  assert.ok(decoded.hasSpecialNumber);
  assert.equal(withBigInts(decoded.body.value).state, 'PAID');
});

test('an Any of a type that the schema lacks names it, and costs only the columns that look inside', async (t) => {
  const order = 'import "google/protobuf/any.proto"; message Order { google.protobuf.Any detail = 1; }';
  const table = [
    ...['cents', 'text', 'type'].map((name) => column(name, 'STRING')),
    column('bytes', 'BYTES'),
    column('detail', 'RECORD', { fields: [column('cents', 'INT64')] }),
  ];
  const paths = { cents: 'cents', text: 'value', type: '@type', bytes: '@bytes' };
  const config = Object.fromEntries(Object.entries(paths).map(([name, key]) => [name, { from: `detail.${key}` }]));
  const body = base64('ChEKCngvcGF5LlBhaWQSAwjPDw==');
  const format = await loadProto(t, proto3(order));
  const why = 'The path leads into an Any of pay.Paid. Import its file in the schema.';
  const throughTransform = fill(table, config, read(format, body).value);
  for (const filled of [fill(table, config, body, { format }), throughTransform]) {
    assert.deepEqual(filled, {
      cells: [undefined, undefined, 'x/pay.Paid', hex('08cf0f'), [undefined]],
      errors: { cents: why, text: why, 'detail.cents': why },
    });
  }

  const paid = 'syntax = "proto3"; package pay; message Paid { int64 cents = 1; }';
  const knowing = await loadProto(t, { ...proto3(`import "pay.proto"; ${order}`), 'pay.proto': paid });
  assert.deepEqual(fill(table, config, body, { format: knowing }).cells[4], [1999]);

  const holding = (name, bytes) =>
    within(1, Buffer.concat([within(1, Buffer.from(`x/google.protobuf.${name}`)), within(2, bytes)]));
  for (const [name, bytes, value] of [
    ['StringValue', within(1, Buffer.from('hi')), 'hi'],
    [
      'FieldMask',
      Buffer.concat(['user.display_name', 'id'].map((path) => within(1, Buffer.from(path)))),
      'user.displayName,id',
    ],
    ['Duration', hex('0801 10ffffffffffffffffff01'), { seconds: 1, nanos: -1 }],
  ]) {
    assert.deepEqual(read(format, holding(name, bytes)).value.detail.value, value);
  }
});

test('a map and Google’s common types fill their columns, with no copy of Google’s files', async (t) => {
  const text = `import "google/type/date.proto"; import "google/type/money.proto"; import "google/api/annotations.proto";
    message Order { google.type.Date due = 1; map<string, string> labels = 2; google.type.Money total = 3; }`;
  const format = await loadProto(t, proto3(text));
  const labels = column('labels', 'RECORD', {
    mode: 'REPEATED',
    fields: ['key', 'value'].map((name) => column(name, 'STRING')),
  });
  const body = hex('0a07 08ea0f 1003 1804  1206 0a0161 120162  1a0d 0a03455552 1013 1880e788d803');
  assert.deepEqual(fill([column('due', 'DATE'), labels, column('total', 'NUMERIC')], {}, body, { format }), {
    cells: [Date.UTC(2026, 2, 4) / 86_400_000, [['a', 'b']], '19.99'],
    errors: {},
  });
});

test('a custom option that is named default is no default', async (t) => {
  const format = await loadProto(
    t,
    proto3('message Order { string a = 1 [(x).default = "EUR"]; int64 b = 2 [(x).default = "10"]; }'),
  );
  assert.deepEqual(read(format, '').value, { a: '', b: 0 });
});

test('schemas load with options, stray semicolons, new editions and the imports that come with protoc', async (t) => {
  for (const text of [
    'syntax = "proto3"; package shop; message Order { option (x.opts) = { rules: [{ id: "a" }, { id: "b" }] }; int64 id = 1;; }',
    `edition = "2024"; package shop; import "google/protobuf/go_features.proto"; import option "absent.proto";
      option features.(pb.go).api_level = API_OPAQUE; export message Order { int64 id = 1; }`,
  ]) {
    assert.deepEqual(read(await loadProto(t, { 'a.proto': text }), hex('0807')).value, { id: 7 });
  }
});

test('a schema that cannot be used is refused, with its file and its fault', async (t) => {
  for (const [text, error] of [
    ['syntax = "proto3";\nmessage A { int32 = 1; }', /a\.proto: is not a valid .proto file: .*line 2.*descriptor set/],
    ['import "b.proto";', /a\.proto: imports b\.proto/],
    ['syntax = "proto3"; message A { B b = 1; }', /no such Type or Enum 'B'/],
    ['syntax = "proto3"; package p; message B {}', /has no message A; it has p\.B/],
  ]) {
    await assert.rejects(loadProto(t, { 'a.proto': text }, 'A'), { code: 'invalid_input', message: error });
  }
  await assert.rejects(loadProto(t, { 'a.txt': 'syntax = "proto3";' }), /is not a descriptor set.*ends in \.proto/);
});
