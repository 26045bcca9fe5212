import assert from 'node:assert/strict';
import { isUtf8 } from 'node:buffer';
import { test } from 'node:test';
import * as fc from 'fast-check';
import { json } from '../../../lib/decode/json.ts';
import { ExactNumber } from '../../../lib/decode/value.ts';
import { mutated, read, runs } from './support.ts';

const number = fc.stringMatching(/^-?(0|[1-9]\d{0,8}\d{0,12})(\.\d{1,9}\d{0,12})?([eE][+-]?\d{1,3})?$/);
const string = fc.oneof(fc.string({ unit: 'binary' }), fc.string({ unit: fc.constantFrom(...'\\",[:', 'NaN') }));
const quoted = string.map((text) => JSON.stringify(text));
const space = fc.constantFrom('', '', ' ', '\r\n\t');
const { text } = fc.letrec((tie) => ({
  text: fc
    .tuple(
      space,
      fc.oneof(
        { maxDepth: 3 },
        number,
        quoted,
        fc.constantFrom('null', 'true', 'false', 'NaN', 'Infinity', '-Infinity'),
        fc.array(tie('text')).map((all) => `[${all}]`),
        fc
          .array(fc.tuple(fc.oneof(quoted, fc.constant('"__proto__"')), tie('text')))
          .map((all) => `{${all.map((pair) => pair.join(':'))}}`),
      ),
    )
    .map((parts) => parts.join('')),
}));

/** One spelling for each number, by integer arithmetic: `1.50` is `15e-1`. */
function exactly(source) {
  const [, whole, fraction = '', exponent = '0'] = /^(-?\d+)(?:\.(\d+))?(?:e(.+))?$/i.exec(source);
  let [digits, power] = [BigInt(whole + fraction), BigInt(exponent) - BigInt(fraction.length)];
  for (; digits !== 0n && digits % 10n === 0n; digits /= 10n) power++;
  return { exactly: digits === 0n ? '0' : `${digits}e${power}` };
}

/** JSON.parse, with the digits of each number from its source, and Python's words in quotes. */
function otherReader(bytes) {
  assert.ok(isUtf8(bytes));
  const strict = String(bytes)
    .replace(/^\ufeff/, '')
    .replace(/"(?:[^"\\]|\\.)*"|(NaN|-?Infinity)(\s*:)?/gs, (all, word, colon) => (word && !colon ? `"${word}"` : all));
  return JSON.parse(strict, (_key, value, { source }) => (typeof value === 'number' ? exactly(source) : value));
}

function assertAgrees(bytes) {
  const ours = read(json, bytes);
  if ('error' in ours) return assert.throws(() => otherReader(bytes));
  const spelt = (_key, value) =>
    value instanceof ExactNumber || typeof value === 'number' ? exactly(value.text ?? String(value)) : value;
  assert.equal(JSON.stringify(ours.value, spelt), JSON.stringify(otherReader(bytes)));
}

test('any JSON keeps its text and the exact value of each number', async () => {
  const property = fc.property(text, (each) => {
    assert.ok('value' in read(json, each));
    assertAgrees(Buffer.from(each));
  });
  await fc.assert(property, runs(500));
});

test('any bytes give what another JSON reader gives, or a named error where it gives none', async () => {
  const byte = fc.oneof(fc.constantFrom(...Buffer.from('{}[]",:\\-+.eE09NI')), fc.nat(255));
  const bytes = fc.oneof(mutated(text.map(Buffer.from), byte), fc.array(byte).map(Buffer.from));
  await fc.assert(fc.property(bytes, assertAgrees), runs(1000));
});
