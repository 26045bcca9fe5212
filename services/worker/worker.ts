// The worker as a process: its port, and what that serves.
import { systemClock } from '../../lib/clock.ts';
import type { Config } from '../../lib/config/schema.ts';
import { http, listen } from '../../lib/net/http.ts';
import type { Log } from '../../lib/telemetry/log.ts';
import { Worker } from '../../lib/worker/worker.ts';
import { garbageCollector } from './garbage.ts';
import { healthRoutes } from './health.ts';
import { Prometheus } from './prometheus.ts';

export async function startWorker(config: Config, log: Log, env: NodeJS.ProcessEnv) {
  const prometheus = new Prometheus(() => worker.meters);
  const collectGarbage = garbageCollector();
  const worker: Worker = await Worker.create(config, {
    log,
    env,
    clock: systemClock,
    onEvent(pipeline, event) {
      prometheus.record(pipeline, event);
      if (event.type === 'written') collectGarbage();
    },
  });
  const stopping = new AbortController();
  const server = http.createServer(healthRoutes(worker, prometheus.registry, stopping.signal));
  // Before anything is taken from a queue, so that a port in use costs no message a delivery.
  const port = await listen(server, env);
  worker.start();
  log.info({ port }, `Worker started, with /healthz, /readyz and /metrics on port ${port}.`);

  return {
    async stop(): Promise<void> {
      stopping.abort();
      await worker.stop();
      server.close().closeAllConnections();
    },
  };
}
