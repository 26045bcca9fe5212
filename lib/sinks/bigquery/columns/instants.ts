// Reads an instant from any of the forms that producers give it.
// Date.parse is avoided: it guesses at 03/04/2026, takes 30 February, and reads a time with no zone as local.
import { parseDecimal } from '../../../decode/decimal.ts';
import { countMicros, DAY_SECONDS, guessUnit, type Unit } from './epochs.ts';
import { wrappedTimestamp } from './extended-json.ts';
import { dateTime } from './google-types.ts';
import { asIso } from './time-texts.ts';
import { ConversionError, type Fields, isFields, numberText, soleMember, type Value } from './value.ts';
import { offsetIn, offsetOf } from './zones.ts';

const FIRST_SECOND = -62_135_596_800;
const LAST_SECOND = 253_402_300_799;
/** The calendar repeats after 400 years, which gets around Date.UTC reading the year 26 as 1926. */
const CYCLE = { years: 400, days: 146_097 };

export const CLOCK = String.raw`([01]\d|2[0-3]):([0-5]\d)(?::([0-5]\d)(?:[.,](\d+))?)?`;
// An offset has seconds in the years before a place took up standard time.
export const ZONE = String.raw`(?: ?(?:Z|UTC|GMT|([+-])([01]\d|2[0-3])(?::?([0-5]\d)(?::?([0-5]\d))?)?))?`;
const ISO = new RegExp(String.raw`^(\d{4})-(\d\d)-(\d\d)(?:[T ]${CLOCK}${ZONE})?$`, 'i');
/** The milliseconds are in UTC, whatever zone follows them. */
const MICROSOFT = /^\\?\/Date\((-?\d+)(?:([+-])(\d\d)(\d\d))?\)\\?\/$/;
/** The keys for seconds and nanoseconds in Protobuf, Firestore's two clients, Java's Instant and Rust's SystemTime. */
const PAIRS = [
  ['seconds', 'nanos'],
  ['seconds', 'nanoseconds'],
  ['_seconds', '_nanoseconds'],
  ['epochSecond', 'nano'],
  ['secs_since_epoch', 'nanos_since_epoch'],
] as const;

const NOT_A_TIME = new ConversionError('is not a time such as 2026-03-04T05:06:07Z, nor an epoch time');
const OUT_OF_RANGE = new ConversionError('is outside the years 1 to 9999');
const NO_UNIT = new ConversionError(
  "is not clearly an epoch time in one unit; set the column's unit to days, seconds, milliseconds, microseconds, nanoseconds or ticks",
);
const NO_FRACTION_UNIT = new ConversionError(
  "ends in a number that may be milliseconds or nanoseconds; set the column's unit to one of them",
);

interface Instant {
  /** Since 1970, in UTC. */
  seconds: number;
  micros: number;
  /** The seconds by which the producer's zone is ahead. */
  offset: number;
}

type Read = Instant | ConversionError;

/** `unit` is for a bare count. Every other form says what it means. */
export function readInstant(value: Value, unit: Unit | undefined): Read {
  const text = numberText(value);
  if (text !== '') return readIso(text) ?? readCount(text, unit) ?? readOtherText(text);
  if (Array.isArray(value)) return readArray(value, unit);
  return isFields(value) ? readObject(value) : NOT_A_TIME;
}

function at(seconds: number, micros: number, offset: number): Read {
  return seconds < FIRST_SECOND || seconds > LAST_SECOND ? OUT_OF_RANGE : { seconds, micros, offset };
}

function readIso(text: string): Read | undefined {
  const match = ISO.exec(text);
  if (!match) return undefined;
  const [, year, month, day, hours = 0, minutes = 0, whole = 0, fraction] = match;
  const days = daysSince1970(Number(year), Number(month), Number(day));
  if (days === undefined) return new ConversionError('is not a date in the calendar');
  const offset = offsetOf(match[8], match[9], match[10], match[11]);
  const seconds = days * DAY_SECONDS + Number(hours) * 3600 + Number(minutes) * 60 + Number(whole) - offset;
  return at(seconds, fraction ? Number(sixPlaces(fraction)) : 0, offset);
}

function readCount(text: string, stated: Unit | undefined, offset = 0): Read | undefined {
  const decimal = parseDecimal(text);
  if (!decimal) return undefined;
  const unit = stated ?? (decimal.digits === '' ? 'seconds' : guessUnit(Number(text)));
  if (!unit) return NO_UNIT;
  const total = countMicros(decimal, unit);
  const micros = ((total % 1_000_000n) + 1_000_000n) % 1_000_000n;
  // Ticks count from the year 1.
  const origin = unit === 'ticks' ? FIRST_SECOND : 0;
  return at(origin + Number((total - micros) / 1_000_000n), Number(micros), offset);
}

function readOtherText(text: string): Read {
  const [, count, sign, hours, minutes] = MICROSOFT.exec(text) ?? [];
  const read = count ? readCount(count, 'milliseconds', offsetOf(sign, hours, minutes)) : readIso(asIso(text) ?? '');
  return read ?? NOT_A_TIME;
}

/** Jackson's LocalDate is [year, month, day], and its LocalDateTime goes on as a LocalTime. */
function readArray(parts: Value[], unit: Unit | undefined): Read {
  const date = parts.slice(0, 3);
  if (date.length < 3 || !date.every(isCount)) return NOT_A_TIME;
  const clock = parts.length > 3 ? clockText(parts.slice(3), unit) : '00:00';
  if (clock instanceof ConversionError) return clock;
  const [year, month, day] = date.map(twoDigits);
  // A year needs its four digits, or the time of day [5, 6, 7] would pass for a date.
  return readIso(`${year}-${month}-${day}T${clock}`) ?? NOT_A_TIME;
}

const isCount = (value: Value): value is number => typeof value === 'number' && Number.isInteger(value) && value >= 0;
const twoDigits = (count: number) => String(count).padStart(2, '0');

/**
 * Jackson's LocalTime is [hour, minute, second, fraction], less the last two where they are 0. The fraction is in
 * nanoseconds, or in milliseconds with WRITE_DATE_TIMESTAMPS_AS_NANOSECONDS off. The text is empty for any other array.
 */
export function clockText(parts: Value[], unit: Unit | undefined): string | ConversionError {
  if (parts.length < 2 || parts.length > 4 || !parts.every(isCount)) return '';
  const [hours = 0, minutes = 0, seconds = 0, fraction = 0] = parts;
  if (fraction > 0 && fraction < 1000 && unit !== 'milliseconds' && unit !== 'nanoseconds') return NO_FRACTION_UNIT;
  const places = unit === 'milliseconds' && fraction < 1000 ? 3 : 9;
  if (fraction >= 1e9) return '';
  return `${[hours, minutes, seconds].map(twoDigits).join(':')}.${String(fraction).padStart(places, '0')}`;
}

function readObject(fields: Fields): Read {
  const date = soleMember(fields, '$date');
  if (date !== undefined) return readIso(numberText(date)) ?? readCount(numberText(date), 'milliseconds') ?? NOT_A_TIME;
  const timestamp = wrappedTimestamp(fields);
  if (timestamp) return at(timestamp.seconds, 0, 0);
  const civil = dateTime(fields);
  if (civil) return readCivil(civil.local, civil.offset, civil.zone);

  const keys = Object.keys(fields);
  const pair = PAIRS.find((names) => keys.every((key) => names.some((name) => name === key)));
  if (!pair) return NOT_A_TIME;
  // Protobuf leaves out nanoseconds that are 0, and may have the seconds in a string.
  const [seconds, nanos] = [numberText(fields[pair[0]] ?? null), numberText(fields[pair[1]] ?? 0)];
  if (!/^-?\d+$/.test(seconds) || !/^\d{1,9}$/.test(nanos)) return NOT_A_TIME;
  return at(Number(seconds), Math.floor(Number(nanos) / 1000), 0);
}

function readCivil(text: string, duration: Value, zone: Value): Read {
  const local = readIso(text) ?? NOT_A_TIME;
  if (local instanceof ConversionError || (duration === null && zone === null)) return local;
  let offset: number | ConversionError = NOT_A_TIME;
  if (typeof zone === 'string') offset = offsetIn(zone, local.seconds);
  else if (typeof duration === 'string' && /^-?\d{1,5}s$/.test(duration)) offset = Number.parseInt(duration, 10);
  return offset instanceof ConversionError ? offset : at(local.seconds - offset, local.micros, offset);
}

function daysSince1970(year: number, month: number, day: number): number | undefined {
  if (month < 1 || month > 12 || day < 1) return undefined;
  const ms = Date.UTC(year + CYCLE.years, month - 1, day);
  if (day > 28 && ms >= Date.UTC(year + CYCLE.years, month, 1)) return undefined;
  return ms / (1000 * DAY_SECONDS) - CYCLE.days;
}

/** BigQuery keeps microseconds. */
export function sixPlaces(fraction: string): string {
  return fraction.slice(0, 6).padEnd(6, '0');
}
