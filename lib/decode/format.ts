// Decodes a message's body in two steps: take off what wraps it, and parse the rest.
import type { Message } from '../message.ts';
import { type AfterSchemaId, blameFraming, type Framing, unframe } from './framing.ts';
import { type Failure, MAX_BODY_BYTES, Unreadable } from './limits.ts';
import type { Decoded, Format, Value } from './value.ts';
import { blameCompression, unwrap } from './wrapping.ts';

/** What a parsed value takes beyond its text, averaged over numbers, short strings and small objects. */
const BYTES_PER_VALUE = 48;

export type Decodable = Pick<Message, 'body' | 'contentType' | 'contentEncoding' | 'headers'>;

export interface Parsed {
  value: Value;
  /** How many values it is made of. */
  values: number;
  hasSpecialNumber: boolean;
}

type Parse = (bytes: Buffer, message: Decodable) => Parsed | Failure;

export interface Framable extends Format<Decodable> {
  /** The same format, for bodies that have this before each message. */
  framed(framing: Framing): Format<Decodable>;
}

export function defineFormat(binary: boolean, read: Parse, afterSchemaId?: AfterSchemaId): Framable {
  const parse: Parse = (bytes, message) => {
    try {
      return read(bytes, message);
    } catch (error) {
      if (error instanceof Unreadable) return { error: error.message };
      throw error;
    }
  };
  const plain = formatOf(binary, (bytes, message) => {
    const parsed = parse(bytes, message);
    if (!('error' in parsed)) return parsed;
    return blameFraming(bytes, (inner) => !('error' in parse(inner, message)), afterSchemaId) ?? parsed;
  });
  const framed = (framing: Framing) =>
    formatOf(true, (bytes, message) => {
      const inner = unframe(bytes, framing, afterSchemaId);
      return 'error' in inner ? inner : parse(inner, message);
    });
  return { ...plain, framed };
}

function formatOf(binary: boolean, parse: Parse): Format<Decodable> {
  const failed = (body: Failure): Decoded => ({ body, textBytes: 0, memoryBytes: 0 });
  return {
    binary,
    decode(message) {
      if (message.body.length > MAX_BODY_BYTES) return failed({ error: `The body is over ${MAX_BODY_BYTES} bytes.` });
      const bytes = unwrap(message);
      if ('error' in bytes) return failed(bytes);
      const parsed = parse(bytes, message);
      if ('error' in parsed) return failed(blameCompression(parsed, bytes, message));
      const { value, values, hasSpecialNumber } = parsed;
      const memoryBytes = bytes.length + values * BYTES_PER_VALUE;
      return { body: { value }, hasSpecialNumber, textBytes: bytes.length, memoryBytes };
    },
  };
}
