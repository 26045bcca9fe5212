// Reads users' files. An encoding is never guessed, since a wrong guess would change names and passwords.
import { closeSync, openSync, readSync } from 'node:fs';
import { getBOMEncoding } from '@exodus/bytes/encoding-lite.js';
import { codeOf, UserError } from '../errors.ts';

export const MAX_TEXT_BYTES = 1024 * 1024;
export const NOT_TEXT = 'is not UTF-8 text; save it as UTF-8';

const READ_FAULTS: Record<string, string> = {
  ENOENT: 'does not exist',
  ENOTDIR: 'does not exist',
  ENAMETOOLONG: 'does not exist',
  EISDIR: 'is a folder, not a file',
  EACCES: 'cannot be read; check its permissions',
  ERR_ENCODING_INVALID_ENCODED_DATA: NOT_TEXT,
};

/** Why a file could not be read or decoded, in words that follow its name. */
export function readFault(error: unknown): string {
  if (error instanceof UserError) return error.message;
  return READ_FAULTS[String(codeOf(error))] ?? `cannot be read (${codeOf(error) ?? 'unknown error'})`;
}

/** https://encoding.spec.whatwg.org/#decode, given a file's first bytes. `fatal` throws on invalid ones. */
export const decoderFor = (start: Uint8Array, fatal = true) =>
  new TextDecoder(getBOMEncoding(start) ?? 'utf-8', { fatal });

/** UTF-8, or UTF-16 with a byte order mark. `readFault` words what it throws. */
export function decodeText(bytes: Uint8Array): string {
  const text = decoderFor(bytes).decode(bytes);
  if (text.includes('\0')) throw new UserError(NOT_TEXT);
  return tidyText(text);
}

/** Makes every line end in `\n`, and drops the byte order mark that a file keeps in an environment variable. */
export function tidyText(text: string): string {
  return text.replace(/^\uFEFF+/, '').replace(/\r\n?/g, '\n');
}

/** Reads a small text file. `readFault` words what it throws. */
export const readText = (file: string): string => decodeText(readBytes(file));

export function readBytes(file: string): Buffer {
  const bytes = readStart(file, MAX_TEXT_BYTES + 1);
  if (bytes.length > MAX_TEXT_BYTES) throw new UserError('is larger than 1 MB; check that it is the right file');
  return bytes;
}

/** At most `limit` bytes. The file may be a pipe, which has no size to check beforehand. */
export function readStart(file: string, limit: number): Buffer {
  const descriptor = openSync(file, 'r');
  try {
    const buffer = Buffer.alloc(limit);
    let length = 0;
    while (length < limit) {
      const count = readSync(descriptor, buffer, length, limit - length, null);
      if (count === 0) break;
      length += count;
    }
    return buffer.subarray(0, length);
  } finally {
    closeSync(descriptor);
  }
}
