// Writes frames, with every value that read-properties.ts can give.
import type { MessageProperties } from 'amqplib';
import { FRAME_END } from './frame-reader.ts';
import type { Table } from './headers.ts';
import { encodingOf, stringLength } from './strings.ts';

const FIRST_BYTES = 512;

/** In the order of their flags, from the highest bit down. */
const PROPERTIES = [
  'contentType',
  'contentEncoding',
  'headers',
  'deliveryMode',
  'priority',
  'correlationId',
  'replyTo',
  'expiration',
  'messageId',
  'timestamp',
  'type',
  'userId',
  'appId',
  'clusterId',
] as const;

/** The narrowest is used, so that a copy is no larger than its original. */
const SIGNED_TYPES = [
  { type: 'b', bytes: 1, limit: 2 ** 7 },
  { type: 's', bytes: 2, limit: 2 ** 15 },
  { type: 'I', bytes: 4, limit: 2 ** 31 },
];

/** A table or an array that is being written. An array has no keys. */
interface Container {
  members: Table;
  keys: string[] | undefined;
  count: number;
  next: number;
  start: number;
}

export class FrameWriter {
  #bytes = Buffer.allocUnsafe(FIRST_BYTES);
  #at = 0;

  frame(type: number, channel: number, writePayload: () => void): void {
    const start = this.uint(type, 1).uint(channel, 2).#beginSized();
    writePayload();
    this.#endSized(start);
    this.uint(FRAME_END, 1);
  }

  finish(): Buffer {
    return this.#bytes.subarray(0, this.#at);
  }

  /** Throws if the value is out of range. */
  uint(value: number, bytes: number): this {
    this.#at = this.#room(bytes).writeUIntBE(value, this.#at, bytes);
    return this;
  }

  uint64(value: number | bigint): this {
    this.#at = this.#room(8).writeBigUInt64BE(BigInt(value), this.#at);
    return this;
  }

  shortString(string: string): this {
    return this.#string(string, 1);
  }

  raw(bytes: Buffer): this {
    this.#at += bytes.copy(this.#room(bytes.length), this.#at);
    return this;
  }

  properties(properties: Partial<MessageProperties>): this {
    const flagsAt = this.#at;
    this.uint(0, 2);
    let flags = 0;
    for (const [index, name] of PROPERTIES.entries()) {
      const value = properties[name];
      if (value === undefined) continue;
      flags |= 0x8000 >> index;
      if (name === 'headers') this.#table(value);
      else if (name === 'timestamp') this.uint64(value);
      else if (name === 'deliveryMode' || name === 'priority') this.uint(value, 1);
      else this.shortString(value);
    }
    this.#bytes.writeUInt16BE(flags, flagsAt);
    return this;
  }

  /** Without recursion, since a frame has room for tens of thousands of levels. */
  #table(table: Table): void {
    const stack = [this.#open(table)];
    for (let open = stack.at(-1); open; open = stack.at(-1)) {
      if (open.next === open.count) {
        this.#endSized(open.start);
        stack.pop();
        continue;
      }
      const index = open.next++;
      const key = open.keys?.[index];
      const value = open.members[key ?? index];
      if (value === undefined) continue;
      if (key !== undefined) this.shortString(key);
      const inner = this.#value(value);
      if (inner) stack.push(inner);
    }
  }

  #open(members: object): Container {
    const start = this.#beginSized();
    if (Array.isArray(members))
      return { members: members as never, keys: undefined, count: members.length, next: 0, start };
    const keys: string[] = [];
    // amqplib hands over the caller's headers as the prototype of an empty object.
    for (const key in members) keys.push(key);
    return { members: members as Table, keys, count: keys.length, next: 0, start };
  }

  /** A table or an array comes back with its members still to be written. */
  #value(value: unknown): Container | undefined {
    if (typeof value === 'string') this.#type('S').#string(value, 4);
    else if (typeof value === 'number' || typeof value === 'bigint') this.#number(value);
    else if (typeof value === 'boolean') this.#type('t').uint(Number(value), 1);
    else if (value === null) this.#type('V');
    else if (Buffer.isBuffer(value)) this.#type('x').uint(value.length, 4).raw(value);
    else if (Array.isArray(value)) return this.#type('A').#open(value);
    else return this.#object(value as Table);
    return undefined;
  }

  #object(object: Table): Container | undefined {
    const { '!': type, value } = object;
    if (type === undefined) return this.#type('F').#open(object);
    if (type === 'table') return this.#type('F').#open(value as Table);
    if (type === 'timestamp') this.#type('T').uint64(value as number | bigint);
    else if (type === 'decimal') {
      const { places, digits } = value as { places: number; digits: number };
      this.#type('D').uint(places, 1).uint(digits, 4);
    } else throw new TypeError(`A header has the unknown type ${String(type)}`);
    return undefined;
  }

  #number(value: number | bigint): void {
    // An integer this large would have been read as a bigint, so this was a double, however whole it is.
    if (typeof value === 'number' && (!Number.isSafeInteger(value) || Object.is(value, -0))) {
      this.#at = this.#type('d').#room(8).writeDoubleBE(value, this.#at);
      return;
    }
    const narrow = SIGNED_TYPES.find(({ limit }) => value >= -limit && value < limit);
    const bytes = this.#type(narrow?.type ?? 'l').#room(8);
    this.#at = narrow
      ? bytes.writeIntBE(Number(value), this.#at, narrow.bytes)
      : bytes.writeBigInt64BE(BigInt(value), this.#at);
  }

  #type(letter: string): this {
    return this.uint(letter.charCodeAt(0), 1);
  }

  #string(string: string, lengthBytes: number): this {
    const length = stringLength(string);
    this.uint(length, lengthBytes);
    this.#at += this.#room(length).write(string, this.#at, length, encodingOf(string));
    return this;
  }

  /** Leaves room for the size of what follows, and returns where that starts. */
  #beginSized(): number {
    return this.uint(0, 4).#at;
  }

  #endSized(start: number): void {
    this.#bytes.writeUInt32BE(this.#at - start, start - 4);
  }

  #room(length: number): Buffer {
    const needed = this.#at + length;
    if (needed > this.#bytes.length) {
      const larger = Buffer.allocUnsafe(Math.max(needed, 2 * this.#bytes.length));
      this.#bytes.copy(larger, 0, 0, this.#at);
      this.#bytes = larger;
    }
    return this.#bytes;
  }
}
