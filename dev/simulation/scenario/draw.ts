// Draws a whole scenario from a seed. Traffic comes in bursts, and faults, deploys and replays begin around a burst,
// since one that meets no message proves nothing.
import { KNOWN_FAULTS } from '../known-faults.ts';
import { type Random, times } from '../random.ts';
import { drawMessages, plainMessage, type Unnumbered } from './messages.ts';
import { drawChange, drawPipeline, drawRelease, withTransforms } from './pipelines.ts';
import { BROKER_FAULTS, type Fault, type Release, type Scenario, SINK_FAULTS, WORKER_FAULTS } from './types.ts';

type Draft = Omit<Scenario, 'seed' | 'messages'> & { messages: Unnumbered[] };

export function drawScenario(seed: number, random: Random): Scenario {
  // By the seed, so that even a short series of seeds has each of the rare ones.
  const rare = KNOWN_FAULTS.failingPipelines ? undefined : [drawBadDeploy, drawCrowd][(seed % 16) - 7];
  const draft = (rare ?? drawMixture)(random);
  const inOrder = draft.messages.sort((a, b) => a.at - b.at);
  return { ...draft, seed, messages: inOrder.map((message, index) => ({ ...message, number: index + 1 })) };
}

function drawMixture(random: Random): Draft {
  const release = drawRelease(random);
  const workers = random.pick([1, 1, 2, 2, 3]);
  let at = -2000;
  const bursts = times(random.between(3, 5), () => (at += random.between(2000, 5000)));
  const moment = () => Math.max(0, random.pick(bursts) + random.between(-60, 100));
  return {
    workers,
    release,
    deploys: random.chance(0.35) ? [{ at: moment(), release: drawChange(random, release) }] : [],
    messages: release.pipelines.flatMap((pipeline) => drawMessages(random, pipeline, bursts)),
    faults: times(random.pick([0, 2, 3, 4, 5, 7]), () => drawFault(random, moment(), release, workers)),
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
  return { kind: random.pick(['slow-parking', ...BROKER_FAULTS]), at, ms };
}

/** The transforms throw on every message of a backlog, until a deploy fixes them. */
function drawBadDeploy(random: Random): Draft {
  const draft = drawMixture(random);
  const pipelines = draft.release.pipelines.map((pipeline) => ({ ...pipeline, transform: 'sound' as const }));
  const release = { ...draft.release, pipelines };
  const backlog = pipelines.flatMap((pipeline) => times(80, (index) => plainMessage(pipeline, 0, `k${index % 5}`)));
  return {
    ...draft,
    release: withTransforms(release, 'broken'),
    deploys: [{ at: random.between(50_000, 70_000), release }],
    messages: [...backlog, ...draft.messages.filter(({ padding }) => padding < 1000)],
    repairs: true,
  };
}

/** Failing pipelines take more large messages than a worker can hold, and then a healthy one gets one too. */
function drawCrowd(random: Random): Draft {
  const pipelines = times(7, (index) => {
    const { transform: _, ...pipeline } = drawPipeline(random, `p${index}`);
    const sinks = pipeline.sinks.slice(0, 1).map(({ only: _, ...sink }) => sink);
    return { ...pipeline, queues: pipeline.queues.slice(0, 1), sinks };
  });
  const [healthy, failing] = [pipelines.slice(0, 1), pipelines.slice(1)];
  const large = { padding: 9_000_000 };
  return {
    workers: 1,
    release: { pipelines, bufferMib: 16, sinkTimeoutSeconds: 5 },
    deploys: [],
    messages: [
      ...failing.map((pipeline) => ({ ...plainMessage(pipeline, 3000, 'k1'), ...large })),
      ...healthy.map((pipeline) => ({ ...plainMessage(pipeline, 8000, 'k1'), ...large })),
      ...pipelines.flatMap((pipeline) => times(10, (index) => plainMessage(pipeline, 8001, `k${index % 3}`))),
    ],
    faults: failing
      .flatMap(({ sinks }) => sinks)
      .map(({ target }) => ({ kind: random.pick(['outage', 'forbidden']), at: 2500, ms: 60_000, target })),
    replays: [],
    repairs: false,
  };
}
