// Producers' clocks, in milliseconds.

const YEAR_1 = Date.parse('0001-01-01T00:00:00Z');
const YEAR_2000 = Date.UTC(2000, 0);
const YEAR_2200 = Date.UTC(2200, 0);
const YEAR_10000 = Date.UTC(10000, 0);

/** Undefined for a time that BigQuery cannot hold. */
export const plausibleMs = (ms: number): number | undefined => (ms >= YEAR_1 && ms < YEAR_10000 ? ms : undefined);

/** The digits that milliseconds, microseconds and nanoseconds have beyond a millisecond. */
const FINER_DIGITS = [0, 3, 6];

const divided = (value: number | bigint, digits: number) =>
  typeof value === 'bigint' ? Number(value / 10n ** BigInt(digits)) : Math.floor(value / 10 ** digits);

function finerDigits(value: number | bigint): number | undefined {
  return FINER_DIGITS.find((digits) => divided(value, digits) >= YEAR_2000 && divided(value, digits) < YEAR_2200);
}

/** AMQP counts in seconds, but producers often send a finer unit. At most one of those gives a date in our era. */
export function timestampMs(value: number | bigint): number | undefined {
  if (typeof value === 'number' && value >= 0 && value * 1000 < YEAR_10000) return Math.floor(value * 1000);
  const digits = finerDigits(value);
  return digits === undefined ? undefined : divided(value, digits);
}

/** ISO 8601 for a whole number, with its microseconds or nanoseconds if it has any. */
export function timestampText(value: number | bigint): string | undefined {
  const ms = timestampMs(value);
  if (ms === undefined) return undefined;
  const digits = finerDigits(value);
  const finer = digits
    ? String(value)
        .slice(-digits)
        .replace(/(000)+$/, '')
    : '';
  return `${new Date(ms).toISOString().slice(0, -1)}${finer}Z`;
}
