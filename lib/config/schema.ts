// The shape of the config. Each kind of source and sink has its own section's, and relations.ts has the rules that
// span several keys.
import * as z from 'zod';
import { SINK_KINDS } from '../sinks/index.ts';
import { SOURCE_SECTIONS } from '../sources/index.ts';
import { decode, transform } from './decode.ts';
import { shapeOf } from './kind.ts';
import * as names from './names.ts';
import { seconds } from './parts.ts';
import { sinkShapeOf } from './sinks.ts';
import { station } from './station.ts';

const pipeline = z.strictObject({
  ...shapeOf(SOURCE_SECTIONS),
  decode: decode.optional(),
  transform: transform.optional(),
  ...sinkShapeOf(SINK_KINDS),
  unwanted: z
    .enum(['alert', 'drop', 'park'], 'must be alert, drop or park')
    .default('park')
    .describe(
      "For a message that matches no sink's `routing_keys`: `park` it, `drop` it quietly, or drop it and `alert`.",
    ),
  paused: z.boolean().default(false).describe('Stop this pipeline. Its messages wait in the queue.'),
});

const scaling = z.strictObject({
  min: z.int().min(0).default(0).describe('The fewest workers.'),
  max: z.int().min(0).default(20).describe('The most workers. At least `min`. 0 pauses the fleet.'),
  interval_seconds: seconds
    .positive()
    .default(10)
    .describe('How often the autoscaler reads the queues. Under 10, its holds are shortened in proportion.'),
  sample_while_idle: z
    .boolean()
    .default(false)
    .describe('Keep to `interval_seconds` while the fleet is idle too. Otherwise it then reads once a minute.'),
});

const worker = z.strictObject({
  buffer_mib: z
    .number()
    .min(1)
    .default(160)
    .describe(
      'The MiB of messages that a worker holds, at 2 KB each besides their bodies. It is shared equally among its pipelines. The rest of its budget follows from it.',
    ),
  sink_timeout_seconds: seconds.positive().default(30).describe('The deadline of one attempt to write to a sink.'),
  transform_timeout_seconds: seconds.positive().default(2).describe('How long a transform may take over one message.'),
  // Cloud Monitoring refuses points of one series that are closer than this.
  metrics_interval_seconds: seconds
    .min(5)
    .default(60)
    .describe('How often a worker writes to Cloud Monitoring. At least 5.'),
});

const backfill = z.strictObject({
  max_gib_per_day: z
    .number()
    .min(0)
    .default(50)
    .describe('The most that BigQuery may bill in a day for the gaps that the deployment fills. 0 turns that off.'),
});

export const configSchema = z.strictObject({
  name: names.deploymentName
    .default('millrace')
    .describe(
      "The worker pool's name, which prefixes other resources: up to 20 lower-case letters, digits or hyphens.",
    ),
  project: names.projectId.describe('The id of the Google Cloud project.'),
  region: names.regionName.optional().describe('The region of the worker pool, such as `europe-west1`.'),
  pipelines: z
    .record(names.pipelineName, pipeline)
    .describe(
      'The pipelines, by name: up to 63 letters, digits, hyphens or underscores. Each has one source and at least one sink.',
    ),
  scaling: scaling.prefault({}).describe('Limits for the autoscaler.'),
  worker: worker.prefault({}).describe('Settings of every worker.'),
  backfill: backfill.prefault({}).describe('Limits for filling the gaps in tables with `evolve`.'),
  station: station.optional().describe('For `millrace station`, which needs no other key.'),
});

export type Config = z.output<typeof configSchema>;
export type PipelineConfig = z.output<typeof pipeline>;
export type ScalingConfig = z.output<typeof scaling>;
