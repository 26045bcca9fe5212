// Requests are built in buffers that are used again. V8 collects its whole heap for every 64 MB of new Buffers, which
// under a backlog is several times a second.
import { ignore } from '../waiting.ts';

const BUFFER_BYTES = 2 ** 20;
/** Below this, a new buffer costs less than tying up a large one. */
const LEAST_BYTES = BUFFER_BYTES / 16;
const MOST_SPARES = 32;

const spares: Buffer[] = [];

export function borrow(bytes: number): Buffer {
  if (bytes < LEAST_BYTES || bytes > BUFFER_BYTES) return Buffer.allocUnsafe(bytes);
  return spares.pop() ?? Buffer.allocUnsafeSlow(BUFFER_BYTES);
}

/**
 * Returns what to call once the server has answered the request. After a timeout or a failure, gRPC may still be reading
 * it. Keep this and not the request, since gRPC has a copy of its own, and a large one would be held twice.
 */
export function reuseOf({ buffer }: Buffer): () => void {
  return buffer.byteLength === BUFFER_BYTES ? giveBack.bind(undefined, buffer) : ignore;
}

function giveBack(buffer: ArrayBufferLike): void {
  if (spares.length < MOST_SPARES) spares.push(Buffer.from(buffer));
}
