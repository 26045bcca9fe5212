// Reads AMQP 1.0's encoding, in which a stream stores every message: section 1.6 of its specification. Each value keeps
// its type and its bytes, since what the broker makes of it for AMQP 0-9-1 depends on them.

export type Value =
  | { type: 'null' }
  | { type: 'boolean'; value: boolean }
  | { type: 'number'; value: number }
  | { type: 'long' | 'ulong' | 'timestamp'; value: bigint }
  | { type: 'string' | 'symbol' | 'binary' | 'uuid'; value: Buffer }
  /** A map's keys and values alternate. */
  | { type: 'list' | 'map'; value: Value[] }
  /** A decimal, a character, a described value, or a number that is not finite. */
  | { type: 'other' };

/** By the high four bits of a type's code: its width, or from 0xa on the width of its size. */
const WIDTHS = [0, 0, 0, 0, 0, 1, 2, 4, 8, 16, 1, 4, 1, 4, 1, 4];
const TEXT_TYPES = ['binary', 'string', undefined, 'symbol'] as const;
/** An array of nulls takes no bytes for its members, so its size is no limit on their number. */
const MAX_VALUES = 200_000;
const DESCRIBED = 0;

const number = (value: number): Value => (Number.isFinite(value) ? { type: 'number', value } : { type: 'other' });

const FIXED: Record<number, (bytes: Buffer) => Value> = {
  64: () => ({ type: 'null' }),
  65: () => ({ type: 'boolean', value: true }),
  66: () => ({ type: 'boolean', value: false }),
  67: () => number(0),
  68: () => ({ type: 'ulong', value: 0n }),
  69: () => ({ type: 'list', value: [] }),
  80: (bytes) => number(bytes.readUInt8()),
  81: (bytes) => number(bytes.readInt8()),
  82: (bytes) => number(bytes.readUInt8()),
  83: (bytes) => ({ type: 'ulong', value: BigInt(bytes.readUInt8()) }),
  84: (bytes) => number(bytes.readInt8()),
  85: (bytes) => ({ type: 'long', value: BigInt(bytes.readInt8()) }),
  86: (bytes) => ({ type: 'boolean', value: bytes.readUInt8() !== 0 }),
  96: (bytes) => number(bytes.readUInt16BE()),
  97: (bytes) => number(bytes.readInt16BE()),
  112: (bytes) => number(bytes.readUInt32BE()),
  113: (bytes) => number(bytes.readInt32BE()),
  114: (bytes) => number(bytes.readFloatBE()),
  128: (bytes) => ({ type: 'ulong', value: bytes.readBigUInt64BE() }),
  129: (bytes) => ({ type: 'long', value: bytes.readBigInt64BE() }),
  130: (bytes) => number(bytes.readDoubleBE()),
  131: (bytes) => ({ type: 'timestamp', value: bytes.readBigInt64BE() }),
  152: (value) => ({ type: 'uuid', value }),
};

/** Its methods throw if the bytes are not of that encoding. */
export class ValueReader {
  at = 0;
  readonly #bytes: Buffer;
  #values = 0;

  constructor(bytes: Buffer) {
    this.#bytes = bytes;
  }

  /** What the next value is described as. */
  descriptor(): Value {
    if (this.#uint(1) !== DESCRIBED) throw new TypeError('A section has no descriptor.');
    return this.value();
  }

  value(): Value {
    return this.#constructorOf()();
  }

  /** Reads a type, and returns how to read a value of it. */
  #constructorOf(): () => Value {
    const code = this.#uint(1);
    if (code !== DESCRIBED) return () => this.#ofType(code);
    this.value();
    const read = this.#constructorOf();
    return () => read() && { type: 'other' };
  }

  #ofType(code: number): Value {
    if (code < 0x40 || ++this.#values > MAX_VALUES) throw new TypeError('A value cannot be read.');
    const width = WIDTHS[code >> 4] ?? 0;
    if (code < 0xa0) {
      const bytes = this.#take(width);
      return FIXED[code]?.(bytes) ?? { type: 'other' };
    }
    const size = this.#uint(width);
    if (code < 0xc0) {
      const [type, value] = [TEXT_TYPES[code & 15], this.#take(size)];
      return type ? { type, value } : { type: 'other' };
    }
    const count = this.#uint(width);
    const member = code < 0xe0 ? () => this.value() : this.#constructorOf();
    const value: Value[] = [];
    while (value.length < count) value.push(member());
    return { type: code & 1 ? 'map' : 'list', value };
  }

  #uint(width: number): number {
    this.at += width;
    return this.#bytes.readUIntBE(this.at - width, width);
  }

  #take(length: number): Buffer {
    this.at += length;
    if (this.at > this.#bytes.length) throw new RangeError('A value is cut short.');
    return this.#bytes.subarray(this.at - length, this.at);
  }
}
