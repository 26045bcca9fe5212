/**
 * The same bytes, in no more memory than they need. A Buffer may be a view of a whole read from a socket, or of Node's pool
 * for small ones, and keeps all of that alive.
 */
export function compact(bytes: Buffer): Buffer {
  return bytes.length === bytes.buffer.byteLength ? bytes : Buffer.from(new Uint8Array(bytes).buffer);
}
