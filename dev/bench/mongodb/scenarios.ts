// One run of each thing that the benchmark measures.
import { randomUUID } from 'node:crypto';
import { systemClock } from '../../../lib/clock.ts';
import { Claimer } from '../../../lib/sources/mongodb/claimer.ts';
import { INDEX_NAME } from '../../../lib/sources/mongodb/document.ts';
import { measure } from '../../../lib/sources/mongodb/measure.ts';
import { poll } from '../children.ts';
import { clock } from '../tally.ts';
import type { Rig } from './rig.ts';

const BACKLOG = 200_000;
/** Of the backlog, for the workers to start and warm up on. */
const WARM_UP = 0.25;
const SINK_LATENCY_MS = 50;
const LOOP_MS = 2000;
const ROOM = {
  count: 500,
  memory: { share: Number.POSITIVE_INFINITY, tryTake: () => () => {} },
  skipped: { count: 0, has: () => false },
  knownSizes: new Map(),
};

const quantile = (values: number[], share: number) =>
  values.toSorted((a, b) => a - b)[Math.floor(share * values.length)] ?? Number.NaN;

/** Steps a second, by this many loops that each wait for one step before the next. */
export async function loops(count: number, step: () => Promise<unknown>): Promise<number> {
  const began = clock();
  let steps = 0;
  const loop = async () => {
    for (; clock() - began < LOOP_MS; steps++) await step();
  };
  await Promise.all(Array.from({ length: count }, loop));
  return (1000 * steps) / (clock() - began);
}

/** The usual MongoDB queue, with the index that suits it. It writes to no sink. */
export async function findAndRemove(rig: Rig, consumers: number) {
  const { messages } = rig.store;
  await rig.freshQueue();
  await messages.dropIndex(INDEX_NAME);
  await messages.createIndex({ queue: 1, _id: 1 });
  await rig.fill(20_000);
  const take = async () => {
    if (!(await messages.findOneAndDelete({ queue: 'events' }, { sort: { _id: 1 } }))) throw new Error('It ran dry');
  };
  return { rate: await loops(consumers, take) };
}

/** The rate of deletes, from the end of the warm-up until the queue is empty. */
export async function drain(rig: Rig, workers: number) {
  await rig.freshQueue();
  await rig.fill(BACKLOG);
  await rig.sinks({ reset: { latencyMs: SINK_LATENCY_MS } });
  for (let started = 0; started < workers; started++) rig.startWorker();
  const left = await poll(rig.waiting, (waiting) => waiting <= BACKLOG * (1 - WARM_UP));
  const began = clock();
  await poll(rig.waiting, (waiting) => waiting === 0);
  const rate = (1000 * left) / (clock() - began);
  const { pubsub, bigquery } = await rig.sinks({ read: true });
  if (pubsub !== BACKLOG || bigquery !== BACKLOG) {
    throw new Error(`Of ${BACKLOG} messages, Pub/Sub got ${pubsub} and BigQuery ${bigquery}`);
  }
  return { rate };
}

/** The median time of a claim, each one made good before the next, and the time and result of a reading of the depth. */
export async function claim(rig: Rig) {
  const claimer = new Claimer(rig.store, 'events');
  const times: number[] = [];
  while (times.length < 15) {
    const began = clock();
    const { chosen } = await claimer.choose(ROOM);
    const { won } = await claimer.claim(chosen, randomUUID());
    times.push(clock() - began);
    await rig.store.messages.deleteMany({ _id: { $in: [...won.keys()].map(({ _id }) => _id) } });
    await rig.fill(won.size);
  }
  const began = clock();
  const depth = await measure(rig.store);
  return { claimMs: quantile(times, 0.5), depthMs: clock() - began, depth: depth === 'not-declared' ? 0 : depth.ready };
}

/** From before the insert to the later of two instant sinks, for lone messages. */
export async function latency(rig: Rig) {
  const count = 100;
  const arrived = (wanted: number) =>
    poll(
      () => rig.sinks({ read: true }),
      ({ inBoth }) => inBoth === wanted,
    );
  await rig.freshQueue();
  await rig.sinks({ reset: { latencyMs: 0, stamped: true } });
  rig.startWorker();
  await rig.insert();
  await arrived(1);
  await rig.sinks({ reset: { latencyMs: 0, stamped: true } });
  for (let sent = 0; sent < count; sent++) {
    await systemClock.pause(100 + 50 * Math.random());
    await rig.insert();
  }
  const { delaysMs } = await arrived(count);
  return { p50: quantile(delaysMs, 0.5), p99: quantile(delaysMs, 0.99) };
}
