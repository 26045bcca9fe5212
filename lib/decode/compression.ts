// The compressions that producers use: how each is named, how its bytes begin, and how to inflate those that Node can.
import zlib from 'node:zlib';
import { type Failure, MAX_BODY_BYTES } from './limits.ts';

/** Each takes a call into Node, and 10 MB can hold a million. */
export const MAX_ZSTD_FRAMES = 1000;

/** Throws if the bytes are not wholly of its format, and a `RangeError` if they inflate past the limit. */
type Inflate = (bytes: Buffer) => Buffer | Failure;

export interface Compression {
  name: string;
  /** AMQP clients also put a character set in the content encoding, alone (`utf-8`) or as well (`gzip:UTF-8`). */
  named: RegExp;
  /** Its first bytes, in hexadecimal. */
  magic?: RegExp;
  /** To be tried in turn. There are none for a compression that we can only name. */
  attempts?: Inflate[];
}

export const COMPRESSIONS: readonly Compression[] = [
  { name: 'LZ4', named: /\blz4/i, magic: /^(04224d18|02214c18)/ },
  // The framed format, and snappy-java's.
  { name: 'Snappy', named: /\bsnappy/i, magic: /^(ff060000734e61507059|82534e41505059)/ },
  { name: 'bzip2', named: /\bbz(?:ip)?2?\b/i, magic: /^425a683[1-9]/ },
  { name: 'xz or LZMA', named: /\b(?:xz\b|lzma)/i, magic: /^(fd377a585a00|5d0000)/ },
  { name: 'lzip', named: /\blzip\b/i, magic: /^4c5a4950/ },
  { name: 'LZO', named: /\blzo/i, magic: /^894c5a4f/ },
  { name: 'LZFSE', named: /\blzfse\b/i, magic: /^627678/ },
  { name: 'LZF', named: /\blzf\b/i, magic: /^5a560[01]/ },
  { name: 'LZW', named: /^(?:x-)?compress$|\blzw\b/i, magic: /^1f9d/ },
  { name: 'S2', named: /^s2$/i, magic: /^ff06000053327354774f/ },
  { name: '7z', named: /\b7z\b/i, magic: /^377abcaf271c/ },
  // Spring's ZipPostProcessor makes an archive of one entry.
  { name: 'ZIP', named: /\bzip\b/i, magic: /^504b0304/ },
  {
    name: 'gzip or deflate',
    named: /\b(?:gzip|deflate|zlib)\b/i,
    magic: /^(1f8b|78(01|5e|9c|da))/,
    // Producers say deflate for the zlib format and for a bare stream alike. The first call takes gzip too.
    attempts: [whole(zlib.unzipSync), whole(zlib.inflateRawSync)],
  },
  { name: 'Brotli', named: /\b(?:br|brotli)\b/i, attempts: [whole(zlib.brotliDecompressSync)] },
  { name: 'Zstandard', named: /\b(?:zstd|zstandard)\b/i, magic: /^(28b52ffd|5.2a4d18)/, attempts: [inflateZstd] },
];

export function compressionByMagic(bytes: Buffer): Compression | undefined {
  const start = bytes.toString('hex', 0, 10);
  return COMPRESSIONS.find(({ magic }) => magic?.test(start));
}

/** A producer that sends its whole buffer, as .NET's `GetBuffer` gives it, leaves zeros after the stream. */
const isPadding = (rest: Buffer) => rest.every((byte) => byte === 0);

/** Node stops at the end of a stream, and says nothing of what follows it. */
function whole(inflate: (bytes: Buffer, options: zlib.ZlibOptions) => unknown): Inflate {
  return (bytes) => {
    const options = { maxOutputLength: MAX_BODY_BYTES, info: true };
    const { buffer, engine } = inflate(bytes, options) as { buffer: Buffer; engine: zlib.Zlib };
    if (!isPadding(bytes.subarray(engine.bytesWritten))) throw new Error('More bytes follow the stream.');
    return buffer;
  };
}

/** Node reads only the first frame, and takes one that is cut short for a whole one. So it is given each whole frame. */
export function inflateZstd(bytes: Buffer, limit = MAX_BODY_BYTES): Buffer | Failure {
  const parts: Buffer[] = [];
  let [rest, room] = [bytes, limit];
  do {
    if (parts.length === MAX_ZSTD_FRAMES) return { error: `The body has over ${MAX_ZSTD_FRAMES} Zstandard frames.` };
    const length = zstdFrameLength(rest);
    if (length > rest.length) throw new Error('A frame is cut short.');
    const part = zlib.zstdDecompressSync(rest.subarray(0, length), { maxOutputLength: room + 1 });
    room -= part.length;
    if (room < 0) throw new RangeError('The frames are too large.');
    parts.push(part);
    rest = rest.subarray(length);
  } while (!isPadding(rest));
  return Buffer.concat(parts);
}

/** From the headers of the frame and of its blocks, in section 3.1 of RFC 8878. It is past the end if they are. */
function zstdFrameLength(bytes: Buffer): number {
  if (bytes.length < 8) return Number.POSITIVE_INFINITY;
  const isSkippable = bytes.readUInt32LE() >>> 4 === 0x184d2a5;
  if (isSkippable) return 8 + bytes.readUInt32LE(4);
  const flags = bytes.readUInt8(4);
  const windowBytes = flags & 0x20 ? 0 : 1;
  const dictionaryBytes = (1 << (flags & 3)) >> 1;
  const sizeBytes = flags >> 6 === 0 ? 1 - windowBytes : 1 << (flags >> 6);
  const checksumBytes = flags & 4;
  for (let at = 5 + windowBytes + dictionaryBytes + sizeBytes; at + 3 <= bytes.length; ) {
    const header = bytes.readUIntLE(at, 3);
    const [isLast, isOneByteRepeated] = [header & 1, (header & 6) === 2];
    at += 3 + (isOneByteRepeated ? 1 : header >> 3);
    if (isLast) return at + checksumBytes;
  }
  return Number.POSITIVE_INFINITY;
}
