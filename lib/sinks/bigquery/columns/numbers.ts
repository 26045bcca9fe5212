import { type Decimal, isSameNumber, parseDecimal, plainText, scaleOf, shifted } from '../../../decode/decimal.ts';
import { CodedNumber } from '../../../decode/value.ts';
import { AS_TEXT, scaledDecimal } from './debezium.ts';
import { wrappedTimestamp } from './extended-json.ts';
import { googleNumber } from './google-types.ts';
import { ConversionError, type Converter, ExactNumber, numberText, soleMember, type Value } from './value.ts';

const NOT_A_NUMBER = new ConversionError('is not a number such as 1234 or 1234.5');
const INT64_DIGITS = 19;
const NOT_FINITE = /^(?:nan|([+-]?)inf(?:inity)?)$/i;

const PADDED_BASE64 = /^[\w+/]{2,100}==?$/;
const NO_SCALE = new ConversionError(`is not a number. If it is Debezium's decimal, it lacks its scale: ${AS_TEXT}`);

/** The text of a number in any form that a column of numbers takes. It is empty for a form that is not known. */
export function exactText(value: Value): string {
  if (value instanceof CodedNumber) return String(value.number);
  const text = numberText(value);
  if (text !== '') return text;
  const scaled = scaledDecimal(value);
  return typeof scaled === 'string' ? scaled : (googleNumber(value) ?? '');
}

function notANumber(value: Value): ConversionError {
  if (typeof value === 'string') return PADDED_BASE64.test(value) ? NO_SCALE : NOT_A_NUMBER;
  const scaled = scaledDecimal(value);
  return scaled instanceof ConversionError ? scaled : NOT_A_NUMBER;
}

export const toInt64: Converter = (value) => {
  if (typeof value === 'number' && Number.isSafeInteger(value)) return value;
  const decimal = parseDecimal(exactText(value) || oplogPosition(value));
  if (!decimal) return notANumber(value);
  if (scaleOf(decimal) > 0) return new ConversionError('is not a whole number');
  const whole = decimal.point <= INT64_DIGITS ? shifted(decimal, 0) : undefined;
  return whole !== undefined && BigInt.asIntN(64, whole) === whole
    ? whole
    : new ConversionError('is out of range for INT64');
};

/** A `$timestamp` as the one integer that BSON stores, which keeps the order of changes within a second. */
function oplogPosition(value: Value): string {
  const timestamp = wrappedTimestamp(value);
  return timestamp ? String((BigInt(timestamp.seconds) << 32n) + BigInt(timestamp.increment)) : '';
}

export const toFloat64: Converter = (value) => {
  if (typeof value === 'number') return value;
  const text = exactText(value);
  if (parseDecimal(text)) {
    const number = Number(text);
    return Number.isFinite(number) ? number : new ConversionError('is out of range for FLOAT64');
  }
  const special = NOT_FINITE.exec(text);
  if (!special) return notANumber(value);
  return special[1] === undefined ? Number.NaN : Number(`${special[1]}Infinity`);
};

// https://cloud.google.com/bigquery/docs/reference/standard-sql/data-types#decimal_types
const DIGITS = { NUMERIC: { before: 29, after: 9 }, BIGNUMERIC: { before: 39, after: 38 } };

/** A double has 15 to 17 digits. If it is next to a number of only so many, the rest are a run of zeros or nines. */
const MEANT_DIGITS = 12;
const NOISE = 4 * Number.EPSILON;
const FLOAT32_DIGITS = [6, 7];

/**
 * The short decimal that binary arithmetic just missed, as 59.699999999999996 misses 59.7. Text, `$numberDecimal` and
 * digits that no double prints are from a producer that has exact decimals, so each digit is meant.
 */
function withoutNoise(value: Value, { digits }: Decimal): Decimal | undefined {
  const text = numberText(value);
  const double = Number(text);
  const isDouble =
    value instanceof ExactNumber
      ? isSameNumber(text, double.toPrecision(17))
      : typeof value === 'number' || soleMember(value, '$numberDouble') !== undefined;
  if (!isDouble || digits.length < 15) return undefined;
  const near = double.toPrecision(MEANT_DIGITS);
  if (Math.abs(Number(near) - double) <= Math.abs(double) * NOISE) return parseDecimal(near);
  // A 32-bit float that was widened, as 19.99 is to 19.989999771118164.
  const narrow = FLOAT32_DIGITS.map((count) => double.toPrecision(count));
  return parseDecimal(narrow.find((each) => Math.fround(Number(each)) === double) ?? '');
}

/** Exact, but for a double's noise, or not at all. A precision of 0 means that the column states none. */
export function toDecimal(type: keyof typeof DIGITS, precision: number, scale: number): Converter {
  const { before, after } = precision > 0 ? { before: precision - scale, after: scale } : DIGITS[type];
  const name = precision > 0 ? `${type}(${precision}, ${scale})` : type;
  const outOfRange = new ConversionError(`is out of range for ${name}`);
  const tooFine = new ConversionError(`has more than the ${after} decimal places of ${name}`);
  // A BIGNUMERIC has room for the noise, but should agree with a NUMERIC on what the number is.
  const trustedPlaces = Math.min(after, DIGITS.NUMERIC.after);
  return (value) => {
    const given = parseDecimal(exactText(value));
    if (!given) return notANumber(value);
    const meant = scaleOf(given) > trustedPlaces ? withoutNoise(value, given) : undefined;
    const decimal = meant && scaleOf(meant) <= trustedPlaces ? meant : given;
    if (decimal.point > before) return outOfRange;
    if (scaleOf(decimal) > after) return tooFine;
    // A BIGNUMERIC is a 256-bit integer, which runs out part of the way through the numbers of 39 digits.
    if (decimal.point === DIGITS.BIGNUMERIC.before) {
      const units = shifted(decimal, after);
      if (BigInt.asIntN(256, units) !== units) return outOfRange;
    }
    return plainText(decimal);
  };
}

const BOOLEANS = new Map([
  ['true', true],
  ['1', true],
  ['false', false],
  ['0', false],
]);

export const toBool: Converter = (value) => {
  if (typeof value === 'boolean') return value;
  return BOOLEANS.get(numberText(value).toLowerCase()) ?? new ConversionError('is not true, false, 1 or 0');
};
