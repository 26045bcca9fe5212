import type { RequestListener } from 'node:http';
import type { Registry } from 'prom-client';
import type { Worker } from '../../lib/worker/worker.ts';

export function healthRoutes(worker: Worker, registry: Registry, stopping: AbortSignal): RequestListener {
  let app: Promise<RequestListener> | undefined;
  return async (request, response) => {
    // express takes a tenth of a second to load, which the first message need not wait for.
    app ??= createApp(worker, registry, stopping);
    (await app)(request, response);
  };
}

async function createApp(worker: Worker, registry: Registry, stopping: AbortSignal): Promise<RequestListener> {
  const { default: express } = await import('express');
  const app = express().disable('x-powered-by').disable('etag');

  // A restart fixes neither a broker nor a sink, and spends the delivery limit of everything held. So this asks
  // only whether the process answers.
  app.get('/healthz', (_, response) => {
    response.json({ alive: true });
  });

  app.get('/readyz', (_, response) => {
    const states = worker.state().map(({ name, problems, warnings, held, sinks }) => {
      const sinkStates = Object.fromEntries(sinks.map((sink) => [sink.name, sink.problem ?? 'ok']));
      return [name, { consuming: problems.length === 0, problems, warnings, held, sinks: sinkStates }] as const;
    });
    const ready = !stopping.aborted && states.every(([, { consuming }]) => consuming);
    response
      .status(ready ? 200 : 503)
      .json({ ready, stopping: stopping.aborted, pipelines: Object.fromEntries(states) });
  });

  app.get('/metrics', async (_, response) => {
    response.type(registry.contentType).send(await registry.metrics());
  });
  return app;
}
