// Everything that a soak runs: the cluster, the sinks, the producer and three workers.
import { systemClock } from '../../lib/clock.ts';
import { configSchema, type PipelineConfig } from '../../lib/config/schema.ts';
import { Sources } from '../../lib/sources/sources.ts';
import { createLog } from '../../lib/telemetry/log.ts';
import type { Google } from '../../local/google/index.ts';
import { startProxy, type TcpProxy } from '../../local/proxy.ts';
import { QUICK_TIMERS } from '../../local/rabbitmq/quick-timers.ts';
import { type LocalCluster, startCluster } from '../rabbitmq-cluster.ts';
import type { FlawOf } from './messages.ts';
import { Producer } from './producer.ts';
import { NAME, PROJECT, Refusals, startSinks } from './sinks.ts';
import type { Release, SoakSource } from './source.ts';
import { waitFor } from './wait.ts';
import { SINK_TIMEOUT_SECONDS, Worker } from './worker.ts';

interface QueueState {
  name: string;
  /** Ready and unacknowledged. Absent while the queue has no statistics. */
  messages?: number;
  leader?: string;
  online?: string[];
}

export interface Rig {
  source: SoakSource;
  cluster: LocalCluster;
  google: Google;
  refusals: Refusals;
  producer: Producer;
  workers: Worker[];
  /** What a worker or a command gets when it next starts. */
  release: Release;
  /** The nodes that have been killed to stay down, in that order, and whether each still is. */
  outages: { node: string; isOver: boolean }[];
  /** The environment of a worker or a command that reaches the broker at these URLs. */
  envFor(urls: string[]): Record<string, string>;
  /** Fires when the rig closes, to end whatever still waits. */
  over: AbortSignal;
  queue(name: string): Promise<QueueState>;
  /** Whether the queues hold nothing but what is parked, not even unacknowledged, and any streams have no lag. */
  isEmpty(): Promise<boolean>;
  /** Waits until every worker consumes, and every queue has a leader and a member on each node that is up. */
  whole(): Promise<void>;
  close(): Promise<void>;
}

export async function startRig(source: SoakSource, release: Release, flawOf: FlawOf): Promise<Rig> {
  const ending = new AbortController();
  const over = ending.signal;
  const closers: (() => Promise<void>)[] = [];
  async function close(): Promise<void> {
    ending.abort();
    for (const each of closers.splice(0).reverse()) await each();
  }

  try {
    const cluster = await startCluster(QUICK_TIMERS);
    closers.push(cluster.close);
    const refusals = new Refusals();
    const google = await startSinks(source.isStream, refusals);
    closers.push(google.close);
    const nodes = [...cluster.nodes];
    const urls = nodes.map(([, { url }]) => url);
    if (source.policy) await nodes[0]?.[1].api('PUT', '/policies/%2F/retention', source.policy);
    const producer = new Producer(urls, source, flawOf, over);
    await producer.declare();

    const worker = { sink_timeout_seconds: SINK_TIMEOUT_SECONDS };
    const envFor = (through: string[]) => ({
      ...google.env,
      MILLRACE_CONFIG: JSON.stringify({ ...source.config(through, release), worker }),
    });
    const workers: Worker[] = [];
    for (const first of nodes.keys()) {
      // Each starts on another node, so that the loss of a leader meets workers on it and away from it.
      const proxies = new Map<string, TcpProxy>();
      for (const [name, { port }] of [...nodes.slice(first), ...nodes.slice(0, first)])
        proxies.set(name, await startProxy(port));
      const started = new Worker(proxies, envFor);
      closers.push(...[...proxies.values()].map((proxy) => proxy.close), () => started.kill());
      workers.push(started);
    }

    const queue = (name: string) => cluster.get<QueueState>(`/queues/%2F/${name}`);
    const sources = new Sources(systemClock);
    closers.push(() => sources.close());
    async function hasNoLag(): Promise<boolean> {
      const pipeline = configSchema.parse(source.config(urls, release)).pipelines[NAME] as PipelineConfig;
      const depth = await sources.open(pipeline, createLog(), { project: PROJECT, pipeline: NAME }).measure();
      return typeof depth === 'object' && depth.ready + (depth.unacknowledged ?? 0) === 0;
    }
    const holdsNothing = async (name: string) => (await queue(name)).messages === 0;
    const isEmpty = async () =>
      (await holdsNothing(source.retry)) && (source.isStream ? hasNoLag() : holdsNothing(NAME));

    const outages: Rig['outages'] = [];
    async function whole(): Promise<void> {
      for (const each of workers) await waitFor('a worker to consume', () => each.isConsuming(), over);
      const up = nodes.length - outages.filter(({ isOver }) => !isOver).length;
      for (const name of [...source.names, source.retry, source.parked]) {
        const isWhole = ({ leader, online = [] }: QueueState) => leader && online.length >= up;
        await waitFor(`${name} to have a leader and all its members`, () => queue(name).then(isWhole), over);
      }
    }
    await whole();
    return {
      ...{ source, cluster, google, refusals, producer, workers, release, outages, over },
      ...{ envFor, queue, isEmpty, whole, close },
    };
  } catch (error) {
    await close();
    throw error;
  }
}
