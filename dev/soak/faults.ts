// Each fault is injected, lasts a while and is then lifted. One that finds nothing to act on fails the run.
import { setTimeout as sleep } from 'node:timers/promises';
import { status } from '@grpc/grpc-js';
import type { Sink } from '../../local/demo/names.ts';
import type { Fault } from '../../local/google/faults.ts';
import type { Rig } from './rig.ts';
import { HEALTHY } from './sinks.ts';
import { waitFor } from './wait.ts';
import { HEARTBEAT_SECONDS, type Worker } from './worker.ts';

/** The seed's choices for one fault. */
export interface FaultChoices {
  /** From 0 up to 1: picks the worker. */
  victim: number;
  holdMs: number;
}

export type Injection = (rig: Rig, choices: FaultChoices) => Promise<void>;

export const hold = ({ over }: Rig, { holdMs }: FaultChoices) => sleep(holdMs, undefined, { signal: over });
const pick = (workers: Worker[], { victim }: FaultChoices) => workers[Math.floor(victim * workers.length)] as Worker;

const endWorker =
  (how: 'kill' | 'stop'): Injection =>
  async (rig, choices) => {
    // No fault ends the first worker, so that its memory can be watched.
    const worker = pick(rig.workers.slice(1), choices);
    await worker[how]();
    await hold(rig, choices);
    worker.restart();
  };

/** For long enough that the broker gives up on it, so that it wakes to find its work in other hands. */
const freezeWorker: Injection = async (rig, choices) => {
  const worker = pick(rig.workers, choices);
  worker.signal('SIGSTOP');
  await hold(rig, { ...choices, holdMs: choices.holdMs + 4000 * HEARTBEAT_SECONDS }).finally(() =>
    worker.signal('SIGCONT'),
  );
};

const breakLink =
  (how: 'cut' | 'silence'): Injection =>
  async (rig, choices) => {
    const proxies = [...pick(rig.workers, choices).proxies.values()];
    await waitFor('a link to break', () => proxies.some(({ connections }) => connections > 0), rig.over);
    for (const proxy of proxies) {
      proxy.refuse();
      proxy[how]();
    }
    await hold(rig, choices);
    // Silenced connections stay dead, so only heartbeats end them.
    for (const proxy of proxies) proxy.restore();
  };

const loseLeader: Injection = async (rig, choices) => {
  const { cluster, over } = rig;
  const leader = async () => cluster.nodes.get((await rig.queue(rig.source.names[0] ?? '')).leader ?? '');
  const node = await waitFor('a leader', leader, over);
  await node.kill();
  await waitFor('a new leader', async () => ((await leader()) ?? node) !== node, over);
  await hold(rig, choices);
  await node.start();
};

const breakSink =
  (sink: Sink, fault: Fault): Injection =>
  async (rig, choices) => {
    const { faults } = rig.google[sink];
    // The healthy latency counts as injected too.
    const before = faults.injected;
    faults.set({ ...HEALTHY, ...fault });
    await waitFor(`a request to ${sink}`, () => faults.injected > before, rig.over);
    await hold(rig, choices);
    faults.set(HEALTHY);
  };

export const FAULTS = {
  'worker killed': endWorker('kill'),
  'scale-in': endWorker('stop'),
  'worker frozen': freezeWorker,
  'leader lost': loseLeader,
  'link cut': breakLink('cut'),
  'link silent': breakLink('silence'),
  'Pub/Sub fails': breakSink('pubsub', { fail: status.UNAVAILABLE }),
  'Pub/Sub hangs': breakSink('pubsub', { hang: true }),
  'Pub/Sub loses replies': breakSink('pubsub', { loseReply: true }),
  'BigQuery fails': breakSink('bigquery', { fail: status.UNAVAILABLE }),
  'BigQuery hangs': breakSink('bigquery', { hang: true }),
  'BigQuery loses replies': breakSink('bigquery', { loseReply: true }),
} satisfies Record<string, Injection>;
