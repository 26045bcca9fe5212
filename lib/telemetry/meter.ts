// Turns one pipeline's events and state into the values of its metrics.
import { createHistogram } from 'node:perf_hooks';
import type { ConversionCounts, PipelineEvent, PipelineState } from '../pipeline/events.ts';
import { type Counter, type TableCounter, WORKER_METRICS, type WorkerMetric } from './worker-metrics.ts';

const COUNTERS = WORKER_METRICS.filter((metric) => 'count' in metric);
const TABLE_COUNTERS = WORKER_METRICS.filter((metric) => 'tally' in metric);

interface Sample {
  labels: { pipeline: string; sink?: string; table?: string; column?: string };
  /** For a counter, the total since the start. */
  value: number;
}

export class Meter {
  readonly state: () => PipelineState;
  /** By sink, or under the empty name for the whole pipeline. */
  readonly #totals = new Map<Counter, Map<string, number>>(COUNTERS.map((counter) => [counter, new Map()]));
  /** By table, and then by column. */
  readonly #tableTotals = new Map<TableCounter, Map<string, Map<string, number>>>(
    TABLE_COUNTERS.map((counter) => [counter, new Map()]),
  );
  readonly #latencies = createHistogram({ figures: 2 });

  constructor(state: () => PipelineState) {
    this.state = state;
  }

  record(event: PipelineEvent): void {
    for (const [counter, totals] of this.#totals) {
      const amount = counter.count(event);
      if (!amount) continue;
      const sink = counter.perSink && 'sink' in event ? event.sink : '';
      totals.set(sink, (totals.get(sink) ?? 0) + amount);
    }
    if (event.type === 'converted') this.#tally(event);
    // The histogram takes whole numbers from 1, and the clock can step back.
    if (event.type === 'delivered') for (const ms of event.heldMs) this.#latencies.record(Math.max(1, Math.ceil(ms)));
  }

  samples(metric: WorkerMetric): Sample[] {
    const state = this.state();
    if ('tally' in metric) {
      return [...(this.#tableTotals.get(metric) ?? [])].flatMap(([table, totals]) =>
        [...totals].map(([column, value]) => ({
          labels: { pipeline: state.name, table, ...(column && { column }) },
          value,
        })),
      );
    }
    return (metric.perSink ? state.sinks : [undefined]).flatMap((sink) => {
      const value =
        'read' in metric ? metric.read(state, sink) : (this.#totals.get(metric)?.get(sink?.name ?? '') ?? 0);
      return value === undefined ? [] : { labels: { pipeline: state.name, ...(sink && { sink: sink.name }) }, value };
    });
  }

  /** The 99th percentile of the time from receipt to ack since the last call, if anything was delivered. */
  takeLatencyMs(): number | undefined {
    const p99 = this.#latencies.count > 0 ? this.#latencies.percentile(99) : undefined;
    this.#latencies.reset();
    return p99;
  }

  #tally(counts: ConversionCounts): void {
    for (const [counter, tables] of this.#tableTotals) {
      const totals = tables.get(counts.table) ?? new Map<string, number>();
      tables.set(counts.table, totals);
      for (const [column, rows] of counter.tally(counts)) totals.set(column, (totals.get(column) ?? 0) + rows);
    }
  }
}
