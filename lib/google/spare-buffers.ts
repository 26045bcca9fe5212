// Requests are built in buffers that are used again. V8 collects its whole heap for every 64 MB of new Buffers, which
// under a backlog is several times a second.

const BUFFER_BYTES = 2 ** 20;
/** Below this, a new buffer costs less than tying up a large one. */
const LEAST_BYTES = BUFFER_BYTES / 16;
const MOST_SPARES = 32;

const spares: Buffer[] = [];

export function borrow(bytes: number): Buffer {
  if (bytes < LEAST_BYTES || bytes > BUFFER_BYTES) return Buffer.allocUnsafe(bytes);
  return spares.pop() ?? Buffer.allocUnsafeSlow(BUFFER_BYTES);
}

/** Only for a request that the server has answered. After a timeout or a failure, gRPC may still be reading it. */
export function giveBack({ buffer }: Buffer): void {
  if (buffer.byteLength === BUFFER_BYTES && spares.length < MOST_SPARES) spares.push(Buffer.from(buffer));
}
