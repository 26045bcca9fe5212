// Puts the scenario on the timeline: the producers, the faults, and what the operator does.
import { loadKinds, SourceClients } from '../product.ts';
import { PROJECT } from '../scenario/config.ts';
import { pipelineIn } from '../scenario/expected.ts';
import { envelopeOf } from '../scenario/messages.ts';
import type { Fault, MessagePlan, Release } from '../scenario/types.ts';
import { layAmbushes } from './ambush.ts';
import type { Fleet } from './fleet.ts';
import { Stream } from './stream.ts';
import type { World } from './world.ts';

const HOURS_OF_ENTRIES = 50_000;

/** Returns the moment at which the last of it is over. */
export function schedule(world: World, fleet: Fleet): number {
  const { run, broker } = world;
  const { workers, release, messages, faults, deploys, replays } = run.scenario;
  const moments: [at: number, act: () => unknown][] = [];
  for (let place = 0; place < workers; place++) moments.push([0, () => fleet.start(place)]);
  for (const together of chunksOf(messages)) {
    const [{ at, queue: name, pipeline, batch }] = together;
    const publish = () => {
      const queue = broker.queue(name);
      const envelopes = together.map((message) => envelopeOf(message, pipelineIn(release, pipeline)));
      if (queue instanceof Stream) queue.publishChunk(envelopes, batch);
      else for (const envelope of envelopes) queue.publish(envelope);
    };
    moments.push([at, publish]);
  }
  for (const fault of faults) {
    moments.push([fault.at, () => begin(fault, world, fleet)], [fault.at + fault.ms, () => end(fault, world)]);
  }
  for (const deploy of deploys) moments.push([deploy.at, () => fleet.deploy(deploy.release)]);
  for (const { at, killedAfterMs } of replays) moments.push([at, () => replay(world, fleet.release, killedAfterMs)]);
  layAmbushes(world, fleet);
  for (const [at, act] of moments) run.timeline.at(at, act);
  return Math.max(...moments.map(([at]) => at));
}

/** The messages that are published in one step. */
function chunksOf(messages: readonly MessagePlan[]): [MessagePlan, ...MessagePlan[]][] {
  const chunks: [MessagePlan, ...MessagePlan[]][] = [];
  for (const message of messages) {
    const last = chunks.findLast(([{ queue }]) => queue === message.queue);
    if (message.batch && last?.[0].batch === message.batch && last[0].at === message.at) last.push(message);
    else chunks.push([message]);
  }
  return chunks;
}

/** Faults that are not named here act by being in force. See faults.ts. */
function begin(fault: Fault, world: World, fleet: Fleet): void {
  const { kind, ms } = fault;
  const instance = 'worker' in fault ? fleet.places[fault.worker] : undefined;
  world.run.note('fault', `${kind} for ${ms} ms ${'target' in fault ? fault.target : (instance?.process.name ?? '')}`);
  if (kind === 'restart') for (const connection of world.connections()) connection.cut('reset');
  if (kind === 'restart' || kind === 'closed-port') for (const socket of world.streamSockets()) socket.cut('reset');
  if (kind === 'hours-pass')
    for (const stream of world.broker.streams)
      if (/\.(?!journal$)\w+$/.test(stream.name)) stream.grow(HOURS_OF_ENTRIES);
  if (kind === 'dead-streams') world.google.killStreams(fault.target, fault.code);
  if (kind === 'node-killed' || kind === 'node-vanishes') {
    world.broker.cluster.loseLeaders(world.broker.replicated, fault);
    const [how, missedMs] = kind === 'node-killed' ? (['reset', 0] as const) : (['silence', ms] as const);
    for (const connection of world.connections())
      if (connection.node === fault.node) connection.loseNode(how, missedMs);
    for (const socket of world.streamSockets()) if (socket.node === fault.node) socket.cut(how);
  }
  if (!instance || !('worker' in fault)) return;

  const connections = [...world.connections(instance.process), ...world.streamSockets(instance.process)];
  if (kind === 'crash') world.kill(instance.process);
  if (kind === 'sigterm') fleet.terminate(instance);
  if (kind === 'crash' || kind === 'sigterm') fleet.replaceAfter(fault.worker, ms);
  if (kind === 'freeze') fleet.freeze(instance, ms);
  if (kind === 'silence') for (const connection of connections) connection.cut('silence');
  if (kind === 'cut' && connections.length > 0) world.run.random.pick(connections).cut('reset');
}

function end({ kind }: Fault, world: World): void {
  world.run.note('fault', `${kind} ends`);
  if (!world.faults.active('alarm')) for (const connection of world.connections()) connection.unblock();
}

/** What `millrace parked replay` does. It may fail under a fault, and must lose nothing if it does. */
export async function replay(world: World, release: Release, killedAfterMs?: number): Promise<boolean> {
  const process = world.spawn('replay');
  if (killedAfterMs) world.run.timeline.after(killedAfterMs, () => world.kill(process));
  const { pipelines } = world.configOf(release, process.name);
  const clients = new SourceClients(await loadKinds(Object.values(pipelines)), process.clock);
  world.run.note(process.name, 'starts');
  try {
    for (const [pipeline, settings] of Object.entries(pipelines)) {
      const source = clients.open(settings, world.logOf(process), { project: PROJECT, pipeline });
      for (const place of source.parkingPlaces())
        await place.scan({ action: 'replay', pick: () => true, picksAll: true, progress() {} });
    }
    return true;
  } catch (error) {
    world.run.note(process.name, `fails: ${error}`);
    return false;
  } finally {
    await clients.close();
    world.kill(process);
  }
}
