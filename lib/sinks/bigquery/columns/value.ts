// What converters take and what they give.
import { CodedNumber, ExactNumber, type Fields, isContainer, type Value } from '../../../decode/value.ts';

export { ExactNumber, type Fields, isContainer, type Value };

/**
 * A column's value as the Storage Write API takes it; undefined is null. A TIMESTAMP is microseconds and a DATE is days.
 * A list holds an array's elements, a record's fields in order, or a range's two ends.
 */
export type Cell = undefined | boolean | number | bigint | string | Buffer | Cell[];

/** Returned, not thrown: a producer may get every message wrong, and a stack trace costs more than a row. */
export class ConversionError {
  /** Continues a sentence that begins with the value. */
  readonly why: string;

  constructor(why: string) {
    this.why = why;
  }
}

export type Converter = (value: NonNullable<Value>) => Cell | ConversionError;

export function isFields(value: Value | undefined): value is Fields {
  return isContainer(value) && !Array.isArray(value);
}

/** The text of a number, or of a string that may hold one. */
export function numberText(value: Value): string {
  if (typeof value === 'string') return value.trim();
  if (typeof value === 'number') return String(value);
  return value instanceof ExactNumber ? value.text : (wrappedNumber(value) ?? '');
}

/** The value at `key`, if this is an object with no other key. */
export function soleMember(value: Value, key: string): Value | undefined {
  return isFields(value) && Object.hasOwn(value, key) && Object.keys(value).length === 1 ? value[key] : undefined;
}

const NUMBER_WRAPPERS = ['$numberLong', '$numberInt', '$numberDouble', '$numberDecimal'];

/** The text of a number in MongoDB's Extended JSON. */
export function wrappedNumber(value: Value): string | undefined {
  for (const key of NUMBER_WRAPPERS) {
    const inner = soleMember(value, key);
    if (inner !== undefined && !isContainer(inner)) return numberText(inner);
  }
  return undefined;
}

export function shorten(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length)}…` : text;
}

const SHOWN_LENGTH = 40;

/** Names a value at the start of a sentence. */
export function show(value: Value): string {
  if (isContainer(value)) return Array.isArray(value) ? 'The array' : 'The object';
  if (value instanceof CodedNumber) return show(value.text);
  if (typeof value === 'string') return `"${shorten(value, SHOWN_LENGTH)}"`;
  return shorten(value instanceof ExactNumber ? value.text : String(value), SHOWN_LENGTH);
}
