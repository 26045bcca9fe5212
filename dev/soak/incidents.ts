// What happens to a deployment over weeks, beyond brief faults: nodes that stay down, replays, and new configs.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { startShaper } from '../../local/shaper.ts';
import { hold, type Injection } from './faults.ts';
import { startReplay } from './replay.ts';
import type { Rig } from './rig.ts';
import { HEALTHY } from './sinks.ts';
import type { Release } from './source.ts';
import { PATIENCE_MS, POLL_MS, waitFor } from './wait.ts';
import { urlThrough } from './worker.ts';

/** Of the link of a replay that is to be killed, so that there is time to aim between its copies and its acks. */
const ROUND_TRIP_MS = 60;
/** More than a replay reads at first, so that it has finished with some messages when it is killed. */
const READ_BEFORE_KILL = 5;
const REQUESTS_A_LOST_REPLY = 5;

interface Consumer {
  queue: { name: string };
  channel_details: { node?: string };
}

/** It is a node that has not been down before, and through which a partition is being read. */
const killNode: Injection = async (rig) => {
  const spared = rig.outages.map(({ node }) => node);
  async function nodeOfAnOwner(): Promise<string | undefined> {
    const readers = (await rig.cluster.get<Consumer[]>('/consumers'))
      .filter(({ queue }) => rig.source.names.includes(queue.name))
      .flatMap(({ channel_details }) => channel_details.node ?? []);
    const found = readers.find((node) => !spared.includes(node));
    // Every owner is on a node that has had its turn, so they are made to move.
    if (!found) for (const node of readers) for (const { proxies } of rig.workers) proxies.get(node)?.cut();
    return found;
  }
  const node = await waitFor('a node that an owner is connected to', nodeOfAnOwner, rig.over);
  rig.outages.push({ node, isOver: false });
  await rig.cluster.nodes.get(node)?.kill();
};

const reviveNode: Injection = async ({ outages, cluster }) => {
  for (const outage of outages) {
    await cluster.nodes.get(outage.node)?.start();
    outage.isOver = true;
  }
};

/** One worker at a time, so that the old config and the new run side by side. */
const rollOut =
  (change: Partial<Release>): Injection =>
  async (rig) => {
    Object.assign(rig.release, change);
    for (const worker of rig.workers) {
      await worker.stop();
      worker.restart();
      await waitFor('a worker to start with the new config', () => worker.isConsuming(), rig.over);
    }
  };

const somethingParked = ({ producer, source, over }: Rig) =>
  waitFor('a parked message', () => producer.ready(source.parked), over);

const killReplay: Injection = async (rig, { victim }) => {
  const [, node] = [...rig.cluster.nodes].find(([name]) => rig.outages.every((o) => o.isOver || o.node !== name)) ?? [];

  const link = await startShaper(Number(node?.port), { roundTripMs: ROUND_TRIP_MS });
  try {
    let most = await somethingParked(rig);
    const { command, succeeded } = startReplay(rig, [urlThrough(link.port)]);
    // Workers go on parking, so the count is compared with its highest.
    for (let ready = most; command.running && ready > Math.max(0, most - READ_BEFORE_KILL); await sleep(5)) {
      ready = await rig.producer.ready(rig.source.parked);
      most = Math.max(most, ready);
    }
    await sleep(ROUND_TRIP_MS * (0.5 + victim));
    await (command.running ? command.kill() : succeeded());
  } finally {
    await link.close();
  }
};

/** At the worst moment: a table is storing a replayed row, and has not yet answered. */
const killWorkersInReplay: Injection = async (rig, choices) => {
  await somethingParked(rig);
  const replay = startReplay(rig);
  const signal = AbortSignal.any([rig.over, AbortSignal.timeout(PATIENCE_MS)]);
  const storing = once(rig.refusals, 'relented', { signal }).catch((cause) =>
    Promise.reject(new Error('No replayed row reached a table', { cause })),
  );
  // Either may hold the row. The first worker is spared, as by every fault.
  const victims = rig.workers.slice(1);
  await Promise.all([replay.succeeded(), storing.then(() => Promise.all(victims.map((worker) => worker.kill())))]);
  await hold(rig, choices);
  for (const worker of victims) worker.restart();
};

/** Only some, since a lane whose every reply is lost would never get as far as the replayed rows. */
const loseRepliesInReplay: Injection = async (rig, choices) => {
  await somethingParked(rig);
  const sinks = [
    { faults: rig.google.pubsub.faults, only: {}, nextAt: 0 },
    { faults: rig.google.bigquery.faults, only: { containing: 'flaw' }, nextAt: 0 },
  ];
  const losing = setInterval(() => {
    for (const sink of sinks.filter(({ faults, nextAt }) => faults.requests >= nextAt)) {
      sink.faults.set({ ...HEALTHY, ...sink.only, loseReply: true, times: 1 });
      sink.nextAt = sink.faults.requests + REQUESTS_A_LOST_REPLY;
    }
  }, POLL_MS);
  try {
    await startReplay(rig).succeeded();
    await hold(rig, choices);
    await waitFor('the replayed messages', async () => (await rig.queue(rig.source.retry)).messages === 0, rig.over);
  } finally {
    clearInterval(losing);
    for (const { faults } of sinks) faults.set(HEALTHY);
  }
};

/** These can come at any time, as faults do. */
export const REPLAYS = {
  'replay killed': killReplay,
  'replay, workers killed': killWorkersInReplay,
  'replay, replies lost': loseRepliesInReplay,
} satisfies Record<string, Injection>;

/** These leave something changed, so the plan gives them a fixed order. */
export const CHANGES = {
  'node stays down': killNode,
  'node returns': reviveNode,
  'table added': rollOut({ tables: ['bigquery', 'added'] }),
  'transform fixed': rollOut({ transform: 'fixed' }),
} satisfies Record<string, Injection>;
