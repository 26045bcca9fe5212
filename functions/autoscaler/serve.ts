// The function as a local process, behind the same framework as when it is deployed.
import type { Server } from 'node:http';
import { http } from '@google-cloud/functions-framework';
import { getTestServer } from '@google-cloud/functions-framework/testing';
import { loadConfig } from '../../lib/config/load.ts';
import { listen } from '../../lib/net/http.ts';
import { createLog, type Log } from '../../lib/telemetry/log.ts';
import type { Autoscaler } from './autoscaler.ts';
import { createHandler } from './handler.ts';

export function functionServer(autoscaler: Autoscaler, log: Log): Server {
  http('autoscaler', createHandler(autoscaler, log));
  // The framework's only public way to a server that is not yet listening. Its own command binds every interface.
  return getTestServer('autoscaler');
}

export async function serveAutoscaler(configFile: string | undefined): Promise<void> {
  const config = loadConfig(configFile);
  const log = createLog();
  // A run holds no messages, so it can end at any point.
  for (const signal of ['SIGTERM', 'SIGINT']) process.on(signal, () => process.exit(0));
  // After the config, so that a bad one is reported without the wait for Google's clients to load.
  const { Autoscaler } = await import('./autoscaler.ts');
  const port = await listen(functionServer(new Autoscaler(config, { log, env: process.env }), log), process.env);
  log.info({ port }, `Autoscaler started on port ${port}. Each POST to / is one run.`);
}
