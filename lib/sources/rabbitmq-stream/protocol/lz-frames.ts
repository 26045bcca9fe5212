// Inflates Snappy and LZ4, which Node lacks, in the framings that RabbitMQ's stream clients write:
// https://github.com/google/snappy/blob/main/framing_format.txt and https://github.com/lz4/lz4/tree/dev/doc
// Both are runs of literal bytes and copies of earlier output. Their checksums are not verified.

const SNAPPY_MAGIC = 'ff060000734e61507059';
const [SNAPPY_COMPRESSED, SNAPPY_STORED, SNAPPY_SKIPPABLE] = [0, 1, 0x80];
const LZ4_MAGIC = 0x184d2204;
const [LZ4_DICTIONARY, LZ4_CONTENT_CHECKSUM, LZ4_CONTENT_SIZE, LZ4_BLOCK_CHECKSUM] = [1, 4, 8, 16];
const CHECKSUM_BYTES = 4;

const damaged = () => new Error('it is damaged');

class Input {
  readonly #bytes: Buffer;
  #at = 0;

  constructor(bytes: Buffer) {
    this.#bytes = bytes;
  }

  get hasMore(): boolean {
    return this.#at < this.#bytes.length;
  }

  uint(width: number): number {
    return this.#bytes.readUIntLE(this.#pass(width), width);
  }

  take(length: number): Buffer {
    return this.#bytes.subarray(this.#pass(length), this.#at);
  }

  #pass(length: number): number {
    this.#at += length;
    if (this.#at > this.#bytes.length) throw damaged();
    return this.#at - length;
  }
}

/** Throws a `RangeError` rather than grow past its limit. */
class Output {
  length = 0;
  readonly #limit: number;
  #bytes = Buffer.alloc(0);

  constructor(limit: number) {
    this.#limit = limit;
  }

  get bytes(): Buffer {
    return this.#bytes.subarray(0, this.length);
  }

  add(literal: Buffer): void {
    this.#makeRoom(literal.length);
    this.length += literal.copy(this.#bytes, this.length);
  }

  /** A byte at a time, since a copy may overlap what it writes. */
  repeat(distance: number, length: number): void {
    if (distance === 0 || distance > this.length) throw damaged();
    this.#makeRoom(length);
    const [bytes, end] = [this.#bytes, this.length + length];
    for (let at = this.length; at < end; at++) bytes[at] = bytes[at - distance] ?? 0;
    this.length = end;
  }

  #makeRoom(more: number): void {
    const needed = this.length + more;
    if (needed > this.#limit) throw new RangeError('It is too large.');
    if (needed > this.#bytes.length) this.#bytes = Buffer.concat([this.bytes], Math.min(this.#limit, 2 * needed));
  }
}

function snappyBlock(input: Input, output: Output): void {
  let end = output.length;
  for (let scale = 1, byte = 0x80; byte >= 0x80; scale *= 0x80) {
    byte = input.uint(1);
    end += (byte & 0x7f) * scale;
  }
  while (input.hasMore) {
    const tag = input.uint(1);
    const [kind, size] = [tag & 3, tag >> 2];
    if (kind === 0) output.add(input.take(1 + (size < 60 ? size : input.uint(size - 59))));
    else if (kind === 1) output.repeat(((size >> 3) << 8) + input.uint(1), 4 + (size & 7));
    else output.repeat(input.uint(kind === 2 ? 2 : 4), 1 + size);
  }
  if (output.length !== end) throw damaged();
}

export function inflateSnappy(bytes: Buffer, limit: number): Buffer {
  if (bytes.toString('hex', 0, 10) !== SNAPPY_MAGIC) throw new Error("it is not in Snappy's framed format");
  const [input, output] = [new Input(bytes), new Output(limit)];
  while (input.hasMore) {
    const type = input.uint(1);
    const data = input.take(input.uint(3)).subarray(CHECKSUM_BYTES);
    if (type === SNAPPY_COMPRESSED) snappyBlock(new Input(data), output);
    else if (type === SNAPPY_STORED) output.add(data);
    else if (type < SNAPPY_SKIPPABLE) throw damaged();
  }
  return output.bytes;
}

function lz4Block(input: Input, output: Output): void {
  const lengthFrom = (nibble: number) => {
    let length = nibble;
    for (let byte = nibble === 15 ? 255 : 0; byte === 255; length += byte) byte = input.uint(1);
    return length;
  };
  while (input.hasMore) {
    const token = input.uint(1);
    output.add(input.take(lengthFrom(token >> 4)));
    if (input.hasMore) output.repeat(input.uint(2), 4 + lengthFrom(token & 15));
  }
}

export function inflateLz4(bytes: Buffer, limit: number): Buffer {
  const [input, output] = [new Input(bytes), new Output(limit)];
  while (input.hasMore) {
    if (input.uint(4) !== LZ4_MAGIC) throw new Error("it is not in LZ4's frame format");
    const flags = input.uint(1);
    if (flags & LZ4_DICTIONARY) throw new Error('it needs a dictionary');
    // The largest size of a block, any size of the whole, and the header's checksum.
    input.take(flags & LZ4_CONTENT_SIZE ? 10 : 2);
    for (let size = input.uint(4); size !== 0; size = input.uint(4)) {
      const [isStored, block] = [size >>> 31, input.take(size & 0x7fffffff)];
      if (isStored) output.add(block);
      else lz4Block(new Input(block), output);
      if (flags & LZ4_BLOCK_CHECKSUM) input.take(CHECKSUM_BYTES);
    }
    if (flags & LZ4_CONTENT_CHECKSUM) input.take(CHECKSUM_BYTES);
  }
  return output.bytes;
}
