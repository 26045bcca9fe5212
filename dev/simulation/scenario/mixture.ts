// Draws features and faults together. Traffic comes in bursts, and faults, deploys and replays begin around a burst,
// since one that meets no message proves nothing.
import { type Random, times } from '../random.ts';
import { drawMessages, type Unnumbered } from './messages.ts';
import { drawChange, drawRelease } from './pipelines.ts';
import { BROKER_FAULTS, type Fault, type Release, type Scenario, SINK_FAULTS, WORKER_FAULTS } from './types.ts';

export type Draft = Omit<Scenario, 'seed' | 'messages'> & { messages: Unnumbered[]; bursts: number[] };

export function drawMixture(random: Random): Draft {
  const release = drawRelease(random);
  const workers = random.pick([1, 1, 2, 2, 3]);
  let at = -2000;
  const bursts = times(random.between(3, 5), () => (at += random.between(2000, 5000)));
  const moment = () => Math.max(0, random.pick(bursts) + random.between(-60, 100));
  return {
    workers,
    release,
    bursts,
    deploys: random.chance(0.35) ? [{ at: moment(), release: drawChange(random, release) }] : [],
    messages: release.pipelines.flatMap((pipeline) => drawMessages(random, pipeline, bursts)),
    faults: [
      ...times(random.pick([0, 2, 3, 4, 5, 7]), () => drawFault(random, moment(), release, workers)),
      ...(random.chance(0.08) ? drawCrashLoop(random, moment(), release, workers) : []),
    ],
    replays: times(random.pick([0, 0, 1, 2]), moment),
    repairs: random.chance(0.5),
  };
}

function drawFault(random: Random, at: number, { pipelines }: Release, workers: number): Fault {
  // The long ones outlast the heartbeat, and the time in which a pipeline must move or say why not.
  const ms = random.chance(0.08) ? random.between(45_000, 80_000) : random.pick([100, 800, 2500, 7000]);
  const where = random.next();
  if (where < 0.45) {
    const { target } = random.pick(pipelines.flatMap(({ sinks }) => sinks));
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
