// What /metrics serves.
import { createRequire } from 'node:module';
import type * as Client from 'prom-client';
import type { PipelineEvent } from '../../lib/pipeline/events.ts';
import type { Meter } from '../../lib/telemetry/meter.ts';
import { labelsOf, WORKER_METRICS } from '../../lib/telemetry/worker-metrics.ts';

// The package's index would load its default metrics and OpenTelemetry too, a tenth of a second at every start.
const require = createRequire(import.meta.url);
const Counter: typeof Client.Counter = require('prom-client/lib/counter.js');
const Gauge: typeof Client.Gauge = require('prom-client/lib/gauge.js');
const Histogram: typeof Client.Histogram = require('prom-client/lib/histogram.js');
const Registry: typeof Client.Registry = require('prom-client/lib/registry.js');

export class Prometheus {
  readonly registry = new Registry();
  readonly #latency = new Histogram({
    name: 'millrace_worker_latency_seconds',
    help: 'Time from receipt to acceptance by the sink, of the oldest message in each batch.',
    labelNames: ['pipeline', 'sink'],
    buckets: [0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600],
    registers: [this.registry],
  });

  /** The meters are read at each scrape. */
  constructor(meters: () => readonly Meter[]) {
    for (const metric of WORKER_METRICS) {
      const options = {
        name: `millrace_worker_${metric.prometheus}`,
        help: `${metric.help}.`,
        labelNames: labelsOf(metric),
        registers: [this.registry],
        collect() {
          series.reset();
          for (const { labels, value } of meters().flatMap((meter) => meter.samples(metric))) series.inc(labels, value);
        },
      };
      const series: Client.Counter | Client.Gauge = 'read' in metric ? new Gauge(options) : new Counter(options);
    }
  }

  record(pipeline: string, event: PipelineEvent): void {
    if (event.type === 'written')
      this.#latency.observe({ pipeline, sink: event.sink }, Math.max(0, event.waitedMs) / 1000);
  }
}
