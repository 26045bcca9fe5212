import assert from 'node:assert/strict';
import { test } from 'node:test';
import { ExtData, encode } from '@msgpack/msgpack';
import { MAX_DEPTH, MAX_VALUES } from '../../../lib/decode/limits.ts';
import { msgpack } from '../../../lib/decode/msgpack.ts';
import { ExactNumber } from '../../../lib/decode/value.ts';
import { hex, read } from './support.ts';

test('MessagePack reads text, bytes, arrays and maps of each width', () => {
  for (const size of [15, 16, 32, 256, 65_536]) {
    const sized = ['x'.repeat(size), Array(size).fill(1), Object.fromEntries(Array(size).fill(0).entries())];
    assert.deepEqual(read(msgpack, encode(sized)).value, sized);
    assert.equal(read(msgpack, encode(Buffer.alloc(size, 7))).value, Buffer.alloc(size, 7).toString('base64'));
  }
});

test('MessagePack’s own types become what typed columns read', () => {
  const body = encode([2n ** 64n - 1n, 7n, Buffer.from('hi'), Number.NaN], { useBigInt64: true });
  assert.deepEqual(read(msgpack, body).value, [new ExactNumber('18446744073709551615'), 7, 'aGk=', 'NaN']);
  // The specification's timestamp 96: nanoseconds, then seconds.
  assert.equal(read(msgpack, hex('c70cff 075bcd15 0000000069a7bdbf')).value, '2026-03-04T05:06:07.123456789Z');
  assert.deepEqual(read(msgpack, hex('92 ca419feb85 caff800000')).value, [19.99, '-Infinity']);
});

test('MessagePack past a limit is refused before any of it is made', () => {
  assert.match(read(msgpack, hex('dd ffffffff')).error, /not MessagePack/);
  assert.match(read(msgpack, encode(Array(MAX_VALUES + 1).fill(0))).error, /500000 values/);
  assert.ok(read(msgpack, hex(`${'91'.repeat(MAX_DEPTH)}00`)).value);
  assert.match(read(msgpack, hex(`${'91'.repeat(MAX_DEPTH + 1)}00`)).error, /500 levels/);
  for (const body of ['', '{"a":1}', hex('a3 61')]) assert.match(read(msgpack, body).error, /not MessagePack/);
});

test('MessagePack-CSharp’s LZ4 and every other extension are named', () => {
  assert.match(read(msgpack, Buffer.from('xwtj0gAAAAVQgaJpZAc=', 'base64')).error, /MessagePack-CSharp's LZ4/);
  assert.match(read(msgpack, hex('92 d46205 c60000000650 81a2696407')).error, /MessagePack-CSharp's LZ4/);
  for (const size of [0, 1, 2, 3, 4, 8, 16, 256, 65_536]) {
    for (const type of [-128, 0, 5, 98, 99]) {
      const body = encode({ a: [new ExtData(type, new Uint8Array(size))] });
      assert.match(read(msgpack, body).error, new RegExp(`extension type ${type},`));
    }
  }
  assert.match(read(msgpack, hex('81 d40500 01')).error, /extension type 5,/);
});

test('MessagePack text that is not UTF-8 is an error, in a value or a key', () => {
  const long = `d9ff ${'61'.repeat(254)}e9`;
  for (const text of ['a5 636166e921', 'a2 c080', 'a3 eda080', 'a4 efbfbdff', long]) {
    for (const body of [text, `81 ${text} 01`, `81 a161 91 ${text}`]) {
      assert.match(read(msgpack, hex(body)).error, /not UTF-8/, body);
    }
  }
  assert.match(read(msgpack, hex('81 c401e9 01')).error, /not UTF-8/);
  for (const text of ['\ufffd', `\ufeff${'x'.repeat(300)}`]) assert.equal(read(msgpack, encode(text)).value, text);
});

test('no MessagePack key takes the place of another, or of the prototype', () => {
  assert.deepEqual(read(msgpack, hex('84 0101 c302 c4016103 cfffffffffffffffff04')).value, {
    1: 1,
    true: 2,
    a: 3,
    '18446744073709551615': 4,
  });
  for (const body of ['82 0101 a13102', '82 a16101 c4016102', '82 a161c0 a16102']) {
    assert.match(read(msgpack, hex(body)).error, /two keys that are the same/);
  }
  for (const body of ['81 9101 01', '81 80 01']) assert.match(read(msgpack, hex(body)).error, /as a key/);
  for (const head of ['a9', 'c409']) {
    const body = hex(`81 ${head} ${Buffer.from('__proto__').toString('hex')} 81a16101`);
    assert.deepEqual(read(msgpack, body).value, JSON.parse('{"__proto__":{"a":1}}'));
  }
});

test('a MessagePack timestamp that is no time, and bytes after the value, are errors', () => {
  for (const body of ['d7ff ee6b2800 00000000', 'c70cff 00000000 7fffffffffffffff', 'd5ff 0000']) {
    assert.match(read(msgpack, hex(body)).error, /timestamp that is not a valid time/);
  }
  assert.match(read(msgpack, hex('80 80')).error, /more bytes follow/);
  assert.match(read(msgpack, hex('91 c1')).error, /unused byte/);
});
