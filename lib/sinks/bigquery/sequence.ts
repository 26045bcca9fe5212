// _CHANGE_SEQUENCE_NUMBER is up to four unsigned 64-bit numbers in hexadecimal, which BigQuery compares from the left.
// https://cloud.google.com/bigquery/docs/change-data-capture#manage_custom_ordering
// BigQuery remembers each key's number, so a change to this encoding would misorder the changes to existing tables.
import { parseDecimal, shifted } from '../../decode/decimal.ts';
import { takesNumber } from './columns/convert.ts';
import { logPosition } from './columns/debezium.ts';
import { ConversionError, type Converter } from './columns/value.ts';

export const MAX_SECTIONS = 4;

interface SequenceType {
  sections: number;
  /** A signed integer in the order of the values. It takes a value as it goes on the wire. */
  rank(value: string): bigint;
}

const whole: SequenceType = { sections: 1, rank: BigInt };

function decimal(sections: number, scale: number): SequenceType {
  return {
    sections,
    rank(text) {
      const parsed = parseDecimal(text);
      if (!parsed) throw new Error('A decimal column has a value that is no decimal');
      return shifted(parsed, scale);
    },
  };
}

export const SEQUENCE_TYPES: Readonly<Record<string, SequenceType>> = {
  INT64: whole,
  TIMESTAMP: whole,
  DATE: whole,
  DATETIME: {
    sections: 1,
    rank: (text) => BigInt(Date.parse(`${text.slice(0, 10)}T${text.slice(11, 19)}Z`)) * 1000n + BigInt(text.slice(20)),
  },
  NUMERIC: decimal(2, 9),
  BIGNUMERIC: decimal(4, 38),
  STRING: { sections: 2, rank: (text) => logPosition(text.trim()) ?? 0n },
};

const NO_POSITION = new ConversionError('is neither a whole number nor a log position such as 0/16B3748');

/** Only in a sequence is `3/4` a log position, and there a STRING must be one. */
export function sequenceConverter(type: string, convert: Converter): Converter {
  if (type === 'STRING') {
    return (value) => {
      const cell = convert(value);
      return typeof cell === 'string' && logPosition(cell.trim()) === undefined ? NO_POSITION : cell;
    };
  }
  if (!takesNumber(type)) return convert;
  return (value) =>
    convert(typeof value === 'string' && /[/:]/.test(value) ? String(logPosition(value.trim()) ?? value) : value);
}

export const countSections = (types: readonly string[]): number =>
  types.reduce((sum, type) => sum + (SEQUENCE_TYPES[type]?.sections ?? 0), 0);

/** One value's sections. Adding half the range puts negative values below the others. */
export function toSections(type: string, value: string): string {
  const { sections, rank } = SEQUENCE_TYPES[type] ?? whole;
  const hex = (rank(value) + (1n << BigInt(sections * 64 - 1))).toString(16).toUpperCase();
  return hex.padStart(sections * 16, '0').replace(/.{16}(?=.)/g, '$&/');
}
