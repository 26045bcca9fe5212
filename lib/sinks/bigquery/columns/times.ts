// TIMESTAMP, DATE, DATETIME and TIME.
import { parseDecimal } from '../../../decode/decimal.ts';
import { countMicros, DAY_SECONDS, type Unit } from './epochs.ts';
import { timeOfDay } from './google-types.ts';
import { CLOCK, clockText, readInstant, sixPlaces, ZONE } from './instants.ts';
import { ConversionError, type Converter, numberText } from './value.ts';
import { offsetOf } from './zones.ts';

const TIME = new RegExp(`^${CLOCK}${ZONE}$`, 'i');

export function toTimestamp(unit?: Unit): Converter {
  return (value) => {
    const instant = readInstant(value, unit);
    if (instant instanceof ConversionError) return instant;
    const micros = instant.seconds * 1e6 + instant.micros;
    return Number.isSafeInteger(micros) ? micros : BigInt(instant.seconds) * 1_000_000n + BigInt(instant.micros);
  };
}

export function toDate(unit?: Unit): Converter {
  return (value) => {
    const instant = readInstant(value, unit);
    if (instant instanceof ConversionError) return instant;
    const days = Math.floor(instant.seconds / DAY_SECONDS);
    const localDays = Math.floor((instant.seconds + instant.offset) / DAY_SECONDS);
    return days === localDays ? days : new ConversionError('is one date in its own zone and another in UTC');
  };
}

/** Of a fixed width, so that the order of the texts is that of the times. */
function civilText(seconds: number, micros: number): string {
  const iso = new Date(seconds * 1000).toISOString();
  return `${iso.slice(0, 10)} ${iso.slice(11, 19)}.${String(micros).padStart(6, '0')}`;
}

export function toDatetime(unit?: Unit): Converter {
  return (value) => {
    const instant = readInstant(value, unit);
    return instant instanceof ConversionError ? instant : civilText(instant.seconds, instant.micros);
  };
}

/** Opening hours such as `09:00-17:00` have the form of one time with an offset. */
export function isSpan(text: string): boolean {
  const [, from = '', to = ''] = /(?:^| )([\d:]{5,8}) ?-([\d:]{5,8})$/.exec(text) ?? [];
  return from !== '' && from.length === to.length;
}

export function toTime(unit?: Unit): Converter {
  return (value) => {
    const text = Array.isArray(value) ? clockText(value, unit) : (timeOfDay(value) ?? numberText(value));
    if (text instanceof ConversionError) return text;
    const match = TIME.exec(text);
    if (!match) return sinceMidnight(text, unit);
    const [, hours, minutes, seconds = '00', fraction = '', sign] = match;
    if (!sign) return `${hours}:${minutes}:${seconds}.${sixPlaces(fraction)}`;
    if (isSpan(text)) return new ConversionError('may be two times of day, or one with its offset');
    // In UTC, as every other time is.
    const utc = offsetOf('+', hours, minutes, seconds) - offsetOf(sign, match[6], match[7], match[8]);
    return civilText(utc, Number(sixPlaces(fraction))).slice(11);
  };
}

function sinceMidnight(text: string, unit: Unit | undefined): string | ConversionError {
  const count = parseDecimal(text);
  if (!count) return new ConversionError('is not a time of day such as 17:30 or 17:30:05.25');
  if (!unit)
    return new ConversionError("is not a time of day such as 17:30; if it counts from midnight, set the column's unit");
  const micros = Number(countMicros(count, unit));
  if (micros < 0 || micros >= DAY_SECONDS * 1e6)
    return new ConversionError(`is not within a day, in ${unit} since midnight`);
  return civilText(Math.floor(micros / 1e6), micros % 1e6).slice(11);
}
