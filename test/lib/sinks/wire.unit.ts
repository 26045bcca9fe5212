import assert from 'node:assert/strict';
import { test } from 'node:test';
import * as fc from 'fast-check';
import protobuf from 'protobufjs';
import { Wire } from '../../../lib/google/wire.ts';

test('writes the same bytes as protobufjs, from any capacity', async () => {
  const ascii = fc.string({ maxLength: 300, size: 'max' });
  const nearlyAscii = fc.tuple(ascii, fc.constantFrom('', 'é', '€', '😀', '😀😀', '\ud800'), fc.constantFrom('', 'a'));
  const text = fc.oneof(
    fc.string({ unit: 'binary', maxLength: 300, size: 'max' }),
    nearlyAscii.map((parts) => parts.join('')),
    fc.constant('\ud800'.repeat(42)),
  );
  const integer = fc.oneof(fc.maxSafeInteger(), fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n));
  const field = fc.tuple(fc.integer({ min: 1, max: 20_000 }), fc.oneof(text, integer, fc.uint8Array()));
  const property = fc.property(fc.nat(64), fc.array(field), (capacity, fields) => {
    const ours = new Wire(capacity);
    const theirs = protobuf.Writer.create();
    for (const [number, value] of fields) {
      if (typeof value === 'string') {
        ours.text(number, value);
        theirs.uint32(number * 8 + 2).string(value.toWellFormed());
      } else if (typeof value === 'object') {
        ours.bytes(number, Buffer.from(value));
        theirs.uint32(number * 8 + 2).bytes(value);
      } else {
        ours.integer(number, value);
        theirs.uint32(number * 8).int64(String(value));
      }
    }
    assert.deepEqual(ours.finish(), Buffer.from(theirs.finish()));
  });
  await fc.assert(property, { seed: Number(process.env.SEED ?? 20_261_225), numRuns: 1000 });
});
