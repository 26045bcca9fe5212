// Draws features and faults together. Traffic comes in bursts, and faults, deploys and replays begin around a burst,
// since one that meets no message proves nothing.
import { type Random, times } from '../random.ts';
import { drawMessages, type Unnumbered } from './messages.ts';
import { drawChange, drawRelease } from './pipelines.ts';
import {
  BROKER_FAULTS,
  type Fault,
  type PipelinePlan,
  type Release,
  type Scenario,
  SINK_FAULTS,
  type SinkPlan,
  STEPS,
  STREAM_DEATHS,
  WORKER_FAULTS,
} from './types.ts';

export type Draft = Omit<Scenario, 'seed' | 'messages'> & { messages: Unnumbered[]; bursts: number[] };

/** The retention that a user would want for a stream of business events. */
export const HUGE_POLICY = { 'max-length-bytes': 20_000_000_000 };

export function drawMixture(random: Random): Draft {
  const release = drawRelease(random);
  const workers = random.pick([1, 1, 2, 2, 3]);
  let at = -2000;
  const bursts = times(random.between(3, 5), () => (at += random.between(2000, 5000)));
  const moment = () => Math.max(0, random.pick(bursts) + random.between(-60, 100));
  const nodes = random.pick([1, 3]);
  const losesNode = nodes > 1 && random.chance(0.2);
  return {
    workers,
    nodes,
    broker: random.chance(0.25) ? { policy: random.pick([HUGE_POLICY, drawTinyPolicy(random)]) } : {},
    release,
    bursts,
    deploys: random.chance(0.35) ? [{ at: moment(), release: drawChange(random, release) }] : [],
    messages: release.pipelines.flatMap((pipeline) => drawMessages(random, pipeline, bursts)),
    faults: [
      ...times(random.pick([0, 2, 3, 4, 5, 7]), () => drawFault(random, moment(), release, workers)),
      ...(random.chance(0.08) ? drawCrashLoop(random, moment(), release, workers) : []),
      ...(random.chance(0.2) ? [drawAmbush(random, moment())] : []),
      ...(losesNode ? drawNodeFault(random, moment(), random.pick(['node-killed', 'node-joins'])) : []),
    ],
    replays: times(random.pick([0, 0, 1, 2]), () => ({ at: moment() })),
    repairs: random.chance(0.5),
  };
}

export function mixtureWith(random: Random, wanted: (sink: SinkPlan, pipeline: PipelinePlan) => boolean | undefined) {
  for (;;) {
    const draft = drawMixture(random);
    for (const pipeline of draft.release.pipelines) {
      const sink = pipeline.sinks.find((each) => wanted(each, pipeline));
      if (sink) return { draft, pipeline, target: sink.target };
    }
  }
}

export function drawTinyPolicy(random: Random): Record<string, unknown> {
  const limit = random.chance(0.5) ? { 'max-length-bytes': random.pick([1, 3000]) } : { 'max-age': '1s' };
  return { ...limit, 'stream-max-segment-size-bytes': random.pick([1, 1, 500, 2000]) };
}

export function drawAmbush(random: Random, at: number, step = random.pick(STEPS)): Fault {
  return { kind: random.pick(['kill-after', 'cut-after']), at, ms: 2000, step, nth: random.pick([1, 1, 2, 3, 5, 8]) };
}

/** Workers try the first node first, so that is the one to strike most often. */
export function drawNodeFault(
  random: Random,
  at: number,
  kind: 'node-killed' | 'node-vanishes' | 'node-joins',
): Fault[] {
  if (kind === 'node-killed') return [{ kind, at, ms: random.between(300, 5000), node: random.pick([0, 0, 0, 1]) }];
  // Erlang's net_ticktime is a minute.
  if (kind === 'node-vanishes') return [{ kind, at, ms: random.between(45_000, 75_000), node: 0 }];
  if (random.chance(0.4)) return [{ kind, at: 0, ms: 0, node: 0 }];
  // Workers on the first node go on to the second when they have to connect again.
  return [
    { kind, at, ms: 0, node: 1 },
    { kind: 'restart', at: at + 1, ms: 0 },
  ];
}

function drawFault(random: Random, at: number, { pipelines }: Release, workers: number): Fault {
  // The long ones outlast the heartbeat, and the time in which a pipeline must move or say why not.
  const ms = random.chance(0.08) ? random.between(45_000, 80_000) : random.pick([100, 800, 2500, 7000]);
  const where = random.next();
  if (where < 0.45) {
    const { target } = random.pick(pipelines.flatMap(({ sinks }) => sinks));
    if (random.chance(0.1)) return { kind: 'dead-streams', at, ms: 0, target, code: random.pick(STREAM_DEATHS) };
    return { kind: random.pick(SINK_FAULTS), at, ms, target };
  }
  if (where < 0.72) return { kind: random.pick(WORKER_FAULTS), at, ms, worker: random.between(0, workers - 1) };
  return { kind: random.pick(BROKER_FAULTS), at, ms };
}

/** Workers end again and again while a sink is down, which spends the deliveries of all that they hold. */
function drawCrashLoop(random: Random, at: number, { pipelines }: Release, workers: number): Fault[] {
  const { sinks } = pipelines.find(({ limited }) => limited) ?? random.pick(pipelines);
  const rounds = random.pick([7, 24]);
  const kind = random.pick(['crash', 'cut']);
  return [
    { kind: 'outage', at, ms: 500 * (rounds + 1), target: random.pick(sinks).target },
    ...times(rounds, (round) => ({ kind, at: at + 500 * (round + 1), ms: 50, worker: round % workers })),
  ];
}
