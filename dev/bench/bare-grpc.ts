// Just enough of a gRPC server to count with. grpc-js would take as much CPU as the worker under test, and keeps
// HTTP/2's default window of 64 KB, with which a megabyte takes sixteen round trips.
import { once } from 'node:events';
import { createSecureServer, createServer } from 'node:http2';
import type { AddressInfo } from 'node:net';
import { LOOPBACK } from '../../local/processes.ts';

const PREFIX_BYTES = 5;
const UNIMPLEMENTED = 12;

export interface Call {
  reply(message: Uint8Array): void;
  end(status?: number, message?: string): void;
  onClose(listener: () => void): void;
}

const unimplemented = (call: Call) => () => call.end(UNIMPLEMENTED);

/** Each method is given a new call, and returns what takes its requests. Resolves to the port. */
export async function serveGrpc(
  windowBytes: number,
  methods: Record<string, (call: Call) => (request: Buffer) => void>,
  tls?: { cert: Buffer; key: Buffer },
): Promise<number> {
  const options = { maxSessionMemory: 1000, settings: { initialWindowSize: windowBytes } };
  const server = tls ? createSecureServer({ ...options, ...tls }) : createServer(options);
  server.on('session', (session) => session.on('error', () => {}).setLocalWindowSize(windowBytes));
  server.on('stream', (stream, headers) => {
    let trailers = {};
    stream.on('error', () => {}).on('wantTrailers', () => stream.sendTrailers(trailers));
    stream.respond({ 'content-type': 'application/grpc' }, { waitForTrailers: true });
    const method = methods[headers[':path']?.split('/').at(-1) ?? ''] ?? unimplemented;
    const take = method({
      reply(message) {
        const prefix = Buffer.alloc(PREFIX_BYTES);
        prefix.writeUInt32BE(message.length, 1);
        if (stream.writable) stream.write(Buffer.concat([prefix, message]));
      },
      end(status = 0, message = '') {
        trailers = { 'grpc-status': status, 'grpc-message': encodeURIComponent(message) };
        stream.end();
      },
      onClose: (listener) => stream.on('close', listener),
    });

    let chunks: Buffer[] = [];
    let bytes = 0;
    stream.on('data', (chunk: Buffer) => {
      chunks.push(chunk);
      bytes += chunk.length;
      while (bytes >= PREFIX_BYTES) {
        const end = PREFIX_BYTES + Buffer.concat(chunks.slice(0, PREFIX_BYTES), PREFIX_BYTES).readUInt32BE(1);
        if (bytes < end) return;
        const all = Buffer.concat(chunks, bytes);
        chunks = [all.subarray(end)];
        bytes -= end;
        take(all.subarray(PREFIX_BYTES, end));
      }
    });
  });
  await once(server.listen(0, LOOPBACK), 'listening');
  return (server.address() as AddressInfo).port;
}
