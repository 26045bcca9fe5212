// Google's size limits count a request as protocol buffers encode it.

export function varintBytes(value: number): number {
  let bytes = 1;
  for (let rest = value >>> 7; rest > 0; rest >>>= 7) bytes++;
  return bytes;
}

/** The size of a string, bytes or message field with so much content. Fields 1 to 15 have a tag of one byte. */
export function fieldBytes(content: number): number {
  return 1 + varintBytes(content) + content;
}

/** The most content that such a field can have in so many bytes. */
export function contentRoom(bytes: number): number {
  let content = bytes - 2;
  while (content > 0 && fieldBytes(content) > bytes) content--;
  return content;
}

const VARINT = 0;
const FIXED_64 = 1;
const LENGTH_DELIMITED = 2;
/** For text this short, a loop is quicker than a call into Node. */
const SHORT_TEXT = 16;
/** The most bytes that a character takes in UTF-8. */
const CHARACTER_BYTES = 4;

/**
 * Writes protocol buffers straight into one Buffer. protobufjs makes several objects for each field, which was most of
 * a worker's CPU. Node writes a lone surrogate as U+FFFD, so text is always valid UTF-8.
 */
export class Wire {
  buffer: Buffer;
  length = 0;

  constructor(space: number | Buffer) {
    this.buffer = typeof space === 'number' ? Buffer.allocUnsafe(space) : space;
  }

  /** Starts a field whose content, of so many bytes, follows. */
  open(field: number, bytes: number): this {
    this.#reserve(10);
    this.#varint(field * 8 + LENGTH_DELIMITED);
    this.#varint(bytes);
    return this;
  }

  /** Starts a field whose size is not known yet. Give the result to `end` once its content is written. */
  begin(field: number): number {
    return this.open(field, 0).length;
  }

  end(start: number): void {
    const bytes = this.length - start;
    const extra = varintBytes(bytes) - 1;
    this.#reserve(extra);
    if (extra > 0) this.buffer.copyWithin(start + extra, start, this.length);
    this.length = start - 1;
    this.#varint(bytes);
    this.length += bytes;
  }

  raw(source: Buffer, start = 0, end = source.length): this {
    this.#reserve(end - start);
    source.copy(this.buffer, this.length, start, end);
    this.length += end - start;
    return this;
  }

  bytes(field: number, value: Buffer): this {
    return this.open(field, value.length).raw(value);
  }

  text(field: number, value: string): this {
    if (this.#ascii(field, value)) return this;
    const bytes = Buffer.byteLength(value);
    this.open(field, bytes).#reserve(bytes);
    this.length += this.buffer.write(value, this.length);
    return this;
  }

  /** Leaves the length as it was if the text turns out not to be ASCII. Nearly all is, and then it need not be measured. */
  #ascii(field: number, value: string): boolean {
    const start = this.length;
    this.open(field, value.length).#reserve(value.length + CHARACTER_BYTES);
    const { buffer, length } = this;
    let isAscii = true;
    if (value.length > SHORT_TEXT)
      isAscii = buffer.write(value, length, value.length + CHARACTER_BYTES) === value.length;
    else {
      for (let index = 0; isAscii && index < value.length; index++) {
        const code = value.charCodeAt(index);
        isAscii = code < 128;
        buffer[length + index] = code;
      }
    }
    this.length = isAscii ? length + value.length : start;
    return isAscii;
  }

  /** An int64 or a bool. */
  integer(field: number, value: number | bigint): this {
    this.#reserve(15);
    this.#varint(field * 8 + VARINT);
    if (typeof value === 'number' && value >= 0) {
      this.#varint(value);
      return this;
    }
    let rest = BigInt.asUintN(64, BigInt(value));
    for (; rest > 127n; rest >>= 7n) this.buffer[this.length++] = Number(rest & 127n) | 128;
    this.buffer[this.length++] = Number(rest);
    return this;
  }

  double(field: number, value: number): this {
    this.#reserve(13);
    this.#varint(field * 8 + FIXED_64);
    this.length = this.buffer.writeDoubleLE(value, this.length);
    return this;
  }

  finish(): Buffer {
    return this.buffer.subarray(0, this.length);
  }

  #varint(value: number): void {
    let rest = value;
    // Division, since shifts stop at 32 bits.
    for (; rest > 0x7fffffff; rest = Math.floor(rest / 128)) this.buffer[this.length++] = (rest & 127) | 128;
    for (rest |= 0; rest > 127; rest >>= 7) this.buffer[this.length++] = (rest & 127) | 128;
    this.buffer[this.length++] = rest;
  }

  #reserve(bytes: number): void {
    if (this.length + bytes <= this.buffer.length) return;
    const old = this.buffer;
    this.buffer = Buffer.allocUnsafe(2 * (this.length + bytes));
    old.copy(this.buffer, 0, 0, this.length);
  }
}

/** A Wire made this much larger than its content never has to grow. */
export const WIRE_SLACK = 15;
