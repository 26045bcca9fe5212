// What the workers last told Cloud Monitoring.
import { systemClock as clock } from '../../lib/clock.ts';
import type { Config } from '../../lib/config/schema.ts';
import { describe } from '../../lib/errors.ts';
import type { MetricName } from '../../lib/telemetry/catalogue.ts';
import { IDLE_REPEAT_MS } from '../../lib/telemetry/idle.ts';
import type { Monitoring } from '../../lib/telemetry/monitoring.ts';
import { type FailingColumn, readFailingColumns } from './conversion-errors.ts';

const DEADLINE_MS = 5000;
/** A point takes up to about this long to become readable. */
const VISIBLE_MS = 15_000;

/** Each is undefined if no worker has reported it. */
export interface Report {
  failingSinks: string[] | undefined;
  isStalled?: boolean;
  throughput: number | undefined;
  lagSeconds: number | undefined;
  heldSeconds: number | undefined;
  failingColumns: FailingColumn[] | undefined;
}

export const NO_REPORT: Report = {
  failingSinks: undefined,
  throughput: undefined,
  lagSeconds: undefined,
  heldSeconds: undefined,
  failingColumns: undefined,
};

/** Resolves to the reason if they cannot be read. */
export async function readReports(
  monitoring: Monitoring,
  { worker }: Config,
): Promise<((pipeline: string) => Report) | string> {
  const until = clock.now();
  const freshMs = worker.metrics_interval_seconds * 1000 + VISIBLE_MS;
  async function newest(metric: MetricName, windowMs = freshMs) {
    const series = await monitoring.read({ metric, since: until - windowMs, until });
    return series.map(({ labels, points: [point] }) => ({ labels, ...point }));
  }
  try {
    // A sink that is up says so seldom. One that is down says so in every report.
    const [up, consuming, throughput, lag, held, columnsOf] = await clock.deadline(DEADLINE_MS, () =>
      Promise.all([
        newest('worker/sink_up', IDLE_REPEAT_MS + freshMs),
        newest('worker/consuming'),
        newest('worker/throughput'),
        newest('worker/lag'),
        newest('worker/held_for'),
        readFailingColumns(monitoring, until),
      ]),
    );
    return (pipeline) => {
      const own = (points: typeof up) => points.filter(({ labels }) => labels.pipeline === pipeline);
      const fold = (points: typeof up, join: (a: number, b: number) => number) =>
        own(points).length > 0 ? own(points).reduce((all, { value }) => join(all, value), 0) : undefined;
      const down = own(up).flatMap(({ labels, value, time }) =>
        value === 0 && time > until - freshMs ? (labels.sink ?? []) : [],
      );
      const columns = columnsOf(pipeline);
      return {
        failingSinks: own(up).length > 0 ? [...new Set(down)].sort() : undefined,
        isStalled: own(consuming).some(({ value }) => value === 0),
        throughput: fold(throughput, (a, b) => a + b),
        lagSeconds: fold(lag, Math.max),
        heldSeconds: fold(held, Math.max),
        failingColumns: own(up).length > 0 || columns?.length ? columns : undefined,
      };
    };
  } catch (error) {
    return `Cannot read the workers' metrics (${describe(error)}). It needs Google credentials with roles/monitoring.viewer.`;
  }
}
