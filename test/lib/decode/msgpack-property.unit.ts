// @msgpack/msgpack, which the decoder does not use, is the other writer and reader.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { decode, decodeTimestampToTimeSpec, ExtData, encode, encodeTimeSpecToTimestamp } from '@msgpack/msgpack';
import * as fc from 'fast-check';
import { msgpack } from '../../../lib/decode/msgpack.ts';
import { ExactNumber } from '../../../lib/decode/value.ts';
import { mutated, read, runs } from './support.ts';

const text = fc.string({ unit: 'binary' });
const time = fc.record({
  sec: fc.oneof(fc.nat(), fc.integer({ min: -(2 ** 35), max: 2 ** 35 })),
  nsec: fc.oneof(fc.constant(0), fc.nat(999_999_999)),
});
const { tree } = fc.letrec((tie) => ({
  tree: fc.oneof(
    { maxDepth: 3 },
    fc.constantFrom(null, true, false),
    text,
    fc.integer(),
    fc.double(),
    fc.bigInt(-(2n ** 63n), 2n ** 64n - 1n),
    fc.uint8Array(),
    time.map((each) => new ExtData(-1, encodeTimeSpecToTimestamp(each))),
    fc.array(tie('tree')),
    fc.dictionary(text, tie('tree')),
  ),
}));
const encoded = (value) => encode(value, { useBigInt64: true });

/** What the docs say that each of the library's values becomes. */
function expected(raw) {
  if (typeof raw === 'number') return Number.isFinite(raw) ? raw + 0 : String(raw);
  if (typeof raw === 'bigint') return Number.isSafeInteger(Number(raw)) ? Number(raw) : new ExactNumber(String(raw));
  if (raw instanceof Uint8Array) return btoa(String.fromCharCode(...raw));
  if (raw instanceof ExtData) {
    assert.equal(raw.type, -1);
    const { sec, nsec } = decodeTimestampToTimeSpec(raw.data);
    const fraction = (nsec / 1e9).toFixed(9).replace(/^0|\.?0+$/g, '');
    return new Date(sec * 1000).toISOString().replace('.000', fraction);
  }
  if (Array.isArray(raw)) return raw.map(expected);
  if (typeof raw !== 'object' || raw === null) return raw;
  return Object.fromEntries(Object.entries(raw).map(([key, member]) => [key, expected(member)]));
}

test('MessagePack gives back what another writer encoded', async () => {
  const property = fc.property(tree, (value) => {
    const bytes = Buffer.from(encoded(value));
    assert.equal(JSON.stringify(read(msgpack, bytes)), JSON.stringify({ value: expected(value) }));
    assert.equal(msgpack.decode({ body: bytes }).hasSpecialNumber, hasSpecialNumber(expected(value)));
  });
  await fc.assert(property, runs(500));
});

const hasSpecialNumber = (value) =>
  value instanceof ExactNumber || (typeof value === 'object' && Object.values(value ?? {}).some(hasSpecialNumber));

test('a 32-bit float comes back as digits that mean the same float', async () => {
  const property = fc.property(fc.float(), (float) => {
    const { value } = read(msgpack, encode(float, { forceFloat32: true, forceIntegerToFloat: true }));
    assert.equal(Math.fround(Number(value)) + 0, float + 0);
  });
  await fc.assert(property, runs(500));
});

const LIBRARY = {
  useBigInt64: true,
  mapKeyConverter: (key) => String(key instanceof Uint8Array ? Buffer.from(key) : key?.data ? expected(key) : key),
  extensionCodec: { decode: (data, type) => new ExtData(type, data) },
};
/** What the library lets by, and we refuse. Each has its own examples. */
const STRICTER = /not UTF-8|extension type|LZ4|valid time|two keys|as a key/;

test('any bytes give what another MessagePack reader gives, or a named error', async () => {
  const property = fc.property(fc.oneof(mutated(tree.map(encoded)), fc.uint8Array()), (bytes) => {
    // The library refuses this key, and makes room for all that an array of 32 bits claims.
    fc.pre(!Buffer.from(bytes).includes('__proto__'));
    const ours = read(msgpack, bytes);
    const theirs = () => decode(bytes, { ...LIBRARY, maxArrayLength: bytes.length });
    if ('error' in ours) return void (STRICTER.test(ours.error) || assert.throws(theirs));
    // The library gives a 32-bit float with the digits of a double.
    if (!bytes.includes(0xca)) assert.equal(JSON.stringify(ours.value), JSON.stringify(expected(theirs())));
  });
  await fc.assert(property, runs(1000));
});
