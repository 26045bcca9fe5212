// Numbers that a double would alter, on their way into a transform and out again.
import { CodedNumber, ExactNumber, type Value } from '../decode/value.ts';

const { rawJSON } = JSON as unknown as { rawJSON(text: string): unknown };

/** In arithmetic it is the nearest double. As text or JSON it has all its digits. */
class LongDecimal extends Number {
  readonly #text: string;

  constructor(text: string) {
    super(text);
    this.#text = text;
  }

  override toString(): string {
    return this.#text;
  }

  toJSON(): unknown {
    return rawJSON(this.#text);
  }
}

export function withBigInts(value: Value): unknown {
  if (value instanceof ExactNumber)
    return /^-?\d+$/.test(value.text) ? BigInt(value.text) : new LongDecimal(value.text);
  if (value instanceof CodedNumber) return value.text;
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map(withBigInts);
  return Object.fromEntries(Object.entries(value).map(([key, member]) => [key, withBigInts(member)]));
}

/** For the whole process, so that the user's own `JSON.stringify` takes them too. */
export function letJsonWriteBigInts(): void {
  function toJSON(this: bigint): unknown {
    return rawJSON(String(this));
  }
  Object.defineProperty(BigInt.prototype, 'toJSON', { value: toJSON, writable: true, configurable: true });
}
