// Times that are a count of some unit. Sums are exact, since nanoseconds and ticks are far past 2^53.
import type { Decimal } from '../../../decode/decimal.ts';

export const DAY_SECONDS = 86_400;

export const UNITS = ['days', 'seconds', 'milliseconds', 'microseconds', 'nanoseconds', 'ticks'] as const;
export type Unit = (typeof UNITS)[number];

/** Each unit is `factor` times ten to the power of `shift` microseconds. A tick is .NET's. */
const SIZES: Record<Unit, { factor: bigint; shift: number }> = {
  days: { factor: 864n, shift: 8 },
  seconds: { factor: 1n, shift: 6 },
  milliseconds: { factor: 1n, shift: 3 },
  microseconds: { factor: 1n, shift: 0 },
  nanoseconds: { factor: 1n, shift: -3 },
  ticks: { factor: 1n, shift: -1 },
};
/** No time has more digits before its point, and zeros after it make no difference past so many. */
const MAX_POINT = 30;

/** Rounded down, as a time in text is when its last digits are cut. */
export function countMicros({ negative, digits, point }: Decimal, unit: Unit): bigint {
  const { factor, shift } = SIZES[unit];
  const count = BigInt(negative ? `-${digits}` : digits) * factor;
  const places = Math.max(-MAX_POINT, Math.min(point, MAX_POINT)) - digits.length + shift;
  if (places >= 0) return count * 10n ** BigInt(places);
  const divisor = 10n ** BigInt(-places);
  return (negative ? count - divisor + 1n : count) / divisor;
}

/**
 * A unit is guessed only if it gives one of these years. Around them lie the values that mislead: the year 9999 in one
 * unit is 1978 in the next, today's ticks are 1990 in nanoseconds, and the largest tick is 2069.
 */
const FIRST_SECOND = Date.UTC(2000, 0) / 1000;
const END_SECOND = Date.UTC(2060, 0) / 1000;
const PER_SECOND = [
  ['seconds', 1],
  ['milliseconds', 1e3],
  ['microseconds', 1e6],
  ['nanoseconds', 1e9],
] as const;
const COMPACT_HOUR = /^20\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])([01]\d|2[0-3])$/;
const YEAR_SECONDS = 365 * DAY_SECONDS;

export function guessUnit(count: number): Unit | undefined {
  // 2026030405 is an hour of 4 March 2026, or a second of 2034. That stops being a doubt once 2034 is near.
  const inDoubt = count >= 2e9 && count < 2.1e9 && COMPACT_HOUR.test(String(count));
  if (inDoubt && count > Date.now() / 1000 + YEAR_SECONDS) return undefined;
  for (const [unit, size] of PER_SECOND) if (count >= FIRST_SECOND * size && count < END_SECOND * size) return unit;
  return undefined;
}
