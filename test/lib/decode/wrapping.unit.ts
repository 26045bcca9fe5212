import assert from 'node:assert/strict';
import { test } from 'node:test';
import { brotliCompressSync, deflateRawSync, deflateSync, gzipSync, zstdCompressSync } from 'node:zlib';
import { MAX_ZSTD_FRAMES } from '../../../lib/decode/compression.ts';
import { json } from '../../../lib/decode/json.ts';
import { msgpack } from '../../../lib/decode/msgpack.ts';
import { PROPERTY_HEADERS } from '../../../lib/sources/properties.ts';
import { hex, read } from './support.ts';

test('Python’s bare NaN and Infinity cost no other value', () => {
  assert.deepEqual(read(json, '{"id": 41, "note": "NaN, Infinity", "a": [NaN, -Infinity, Infinity, -1]}').value, {
    id: 41,
    note: 'NaN, Infinity',
    a: ['NaN', '-Infinity', 'Infinity', -1],
  });
  for (const text of ['NaNNaN', '[Inf]', '[-NaN]', '{NaN : 1}', 'None'])
    assert.match(read(json, text).error, /not JSON/);
});

test('a declared character set is used, and none is guessed', () => {
  const latin = Buffer.from('{"note":"Z\xfcrich"}', 'latin1');
  for (const [body, fields] of [
    [latin, { contentType: 'application/json; charset=ISO-8859-1' }],
    [latin, { contentType: 'text/plain;Charset="windows-1252"', contentEncoding: 'binary' }],
    [latin, { contentEncoding: 'ISO-8859-1' }],
    [gzipSync(latin), { contentEncoding: 'gzip:ISO-8859-1' }],
    [Buffer.from('\ufeff{"note":"Zürich"}', 'utf16le'), { contentType: 'application/json;charset=utf-16' }],
    ['{"note":"Zürich"}', { contentEncoding: 'identity' }],
  ]) {
    assert.deepEqual(read(json, body, fields), { value: { note: 'Zürich' } }, JSON.stringify(fields));
  }
  assert.equal(read(json, hex('22 80 22'), { contentEncoding: 'windows-1252' }).value, '€');
  assert.match(read(json, latin).error, /not UTF-8/);
});

test('Brotli and Zstandard are inflated, however they are named, under the same cap', () => {
  const long = JSON.stringify('x'.repeat(100_000));
  assert.equal(String.fromCharCode(brotliCompressSync(long)[0]), '[');
  for (const [compress, fields] of [
    [brotliCompressSync, { contentEncoding: 'br' }],
    [brotliCompressSync, { headers: { compression: 'application/x-brotli' } }],
    [zstdCompressSync, { contentEncoding: 'zstd' }],
    [zstdCompressSync, { contentEncoding: 'utf-8', headers: { compression: 'application/zstd' } }],
  ]) {
    assert.equal(read(json, compress(long), fields).value.length, 100_000);
    assert.match(read(json, compress(Buffer.alloc(10_000_001)), fields).error, /inflates to over/);
    assert.ok(read(json, compress(long).subarray(0, 12), fields).error);
  }
  assert.deepEqual(read(json, '[1]', { headers: { 'Content-Encoding': 'br' } }), { value: [1] });
});

const ORDER = '{"id":7}';
const base64 = (text) => Buffer.from(text, 'base64');
const SNAPPY = Buffer.concat([hex('08 1c'), Buffer.from(ORDER)]);

test('a compression that we do not inflate is named, in any format, however it is declared', () => {
  for (const [name, labels] of Object.entries({
    LZ4: ['lz4', 'LZ4_BLOCK', 'lz4:UTF-8', 'gzip, lz4'],
    Snappy: ['snappy', 'x-snappy-framed'],
    bzip2: ['bzip2', 'application/x-bz2'],
    'xz or LZMA': ['xz', 'application/x-lzma'],
    ZIP: ['zip:UTF-8'],
    LZW: ['compress'],
  })) {
    for (const label of labels) {
      const expected = new RegExp(`marked as compressed with ${name}, which Millrace does not inflate`);
      // Compressed bytes may happen to parse, as this does.
      assert.match(read(msgpack, hex('07'), { contentEncoding: label }).error, expected);
      assert.match(
        read(json, SNAPPY, { headers: { compression: label, 'content-encoding': 'utf-8' } }).error,
        expected,
      );
      assert.match(read(json, '{\xf0z', { headers: { 'Content-Encoding': label } }).error, expected);
      assert.deepEqual(read(json, ORDER, { contentEncoding: label }), { value: { id: 7 } });
    }
  }
});

test('a body that does not parse, and begins as a compression does, is told so', () => {
  for (const [body, expected] of [
    [gzipSync(ORDER), /with gzip or deflate. Have the producer name that in its content encoding/],
    [deflateSync(ORDER), /with gzip or deflate/],
    [zstdCompressSync(ORDER), /with Zstandard/],
    // By lz4, xz and bzip2.
    [base64('BCJNGGRApwgAAIB7ImlkIjo3fQAAAACVJEwo'), /with LZ4, which Millrace does not inflate/],
    [
      base64('/Td6WFoAAATm1rRGAgAhARYAAAB0L+WjAQAHeyJpZCI6N30AL+wmV8hAap8AASAIuxnZux+2830BAAAAAARZWg=='),
      /with xz or LZMA/,
    ],
    [base64('XQAAgAD//////////wA9iIkmgZNTxMnyGrP//5wUAAA='), /with xz or LZMA/],
    [base64('QlpoOTFBWSZTWUD/sTcAAAMZgBAAAJAEIAAKIAAiGAIYBRqC3C7kinChIIH/Ym4='), /with bzip2/],
    [Buffer.concat([Buffer.from('\xff\x06\0\0sNaPpY', 'latin1'), SNAPPY]), /with Snappy/],
    [Buffer.concat([Buffer.from('\x82SNAPPY\0', 'latin1'), SNAPPY]), /with Snappy/],
  ]) {
    for (const format of [json, msgpack]) assert.match(read(format, body).error, expected);
  }
  const gzip = { contentEncoding: 'gzip' };
  assert.match(read(json, gzipSync(gzipSync(ORDER)), gzip).error, /Once inflated, it still looks compressed with gzip/);
  assert.match(read(json, zstdCompressSync(ORDER), gzip).error, /not valid gzip.*looks compressed with Zstandard/);
  assert.equal(read(json, 'plain').error, 'The body is not JSON.');
});

test('a header’s deflate is inflated even if its first byte is a bracket, and plain JSON stays as it is', () => {
  const [body, fields] = [deflateRawSync(hex('a0')), { headers: { compression: 'deflate' } }];
  assert.match(String.fromCharCode(body[0]), /[[{]/);
  assert.deepEqual([read(msgpack, body, fields).value, read(json, '[7]', fields).value], ['', [7]]);
});

test('nothing that follows a compressed stream is passed over, except zeros', () => {
  for (const [compress, contentEncoding] of [
    [deflateSync, 'deflate'],
    [deflateRawSync, 'deflate'],
    [brotliCompressSync, 'br'],
    [gzipSync, 'gzip'],
    [zstdCompressSync, 'zstd'],
  ]) {
    const followedBy = (rest) => read(json, Buffer.concat([compress('12'), rest]), { contentEncoding });
    assert.deepEqual(followedBy(Buffer.alloc(20)), { value: 12 });
    assert.match(followedBy(hex('0001')).error, /not valid/);
    const twice = followedBy(compress('34'));
    if (/gzip|zstd/.test(contentEncoding)) assert.equal(twice.value, 1234);
    else assert.match(twice.error, /not valid/);
  }
});

test('Zstandard’s frames are each read whole, up to a limit on their number and their sum', () => {
  const frames = (...all) => read(json, Buffer.concat(all), { contentEncoding: 'zstd' });
  const spaces = (count) => zstdCompressSync(Buffer.alloc(count, ' '));
  const one = zstdCompressSync('1');
  assert.equal(frames(hex('502a4d18 01000000 ff'), one).value, 1);
  assert.match(frames(one, one.subarray(0, -1)).error, /not valid Zstandard/);
  assert.equal(frames(...Array(MAX_ZSTD_FRAMES - 1).fill(spaces(1)), one).value, 1);
  assert.match(frames(...Array(MAX_ZSTD_FRAMES).fill(spaces(1)), one).error, /over 1000 Zstandard frames/);
  assert.match(frames(spaces(10_000_000), one).error, /inflates to over/);
});

test('of AMQP 1.0’s sections, only data and a value make a body', () => {
  const sections = (text) => read(json, hex(text), { headers: { [PROPERTY_HEADERS.type]: 'amqp-1.0' } });
  assert.equal(sections('005375 a00131 005375 b00000000132').value, 12);
  for (const text of ['005375 a00131 ffffff a00132', '005377 5407', '005377 a10231']) {
    assert.match(sections(text).error, /AMQP 1.0/);
  }
});
