import { once } from 'node:events';
import type { Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { describe, UserError } from '../errors.ts';

/** An `import` would read every export, and one of them loads the whole of `fetch`, which takes 30 ms. */
export const http = process.getBuiltinModule('node:http');

const DEFAULT_PORT = 8080;

/** Listens on PORT and HOST, and returns the port. Only on Cloud Run is the default to listen beyond loopback. */
export async function listen(server: Server, env: NodeJS.ProcessEnv): Promise<number> {
  const port = env.PORT?.trim() || String(DEFAULT_PORT);
  if (!/^\d{1,5}$/.test(port) || Number(port) > 65_535) {
    throw new UserError(`PORT is ${JSON.stringify(port)}. Set it to a number from 0 to 65535.`);
  }
  const host = env.HOST || (env.K_SERVICE || env.CLOUD_RUN_WORKER_POOL ? '0.0.0.0' : '127.0.0.1');
  try {
    await once(server.listen(Number(port), host), 'listening');
  } catch (error) {
    throw new UserError(`Cannot listen on ${host}:${port} (${describe(error)}). Set PORT to a free port.`);
  }
  return (server.address() as AddressInfo).port;
}
