// One run of each thing that the benchmark measures.
import { randomUUID } from 'node:crypto';
import { systemClock } from '../../lib/clock.ts';
import { poll } from './children.ts';
import { ORDER_COLUMNS, order, protobufOrder, SHAPES, type Shape } from './orders.ts';
import type { Contender, Kind, Rig } from './rig.ts';
import { clock, TYPED_COLUMNS } from './tally.ts';

export const SINK_LATENCY_MS = 50;

export interface Load {
  kind: Kind;
  bytes: number;
  count: number;
  typed?: boolean;
  oneCore?: boolean;
}

async function requireAll(rig: Rig, count: number): Promise<void> {
  const { pubsub, bigquery } = await rig.sinks({ read: true });
  if (pubsub !== count || bigquery !== count) {
    throw new Error(`Of ${count} messages, Pub/Sub got ${pubsub} and BigQuery ${bigquery}`);
  }
}

export async function drain(
  rig: Rig,
  contender: Contender,
  { kind, bytes, count, typed = false, oneCore = false }: Load,
) {
  await rig.freshQueue(kind);
  await rig.fill(count, bytes);
  await rig.sinks({ reset: { latencyMs: SINK_LATENCY_MS, columns: typed ? TYPED_COLUMNS : [] } });
  return timeDrain(rig, contender, count, undefined, { oneCore });
}

export async function drainOrders(rig: Rig, shape: Shape, count: number) {
  await rig.freshQueue('classic');
  const isProtobuf = shape === 'protobuf';
  await rig.fillWithOrders(count, isProtobuf ? protobufOrder : order);
  await rig.sinks({ reset: { latencyMs: SINK_LATENCY_MS, columns: isProtobuf ? ORDER_COLUMNS : [] } });
  return timeDrain(rig, 'millrace', count, SHAPES[shape]);
}

/** The bytes that a message and a row have besides the body, which Google bills too. */
export async function addedBytes(rig: Rig, kind: Kind | 'stream', hasIds: boolean) {
  const count = 20_000;
  const name = await rig.freshQueue(kind);
  await rig.fillWithOrders(count, order, hasIds ? randomUUID : undefined);
  await rig.sinks({ reset: { latencyMs: 0, weighed: true } });
  rig.start('millrace', kind === 'stream' ? { queue: undefined, stream: name, start: 'first' } : {});
  const { pubsub, bigquery, addedBytes } = await poll(
    () => rig.sinks({ read: true }),
    ({ pubsub, bigquery }) => Math.min(pubsub, bigquery) >= count,
  );
  return { attributes: addedBytes.pubsub / pubsub, row: addedBytes.bigquery / bigquery };
}

/** Empties a full queue. Rate and CPU are from the end of its first third, when the consumer is warm, to `until`. */
export async function timeDrain(
  rig: Rig,
  contender: Contender,
  count: number,
  shape?: object,
  { oneCore = false, until = count } = {},
) {
  const { usage, startedAt } = rig.start(contender, {}, shape, oneCore);
  const { firstAck, warm, lastAck, peakMib, childrenMicros } = await poll(
    () => usage(count / 3, until),
    ({ acked }) => acked >= count,
  );
  if (contender !== 'ceiling') await requireAll(rig, count);
  const each = (key: keyof typeof warm) => (lastAck[key] - warm[key]) / (lastAck.acked - warm.acked);
  return {
    rate: 1000 / each('time'),
    cpuMicros: each('cpuMicros') + childrenMicros / count,
    loopMicros: each('threadMicros'),
    peakMib,
    firstAckMs: firstAck.time - startedAt,
  };
}

/** From publishing to the later of the two sinks, at 1,000 messages a second with instant sinks. */
export async function latency(rig: Rig, seconds: number) {
  await rig.freshQueue('quorum');
  await rig.sinks({ reset: { latencyMs: 0, stamped: true } });
  const { usage } = rig.start('millrace');
  await rig.fill(1, 1000);
  await poll(usage, ({ acked }) => acked > 0);
  await rig.sinks({ reset: { latencyMs: 0, stamped: true } });
  const count = seconds * 1000;
  for (let sent = 0, began = clock(); sent < count; await systemClock.pause(1)) {
    for (; sent < Math.min(count, clock() - began); sent++) rig.send(1000);
  }
  const { delaysMs } = await poll(
    () => rig.sinks({ read: true }),
    ({ inBoth }) => inBoth === count,
  );
  delaysMs.sort((a, b) => a - b);
  return { p50: delaysMs[count / 2] ?? 0, p99: delaysMs[count * 0.99] ?? 0 };
}

/** Small messages open the window wide. Then BigQuery fails, and large ones come. */
export async function memory(rig: Rig, kind: Kind) {
  const [small, large] = [30_000, 1200];
  await rig.freshQueue(kind);
  await rig.fill(small, 1000);
  await rig.sinks({ reset: { latencyMs: SINK_LATENCY_MS, stamped: true } });
  const { usage } = rig.start('millrace');
  await poll(usage, ({ acked }) => acked >= small);
  await rig.sinks({ change: { bigqueryDown: true } });
  await rig.fill(large, 1e6);
  await systemClock.pause(3000);
  await rig.sinks({ change: { bigqueryDown: false } });
  await poll(
    () => rig.sinks({ read: true }),
    ({ inBoth }) => inBoth === small + large,
  );
  const { peakMib, delivered } = await usage();
  return { peakMib, handedBack: delivered - small - large };
}

/** As `memory`, but the large messages already wait behind the small, so that a whole window of them is sent at once. */
export async function flood(rig: Rig, kind: Kind) {
  const [small, large] = [30_000, 1200];
  await rig.freshQueue(kind);
  await rig.fill(small, 1000);
  await rig.fill(large, 1e6);
  await rig.sinks({ reset: { latencyMs: SINK_LATENCY_MS, stamped: true } });
  const { usage } = rig.start('millrace');
  await poll(usage, ({ delivered }) => delivered > small);
  await rig.sinks({ change: { bigqueryDown: true } });
  await systemClock.pause(8000);
  await rig.sinks({ change: { bigqueryDown: false } });
  await poll(
    () => rig.sinks({ read: true }),
    ({ inBoth }) => inBoth === small + large,
  );
  const { peakMib, delivered } = await usage();
  return { peakMib, handedBack: delivered - small - large };
}

/** The rate at which rows reach BigQuery over some seconds, once the workers have had some to settle. */
async function steadyRate(rig: Rig, settleSeconds: number, seconds: number) {
  await systemClock.pause(settleSeconds * 1000);
  const [before, began] = [await rig.sinks({ read: true }), clock()];
  await systemClock.pause(seconds * 1000);
  const after = await rig.sinks({ read: true });
  return { rate: (1000 * (after.bigquery - before.bigquery)) / (clock() - began), connections: after.connections };
}

/** Against a BigQuery that takes 1 MB a second on each connection. */
export async function limitedConnections(rig: Rig) {
  await rig.freshQueue('classic');
  await rig.fill(200_000, 1000);
  await rig.sinks({ reset: { latencyMs: SINK_LATENCY_MS, connectionBytesPerSecond: 1e6 } });
  rig.start('millrace');
  return steadyRate(rig, 6, 4);
}

/** Each worker is throttled by a window of 64 and sinks that take 200 ms, so that two cores can run eight. */
export async function fleet(rig: Rig, workers: number) {
  await rig.freshQueue('quorum');
  await rig.sinks({ reset: { latencyMs: 200 } });
  const started = Array.from({ length: workers }, () => rig.start('millrace', { prefetch: 64 }));
  await poll(rig.consumers, (consumers) => consumers === workers);
  await rig.fill(workers * 2500, 1000);
  const { rate } = await steadyRate(rig, 1, 4);
  const shares = await Promise.all(started.map(async ({ usage }) => (await usage()).delivered));
  return { rate, evenness: Math.min(...shares) / Math.max(...shares) };
}

export const STREAM_SINKS = {
  plain: {},
  exactly_once: { bigquery: { dataset: 'bench', table: 'events', exactly_once: true } },
  'exactly_once and 16 ordering keys': {
    bigquery: { dataset: 'bench', table: 'events', exactly_once: true },
    pubsub: { topic: 'events', ordering_key: 'sensor', ordering_buckets: 16 },
  },
};

/** A stream's acks do not mark progress, so the rate is that of the last two thirds of the rows. */
export async function drainStreams(rig: Rig, partitions: number, sinks: keyof typeof STREAM_SINKS, count: number) {
  const stream = await rig.freshStreams(partitions, count, 1000);
  const columns = sinks === 'plain' ? [] : [{ name: 'stream_offset', type: 'INT64' }];
  await rig.sinks({ reset: { latencyMs: SINK_LATENCY_MS, columns } });
  const { usage } = rig.start('millrace', { queue: undefined, stream }, STREAM_SINKS[sinks]);
  const reach = (least: number) =>
    poll(
      () =>
        rig.sinks({ read: true }).then(({ pubsub, bigquery }) => ({ done: Math.min(pubsub, bigquery), time: clock() })),
      ({ done }) => done >= least,
    );
  const [warm, end] = [await reach(count / 3), await reach(count)];
  await requireAll(rig, count);
  return { rate: (1000 * (end.done - warm.done)) / (end.time - warm.time), peakMib: (await usage()).peakMib };
}
