// Reads the frames of a delivery where the socket left them. amqplib would round 64-bit integers and replace bytes that are
// not UTF-8. It also copies all that it reads, and a large body twice, and V8 collects its whole heap for every 64 MB of
// such copies. Every other frame is still amqplib's to decode.
import type { ConsumeMessageFields, MessageProperties } from 'amqplib';
import { readProperties } from './read-properties.ts';
import { readString } from './strings.ts';

export interface Frame {
  channel: number;
  id?: number;
  size?: number;
  fields?: MessageProperties | Partial<ConsumeMessageFields>;
  content?: Buffer;
}

export interface FrameSource {
  /** What has arrived on the socket since the last call, if anything. */
  read(): Buffer | null;
  /** Decodes one whole frame. */
  decode(frame: Buffer): Frame;
  /** The largest payload that a frame may have, or 0 for no limit. */
  maxFrameSize: number;
}

export const [METHOD_FRAME, HEADER_FRAME, BODY_FRAME] = [1, 2, 3];
export const FRAME_END = 0xce;
/** After the frame's type, channel and size. */
const PAYLOAD = 7;
/** After the class and the method. */
const ARGUMENTS = PAYLOAD + 4;
/** After the class and an unused weight. The size has eight bytes, and the properties follow it. */
const BODY_SIZE = PAYLOAD + 4;
const BASIC_DELIVER = (60 << 16) + 60;
const BASIC_GET_OK = (60 << 16) + 71;
/** A delivery tag, and whether it is a redelivery. */
const TAG_BYTES = 9;

/** A buffer that is filled from several reads. */
interface Gathering {
  buffer: Buffer;
  filled: number;
}

const gather = (bytes: number): Gathering => ({ buffer: Buffer.allocUnsafe(bytes), filled: 0 });

export class FrameReader {
  readonly #source: FrameSource;
  #bytes: Buffer = Buffer.alloc(0);
  #at = 0;
  /** The frame that the last read ended in. A body frame's payload goes straight into its body. */
  #split: Generator<undefined, Frame | undefined> | undefined;
  /** By channel, since the frames of several may alternate: the size in the latest header, and its body so far. */
  readonly #sizes: number[] = [];
  readonly #bodies = new Map<number, Gathering>();
  /** The latest delivery's names. They seldom change, and new strings would be kept with each message. */
  #consumerTag = '';
  #exchange = '';
  #routingKey = '';

  constructor(source: FrameSource) {
    this.#source = source;
  }

  /** False until the socket has more. Throws if a frame is malformed. */
  next(): Frame | false {
    for (;;) {
      if (this.#at === this.#bytes.length) {
        const incoming = this.#source.read();
        if (!incoming) return false;
        this.#bytes = incoming;
        this.#at = 0;
      }
      const frame = this.#split ? this.#resume(this.#split) : this.#inPlace();
      if (frame) return frame;
    }
  }

  /** Undefined if the frame, or the body that it is a part of, goes on beyond this read. */
  #inPlace(): Frame | undefined {
    const bytes = this.#bytes;
    const start = this.#at;
    const hasSize = start + PAYLOAD <= bytes.length;
    const size = hasSize ? bytes.readUInt32BE(start + 3) : 0;
    const end = start + PAYLOAD + size;
    const isHere = hasSize && end < bytes.length;
    const isPartOfBody = isHere && bytes[start] === BODY_FRAME && size !== this.#sizes[bytes.readUInt16BE(start + 1)];
    if (!isHere || isPartOfBody) {
      this.#split = this.#gatherFrame();
      return undefined;
    }
    this.#at = end + 1;
    return this.#decode(bytes, start, end);
  }

  #resume(split: Generator<undefined, Frame | undefined>): Frame | undefined {
    const { done, value } = split.next();
    if (done) this.#split = undefined;
    return value;
  }

  /** Yields each time that it needs another read. */
  *#gatherFrame(): Generator<undefined, Frame | undefined> {
    const head = gather(PAYLOAD);
    while (!this.#fill(head)) yield;
    const channel = head.buffer.readUInt16BE(1);
    const size = head.buffer.readUInt32BE(3);
    const { maxFrameSize } = this.#source;
    if (maxFrameSize > 0 && size > maxFrameSize) throw new Error(`A frame has ${size} bytes, which is over the limit`);
    if (head.buffer[0] !== BODY_FRAME) {
      const frame = gather(PAYLOAD + size + 1);
      frame.filled = head.buffer.copy(frame.buffer);
      while (!this.#fill(frame)) yield;
      return this.#decode(frame.buffer, 0, PAYLOAD + size);
    }

    const body = this.#bodies.get(channel) ?? gather(this.#sizes[channel] ?? 0);
    const until = body.filled + size;
    if (until > body.buffer.length) throw new Error('A body is longer than its header says');
    while (!this.#fill(body, until)) yield;
    if (this.#at === this.#bytes.length) yield;
    checkEnd(this.#bytes, this.#at++);
    if (until < body.buffer.length) {
      this.#bodies.set(channel, body);
      return undefined;
    }
    this.#bodies.delete(channel);
    return { channel, content: body.buffer };
  }

  /** Returns whether it is now filled that far. */
  #fill(target: Gathering, until = target.buffer.length): boolean {
    const copied = this.#bytes.copy(target.buffer, target.filled, this.#at, this.#at + until - target.filled);
    this.#at += copied;
    target.filled += copied;
    return target.filled === until;
  }

  #decode(bytes: Buffer, start: number, end: number): Frame {
    checkEnd(bytes, end);
    const type = bytes[start];
    const channel = bytes.readUInt16BE(start + 1);
    if (type === BODY_FRAME) return { channel, content: bytes.subarray(start + PAYLOAD, end) };
    if (type === HEADER_FRAME) {
      const size = bytes.readUIntBE(start + BODY_SIZE + 2, 6);
      this.#sizes[channel] = size;
      if (this.#bodies.size > 0) this.#bodies.delete(channel);
      const fields = readProperties(bytes, start + BODY_SIZE + 8);
      return { channel, id: bytes.readUInt16BE(start + PAYLOAD), size, fields };
    }
    const id = type === METHOD_FRAME ? bytes.readUInt32BE(start + PAYLOAD) : 0;
    if (id === BASIC_DELIVER) return { channel, id, fields: this.#delivery(bytes, start + ARGUMENTS) };
    const frame = this.#source.decode(bytes.subarray(start, end + 1));
    if (id !== BASIC_GET_OK) return frame;
    const routingKey = shortString(bytes, after(bytes, start + ARGUMENTS + TAG_BYTES), '');
    return { ...frame, fields: { ...frame.fields, routingKey } };
  }

  #delivery(bytes: Buffer, at: number): ConsumeMessageFields {
    const tag = after(bytes, at);
    this.#consumerTag = shortString(bytes, at, this.#consumerTag);
    this.#exchange = shortString(bytes, tag + TAG_BYTES, this.#exchange);
    this.#routingKey = shortString(bytes, after(bytes, tag + TAG_BYTES), this.#routingKey);
    return {
      consumerTag: this.#consumerTag,
      deliveryTag: bytes.readUInt32BE(tag) * 2 ** 32 + bytes.readUInt32BE(tag + 4),
      redelivered: (bytes.readUInt8(tag + 8) & 1) === 1,
      exchange: this.#exchange,
      routingKey: this.#routingKey,
    };
  }
}

function checkEnd(bytes: Buffer, at: number): void {
  if (bytes[at] !== FRAME_END) throw new Error('A frame does not end where its size says');
}

/** Where the short string that starts here ends. */
const after = (bytes: Buffer, at: number): number => at + 1 + bytes.readUInt8(at);

/** It is `likely` itself if that is the same ASCII. */
function shortString(bytes: Buffer, at: number, likely: string): string {
  let isSame = bytes[at] === likely.length;
  for (let index = 0; isSame && index < likely.length; index++) {
    const code = likely.charCodeAt(index);
    isSame = code < 0x80 && code === bytes[at + 1 + index];
  }
  return isSame ? likely : readString(bytes, at + 1, after(bytes, at));
}
