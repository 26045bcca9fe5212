// Scenarios for streams: on a cluster, under a user's policies, and through replays.
import { type Random, times } from '../random.ts';
import { plainMessage } from './messages.ts';
import { type Draft, drawAmbush, drawNodeFault, drawTinyPolicy, HUGE_POLICY, mixtureWith } from './mixture.ts';
import { drawChange, drawPipeline } from './pipelines.ts';
import { type Fault, type PipelinePlan, type Release, type SinkPlan, STREAM_DEATHS } from './types.ts';

/** About an hour of a busy exactly-once table. */
const LONG_JOURNAL_ENTRIES = 60_000;

const anyStream = (random: Random) => mixtureWith(random, (_sink, { source }) => source === 'stream');
const anyExactlyOnce = (random: Random) => mixtureWith(random, ({ exactlyOnce, only }) => exactlyOnce && !only);

function drawStream(random: Random, name: string): PipelinePlan {
  for (;;) {
    const pipeline = drawPipeline(random, name);
    if (pipeline.source === 'stream') return pipeline;
  }
}

/** Good messages at these moments, and nothing else. */
function calm(workers: number, pipelines: PipelinePlan[], bursts: number[]): Draft {
  const messages = pipelines.flatMap((pipeline) =>
    bursts.flatMap((at) => times(6, (index) => plainMessage(pipeline, at + 10 * index, `k${index}`))),
  );
  const release = { pipelines, bufferMib: 4, sinkTimeoutSeconds: 5 };
  return { workers, release, bursts, messages, broker: {}, deploys: [], faults: [], replays: [], repairs: false };
}

/** A node dies for good, or one joins that has no replicas. In most, nothing else happens, so the time is checked. */
export const drawCluster =
  (kinds: readonly ('node-killed' | 'node-vanishes' | 'node-joins')[]) =>
  (random: Random): Draft => {
    const streams = times(random.between(1, 2), (index) => drawStream(random, `p${index}`));
    const draft = random.chance(0.6)
      ? calm(random.between(1, 3), streams, [1000, 6000, 9000])
      : anyStream(random).draft;
    const at = random.pick(draft.bursts) + random.between(-60, 100);
    const others = draft.faults.filter((fault) => !('node' in fault));
    return { ...draft, nodes: 3, faults: [...others, ...drawNodeFault(random, at, random.pick(kinds))] };
  };

/** Each pipeline has one partition, and the workers come and go. */
export function drawSpread(random: Random): Draft {
  const pipelines = times(random.between(3, 6), (index) => {
    const pipeline = drawStream(random, `p${index}`);
    return { ...pipeline, queues: pipeline.queues.slice(0, 1), sinks: pipeline.sinks.slice(0, 1) };
  });
  const draft = calm(random.between(2, 4), pipelines, [1000, 6000]);
  const worker = random.between(0, draft.workers - 1);
  return {
    ...draft,
    faults: [{ kind: random.pick(['crash', 'sigterm']), at: random.pick([0, 3000]), ms: 4000, worker }],
  };
}

/** A policy that was meant for the user's streams matches Millrace's too, and workers then take over from each other. */
export function drawOverreach(random: Random): Draft {
  const { draft } = anyStream(random);
  const worker = random.between(0, draft.workers - 1);
  for (const at of draft.bursts) draft.faults.push({ kind: random.pick(['crash', 'sigterm']), at, ms: 300, worker });
  draft.faults.push(drawAmbush(random, random.pick(draft.bursts), 'recording'));
  return { ...draft, broker: { policy: drawTinyPolicy(random) } };
}

/** Such a policy has let journals grow for hours, and lets whatever else Millrace keeps grow too. */
export function drawLongJournal(random: Random): Draft {
  const late = times(8, (index) => 64_000 + 600 * index);
  const draft = calm(random.between(1, 2), [drawStream(random, 'p0')], [0, 1000, ...late]);
  const faults: Fault[] = [
    // The first moments are when a worker finds the journal long.
    ...times(random.between(0, 2), () => drawAmbush(random, 0, 'recording')),
    { kind: 'hours-pass', at: 2000, ms: 0 },
    { kind: random.pick(['crash', 'sigterm']), at: random.pick([3000, 65_000]), ms: 300, worker: 0 },
  ];
  return { ...draft, faults, broker: { policy: HUGE_POLICY, journalEntries: LONG_JOURNAL_ENTRIES } };
}

/** Other clients use the stream protocol. They send sub-entry batches, most of them compressed, and store their offsets. */
export function drawBatches(random: Random): Draft {
  const { draft, pipeline } = anyStream(random);
  const share = random.pick([0, 0.1, 0.5, 1]);
  const [closesPort, namesPort] = [random.chance(0.3), random.chance(0.4)];
  // Over AMQP, a batch of one looks just like a segment's start. A worker passes it if it has never reached the port,
  // and the config does not say that there is one.
  const fewest = closesPort && !namesPort ? 2 : 1;
  for (const queue of pipeline.queues) {
    const rest = draft.messages.filter((message) => message.queue === queue).sort((a, b) => a.at - b.at);
    while (rest.length > 0) {
      const together = rest.splice(0, random.pick([1, 2, 2, 3, 8]));
      const sending = { at: together.at(-1)?.at, batch: random.pick(['gzip', 'gzip', 'plain']) };
      if (together.length >= fewest && random.chance(share))
        for (const message of together) Object.assign(message, sending);
    }
  }
  if (closesPort)
    draft.faults.push({ kind: 'closed-port', at: random.pick(draft.bursts), ms: random.pick([800, 7000, 50_000]) });
  return { ...draft, broker: { ...draft.broker, streamPlugin: true, ...(namesPort && { streamPort: 5552 }) } };
}

/** Nothing arrives for longer than `consumer_timeout`, at the least that RabbitMQ supports. */
export function drawQuiet(random: Random): Draft {
  const draft = calm(random.between(1, 2), [drawStream(random, 'p0')], [1000, 135_000]);
  return { ...draft, broker: { consumerTimeoutMs: 60_000 } };
}

/** An exactly-once table refuses rows without naming them, and later its write streams die in each way. */
export function drawWriteStreams(random: Random): Draft {
  const { draft, pipeline, target } = anyExactlyOnce(random);
  for (const message of draft.messages)
    if (message.pipeline === pipeline.name && random.chance(0.06)) message.poison = { target, named: false };
  const deaths = STREAM_DEATHS.map((code, index): Fault => {
    return { kind: 'dead-streams', at: draft.bursts.at(-1 - index) ?? 0, ms: 0, target, code };
  });
  if (random.chance(0.7)) return { ...draft, workers: 1, faults: deaths, deploys: [] };
  return { ...draft, faults: [...draft.faults, ...deaths] };
}

/** One pipeline, with at least two exactly-once tables that want every message. */
function twoTables(random: Random) {
  const isFit = ({ exactlyOnce, only }: SinkPlan) => exactlyOnce && !only;
  const found = mixtureWith(random, (sink, { sinks }) => isFit(sink) && sinks.filter(isFit).length > 1);
  const { draft, pipeline, target } = found;
  draft.release.pipelines = [pipeline];
  draft.messages = draft.messages.filter((message) => message.pipeline === pipeline.name);
  draft.faults = draft.faults.map((fault) => ('target' in fault ? { ...fault, target } : fault));
  return found;
}

/** Many messages of an exactly-once table are parked, and replayed while processes die and the config changes. */
export function drawReplays(random: Random): Draft {
  const { draft, pipeline, target } = random.chance(0.7) ? twoTables(random) : anyExactlyOnce(random);
  if (random.chance(0.7)) pipeline.transform = 'buggy';
  for (const message of draft.messages) {
    if (message.pipeline !== pipeline.name) continue;
    // Some were drawn for a pipeline with no transform, which would not have made them any smaller.
    message.padding = Math.min(message.padding, 400_000);
    if (pipeline.transform && random.chance(0.3)) message.does = random.pick(['throw', 'throw', 'move', 'split']);
    if (random.chance(message.does === 'move' ? 0.6 : 0.12))
      message.poison = { target: random.pick([target, random.pick(pipeline.sinks).target]), named: true };
  }

  let release: Release = draft.release;
  const end = Math.max(...draft.bursts);
  const deploys = [random.pick(draft.bursts), end + 2000].slice(random.between(0, 2)).map((at) => {
    release = drawChange(random, release);
    return { at: at + random.between(0, 100), release };
  });
  // Just after the table has refused a partition's newest message, so that no later row moves its checkpoint.
  const burst = random.pick(draft.bursts.slice(1));
  const newest = draft.messages.findLast((message) => message.pipeline === pipeline.name && message.at < burst + 1500);
  if (newest) Object.assign(newest, { does: 'pass', poison: { target, named: true } });
  const mendsAt = (newest?.at ?? burst) + random.between(100, 300);
  const moments = [mendsAt, random.pick(draft.bursts), end + 2500, end + 6000].filter(() => random.chance(0.8));
  const replays = moments.flatMap((at) =>
    times(random.pick([1, 1, 2]), () => ({
      // Some find a copy that was parked a moment ago, before the checkpoint has passed it.
      at: at + random.between(0, random.pick([50, 150, 700])),
      ...(random.chance(0.25) && { killedAfterMs: random.between(20, 300) }),
    })),
  );
  const faults: Fault[] = [
    ...draft.faults.filter((fault) => !('node' in fault)).slice(0, 2),
    ...draft.bursts.flatMap((at) => (random.chance(0.5) ? drawAmbush(random, at) : [])),
    ...moments.flatMap((at) => times(random.between(0, 2), () => drawAmbush(random, at))),
    ...moments.flatMap((at): Fault[] => (random.chance(0.3) ? [{ kind: 'lost-replies', at, ms: 800, target }] : [])),
  ];
  const [first] = replays;
  if (first && draft.nodes === 3 && random.chance(0.25))
    faults.push(...drawNodeFault(random, first.at + random.between(0, 300), 'node-killed'));
  return { ...draft, deploys, mendsAt, replays, faults, repairs: true };
}
