// fflate is the other writer and reader of gzip and deflate, and rhea writes AMQP 1.0's sections.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import zlib from 'node:zlib';
import * as fc from 'fast-check';
import * as fflate from 'fflate';
import rhea from 'rhea';
import { defineFormat } from '../../../lib/decode/format.ts';
import { PROPERTY_HEADERS } from '../../../lib/sources/properties.ts';
import { mutated, read, runs } from './support.ts';

/** It takes any bytes, so that no parser hides a fault of the wrapping. */
const anyBytes = defineFormat(true, (bytes) => ({ value: bytes.toString('hex'), values: 0, hasSpecialNumber: false }));
const inHex = (bytes) => ({ value: Buffer.from(bytes).toString('hex') });

const { ZSTD_c_checksumFlag, ZSTD_c_contentSizeFlag } = zlib.constants;
const zstd = (params) => (bytes) => zlib.zstdCompressSync(bytes, { params });
const WRITERS = [
  { contentEncoding: 'gzip', compress: fflate.gzipSync, hasChecksum: true },
  { contentEncoding: 'deflate', compress: fflate.zlibSync, inflate: [fflate.unzlibSync, fflate.inflateSync] },
  { contentEncoding: 'deflate', compress: fflate.deflateSync, inflate: [fflate.unzlibSync, fflate.inflateSync] },
  { contentEncoding: 'br', compress: (bytes) => zlib.brotliCompressSync(bytes, { params: { 1: 2 } }) },
  { contentEncoding: 'zstd', compress: zstd({}) },
  {
    contentEncoding: 'zstd',
    compress: zstd({ [ZSTD_c_checksumFlag]: 1, [ZSTD_c_contentSizeFlag]: 0 }),
    hasChecksum: true,
  },
];
const writer = fc.constantFrom(...WRITERS);
const small = fc.uint8Array({ minLength: 1, maxLength: 300, size: 'medium' });
/** Zstandard's headers change with the size, and a block holds 128 KiB. */
const content = fc.oneof(
  { arbitrary: small, weight: 9 },
  { arbitrary: fc.tuple(fc.nat(300_000), small).map(([size, fill]) => Buffer.alloc(size, fill)), weight: 1 },
);

const AMQP_1_0 = { [PROPERTY_HEADERS.type]: 'amqp-1.0' };
/** Without the header and the properties, which rhea writes first and RabbitMQ takes off. */
function sectionsOf(body) {
  const whole = rhea.message.encode({ body });
  return whole.subarray(rhea.message.encode({ body: null }).length - 4);
}
const dataSections = (parts) => sectionsOf(rhea.message.data_sections(parts.map((part) => Buffer.from(part))));

test('what was compressed comes back, by any declaration, and from AMQP 1.0’s sections too', async () => {
  const property = fc.property(writer, content, fc.option(fc.nat()), fc.boolean(), (each, bytes, split, inHeader) => {
    const packed = each.compress(bytes);
    const at = split % packed.length;
    const body = split === null ? packed : dataSections([packed.subarray(0, at), packed.subarray(at)]);
    const headers = { ...(split !== null && AMQP_1_0), ...(inHeader && { compression: each.contentEncoding }) };
    const contentEncoding = inHeader ? 'utf-8' : each.contentEncoding;
    assert.deepEqual(read(anyBytes, body, { contentEncoding, headers }), inHex(bytes));
  });
  await fc.assert(property, runs(150));
});

test('a compressed body that is cut short is an error', async () => {
  const property = fc.property(writer, content, fc.nat(), ({ compress, contentEncoding }, bytes, at) => {
    const packed = compress(bytes);
    assert.match(read(anyBytes, packed.subarray(0, at % packed.length), { contentEncoding }).error, /not valid/);
  });
  await fc.assert(property, runs(150));
});

test('a damaged body gives a named error, or what its checksum or another reader vouches for', async () => {
  const damaged = fc
    .tuple(writer, small)
    .chain(([each, bytes]) => fc.tuple(fc.constant({ ...each, bytes }), mutated(fc.constant(each.compress(bytes)))));
  const property = fc.property(damaged, ([{ contentEncoding, hasChecksum, inflate, bytes }, body]) => {
    const ours = read(anyBytes, body, { contentEncoding });
    if ('error' in ours) return;
    const agrees = (other) => {
      try {
        return inHex(other(body)).value === ours.value;
      } catch {
        return false;
      }
    };
    // Without its first bytes, gzip may be a bare deflate stream.
    if (hasChecksum) assert.ok([() => bytes, fflate.inflateSync].some(agrees));
    if (inflate) assert.ok(inflate.some(agrees));
  });
  await fc.assert(property, runs(400));
});

test('damaged AMQP 1.0 sections give what rhea reads in them, or a named error', async () => {
  const sections = fc.oneof(
    fc.array(small, { minLength: 1, maxLength: 3 }).map(dataSections),
    fc.string({ minLength: 1, maxLength: 300, size: 'medium' }).map(sectionsOf),
  );
  const property = fc.property(mutated(sections), (body) => {
    const ours = read(anyBytes, body, { headers: AMQP_1_0 });
    if ('error' in ours) return;
    if (body[0] !== 0 || body[1] !== 0x53) return assert.deepEqual(ours, inHex(body));
    const reader = new rhea.types.Reader(body);
    const parts = [];
    while (reader.remaining() > 0) {
      const { descriptor, value } = reader.read();
      assert.ok([0x75, 0x77].includes(descriptor.value));
      parts.push(Buffer.from(value));
    }
    // rhea replaces what is not UTF-8, where we leave it for the parser to refuse.
    assert.equal(String(Buffer.from(ours.value, 'hex')), String(Buffer.concat(parts)));
  });
  await fc.assert(property, runs(400));
});
