// Scenarios for what chance alone would bring together too seldom. Most are a mixture with something added.
import { type Random, times } from '../random.ts';
import { plainMessage } from './messages.ts';
import { type Draft, drawMixture, mixtureWith } from './mixture.ts';
import { drawPipeline, withTransforms } from './pipelines.ts';
import { type Fault, SINK_FAULTS } from './types.ts';

/** An exactly-once table refuses rows, and has to wait with later ones while each is slowly parked. */
export function drawSlowParking(random: Random): Draft {
  const { draft, pipeline, target } = mixtureWith(random, ({ exactlyOnce, only }) => exactlyOnce && !only);
  for (const message of draft.messages)
    if (message.pipeline === pipeline.name && random.chance(0.12)) message.poison = { target, named: true };
  for (const at of draft.bursts) draft.faults.push({ kind: 'slow-parking', at, ms: random.pick([300, 1900, 1900]) });
  return draft;
}

/** An ordered topic fails in the midst of each burst. */
export function drawShakyOrder(random: Random): Draft {
  const { draft, target } = mixtureWith(random, ({ ordered }) => ordered);
  for (const at of draft.bursts) draft.faults.push({ kind: random.pick(SINK_FAULTS), at, ms: 200, target });
  return draft;
}

/** Every sink has routing keys, and the config drops what none of them wants, unless its key was lost. */
export function drawLostKeys(random: Random): Draft {
  const { draft, pipeline } = mixtureWith(
    random,
    (_sink, { sinks, unwanted }) => unwanted !== 'park' && sinks.every(({ only }) => only),
  );
  for (const message of draft.messages) if (message.pipeline === pipeline.name) message.keyLost = random.chance(0.1);
  return draft;
}

/** An alarm or a journal that is not stored holds up a stream for long, and no other fault can be blamed. */
export const drawLongWait =
  (kind: 'alarm' | 'slow-journal') =>
  (random: Random): Draft => {
    const { draft } = mixtureWith(random, (_sink, { source }) => source === 'stream');
    const fault: Fault = { kind, at: random.pick([0, 2000]), ms: 75_000 };
    return { ...draft, faults: [fault] };
  };

/** The transforms throw on every message of a backlog, until a deploy fixes them. */
export function drawBadDeploy(random: Random): Draft {
  const draft = drawMixture(random);
  const pipelines = draft.release.pipelines.map((pipeline) => ({ ...pipeline, transform: 'sound' as const }));
  const release = { ...draft.release, pipelines };
  const backlog = pipelines.flatMap((pipeline) => times(80, (index) => plainMessage(pipeline, 0, `k${index % 5}`)));
  return {
    ...draft,
    release: withTransforms(release, 'broken'),
    deploys: [{ at: random.between(62_000, 75_000), release }],
    messages: [...backlog, ...draft.messages.filter(({ padding }) => padding < 1000)],
    repairs: true,
  };
}

/** Failing pipelines take more large messages than a worker can hold, and then a healthy one gets one too. */
export function drawCrowd(random: Random): Draft {
  const pipelines = times(7, (index) => {
    const { transform: _, ...pipeline } = drawPipeline(random, `p${index}`);
    const sinks = pipeline.sinks.slice(0, 1).map(({ only: _, ...sink }) => sink);
    return { ...pipeline, queues: pipeline.queues.slice(0, 1), sinks };
  });
  const [healthy, failing] = [pipelines.slice(0, 1), pipelines.slice(1)];
  const large = { padding: 9_000_000 };
  return {
    workers: 1,
    bursts: [],
    broker: {},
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
