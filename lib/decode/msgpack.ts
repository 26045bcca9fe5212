// MessagePack. https://github.com/msgpack/msgpack/blob/master/spec.md
//
// @msgpack/msgpack turns bytes that are not UTF-8 into other text, lets a key overwrite another, hides the width of a
// float, and makes room for all that an array claims to hold. Checking those takes a whole reading, so this is the only one.
import { isUtf8 } from 'node:buffer';
import { defineFormat } from './format.ts';
import { MAX_DEPTH, MAX_VALUES, TOO_DEEP, TOO_MANY, Unreadable } from './limits.ts';
import { fromBytes, fromFloat, fromFloat32, fromInteger, fromTimestamp } from './scalars.ts';
import { ExactNumber, type Fields, type Value } from './value.ts';

const TIMESTAMP = -1;
/** MessagePack-CSharp puts a compressed message in extension 99, or in an array that begins with extension 98. */
const LZ4_BLOCK = 99;
const LZ4_BLOCK_ARRAY = 98;

const CUT_SHORT = 'The body is not MessagePack: it ends in the middle of a value.';
const LZ4 =
  "The body is compressed with MessagePack-CSharp's LZ4, which Millrace does not inflate. Turn that off in the producer.";

export const msgpack = defineFormat(true, (bytes) => {
  const reader = new Reader(bytes);
  const value = reader.value(0);
  if (reader.at < bytes.length) return { error: 'The body is not MessagePack: more bytes follow its first value.' };
  return { value, values: reader.values, hasSpecialNumber: reader.hasSpecialNumber };
});

const isMap = (first: number) => first >> 4 === 0x8 || first === 0xde || first === 0xdf;
const isArray = (first: number) => first >> 4 === 0x9 || first === 0xdc || first === 0xdd;

class Reader {
  at = 0;
  values = 0;
  hasSpecialNumber = false;
  readonly #bytes: Buffer;

  constructor(bytes: Buffer) {
    this.#bytes = bytes;
  }

  /** `depth` is how many arrays and maps lie around it. In each family of first bytes, the width doubles at each step. */
  value(depth: number): Value {
    const bytes = this.#bytes;
    const first = this.#unsigned(1);
    if (first <= 0x7f) return first;
    if (first <= 0x8f) return this.#map(first - 0x80, depth);
    if (first <= 0x9f) return this.#array(first - 0x90, depth);
    if (first <= 0xbf) return this.#text(first - 0xa0);
    if (first === 0xc0) return null;
    if (first === 0xc1) throw new Unreadable('The body is not MessagePack: a value begins with the unused byte c1.');
    if (first <= 0xc3) return first === 0xc3;
    if (first <= 0xc6) return fromBytes(this.#slice(this.#unsigned(1 << (first - 0xc4))));
    if (first <= 0xc9) return this.#extension(this.#unsigned(1 << (first - 0xc7)), depth);
    if (first === 0xca) return fromFloat32(bytes.readFloatBE(this.#take(4)));
    if (first === 0xcb) return fromFloat(bytes.readDoubleBE(this.#take(8)));
    if (first <= 0xce) return this.#unsigned(1 << (first - 0xcc));
    if (first === 0xcf) return this.#long(bytes.readBigUInt64BE(this.#take(8)));
    if (first <= 0xd2) return this.#signed(1 << (first - 0xd0));
    if (first === 0xd3) return this.#long(bytes.readBigInt64BE(this.#take(8)));
    if (first <= 0xd8) return this.#extension(1 << (first - 0xd4), depth);
    if (first <= 0xdb) return this.#text(this.#unsigned(1 << (first - 0xd9)));
    if (first <= 0xdd) return this.#array(this.#unsigned(2 << (first - 0xdc)), depth);
    if (first <= 0xdf) return this.#map(this.#unsigned(2 << (first - 0xde)), depth);
    return first - 0x100;
  }

  /** Moves past so many bytes, and returns where they began. */
  #take(length: number): number {
    this.at += length;
    if (this.at > this.#bytes.length) throw new Unreadable(CUT_SHORT);
    return this.at - length;
  }

  #slice(length: number): Buffer {
    return this.#bytes.subarray(this.#take(length), this.at);
  }

  #unsigned(width: number): number {
    return this.#bytes.readUIntBE(this.#take(width), width);
  }

  #signed(width: number): number {
    return this.#bytes.readIntBE(this.#take(width), width);
  }

  #long(long: bigint): Value {
    const integer = fromInteger(String(long));
    this.hasSpecialNumber ||= integer instanceof ExactNumber;
    return integer;
  }

  #text(length: number): string {
    const start = this.#take(length);
    const text = this.#bytes.toString('utf8', start, this.at);
    // Node writes U+FFFD for each fault, so only text that has one needs the slower check.
    if (text.includes('\ufffd') && !isUtf8(this.#bytes.subarray(start, this.at))) {
      throw new Unreadable('The body holds text that is not UTF-8. Send text as UTF-8, and bytes as the bin type.');
    }
    return text;
  }

  /** Holds an array or a map to the limits, before any of its members is made. */
  #open(members: number, depth: number): void {
    if (members > this.#bytes.length - this.at) throw new Unreadable(CUT_SHORT);
    this.values += members;
    if (this.values > MAX_VALUES) throw new Unreadable(TOO_MANY.error);
    if (depth >= MAX_DEPTH) throw new Unreadable(TOO_DEEP.error);
  }

  #array(length: number, depth: number): Value[] {
    this.#open(length, depth);
    const array = new Array<Value>(length);
    for (let index = 0; index < length; index++) array[index] = this.value(depth + 1);
    return array;
  }

  #map(size: number, depth: number): Fields {
    this.#open(size, depth);
    const fields: Fields = {};
    for (let left = size; left > 0; left--) {
      const key = this.#key(depth + 1);
      if (Object.hasOwn(fields, key))
        throw new Unreadable('The body has a map with two keys that are the same as text.');
      const value = this.value(depth + 1);
      // An assignment to this key would set the prototype.
      if (key !== '__proto__') fields[key] = value;
      else Object.defineProperty(fields, key, { value, enumerable: true, writable: true, configurable: true });
    }
    return fields;
  }

  #key(depth: number): string {
    const first = this.#bytes[this.at] ?? 0;
    if (isMap(first) || isArray(first)) throw new Unreadable('The body has a map with an array or a map as a key.');
    // Ruby's binary strings and Python's bytes arrive as bin, though as keys they are names.
    if (first >= 0xc4 && first <= 0xc6) return this.#text(this.#unsigned(1 << (this.#unsigned(1) - 0xc4)));
    const key = this.value(depth);
    return key instanceof ExactNumber ? key.text : String(key);
  }

  #extension(length: number, depth: number): string {
    const type = this.#signed(1);
    const data = this.#slice(length);
    if ((type === LZ4_BLOCK && depth === 0) || (type === LZ4_BLOCK_ARRAY && depth === 1)) throw new Unreadable(LZ4);
    if (type !== TIMESTAMP) {
      throw new Unreadable(`The body holds the MessagePack extension type ${type}, which Millrace does not read.`);
    }
    const time = timestampOf(data);
    if (typeof time !== 'string')
      throw new Unreadable('The body holds a MessagePack timestamp that is not a valid time.');
    return time;
  }
}

function timestampOf(data: Buffer): Value | undefined {
  if (data.length === 4) return fromTimestamp(data.readUInt32BE(), 0);
  // 30 bits of nanoseconds, and then 34 of seconds.
  if (data.length === 8) return fromTimestamp(data.readUIntBE(3, 5) % 2 ** 34, data.readUInt32BE() >>> 2);
  if (data.length === 12) return fromTimestamp(Number(data.readBigInt64BE(4)), data.readUInt32BE());
  return undefined;
}
