// How the binary formats' scalars become values. The forms are those of Protobuf's JSON, which typed columns read.
import { ExactNumber, type Value } from './value.ts';

export const fromFloat = (number: number): Value => (Number.isFinite(number) ? number : String(number));

/** 19.99, where the nearest double to the 32-bit float is 19.989999771118164. */
export function fromFloat32(float: number): Value {
  const candidates = [6, 7, 8, 9].map((digits) => Number(float.toPrecision(digits)));
  return fromFloat(candidates.find((each) => Math.fround(each) === float) ?? float);
}

export function fromInteger(digits: string): number | ExactNumber {
  const number = Number(digits);
  return Number.isSafeInteger(number) ? number : new ExactNumber(digits);
}

export const fromBytes = (bytes: Uint8Array): string => Buffer.from(bytes).toString('base64');

/** `.25` for 250,000,000, and nothing for 0. */
export const fractionOf = (nanos: number): string => `.${String(nanos).padStart(9, '0')}`.replace(/\.?0*$/, '');

/** RFC 3339 text, or the two numbers if they are no time. */
export function fromTimestamp(seconds: number, nanos: number): Value {
  const iso = new Date(seconds * 1000).toJSON();
  return iso && nanos >= 0 && nanos < 1e9 ? `${iso.slice(0, -5)}${fractionOf(nanos)}Z` : { seconds, nanos };
}
