// Draws the features: the first release, and the change that a deploy makes to it.
import { type Random, times } from '../random.ts';
import type { PipelinePlan, Release, Scenario, SinkPlan } from './types.ts';

/** The first words of routing keys. No sink asks for the last by name. */
export const KEY_WORDS = ['order', 'refund', 'audit'];

export function drawRelease(random: Random): Release {
  return {
    pipelines: times(random.pick([1, 1, 2, 2, 3]), (index) => drawPipeline(random, `p${index}`)),
    bufferMib: random.pick([1, 1, 4, 160]),
    sinkTimeoutSeconds: random.pick([2, 5, 5, 30]),
  };
}

export function drawPipeline(random: Random, name: string): PipelinePlan {
  const source = random.pick(['classic', 'quorum', 'quorum', 'stream', 'stream', 'stream']);
  const isStream = source === 'stream';
  const mayOrder = random.chance(isStream ? 0.8 : 0.5);
  const filtersAll = random.chance(0.35);
  const sinks = times(random.pick([1, 2, 2, 3]), (index) => {
    const sink = drawSink(random, `${name}_s${index}`, { isStream, mayOrder });
    if (filtersAll || random.chance(0.15)) sink.only = random.pick(KEY_WORDS.slice(0, -1));
    return sink;
  });
  const ordered = sinks.some((sink) => sink.ordered);
  return {
    name,
    source,
    queues: isStream ? times(random.pick([1, 1, 2, 3]), (index) => `${name}-${index}`) : [name],
    singleActive: !isStream && (ordered || random.chance(0.15)),
    limited: source === 'quorum' && !ordered && random.chance(0.6),
    prefetch: random.pick([5, 20, 100, 5000]),
    ...(random.chance(0.55) && { transform: random.pick(['sound', 'buggy', 'buggy']) }),
    unwanted: random.pick(['alert', 'drop', 'park']),
    sinks,
  };
}

function drawSink(random: Random, target: string, { isStream = false, mayOrder = false }): SinkPlan {
  const name = target.replace(/.*_/, '');
  if (random.chance(0.45)) return { kind: 'topic', target, name, ...(mayOrder && { ordered: true }) };
  const typed = random.chance(0.5) && { typed: true };
  if (isStream && random.chance(0.8)) return { kind: 'table', target, name, exactlyOnce: true, ...typed };
  return { kind: 'table', target, name, ...(random.chance(0.4) ? { upsert: true, typed: true } : typed) };
}

export function drawBareTables(random: Random, { pipelines }: Release): NonNullable<Scenario['bareTables']> {
  // The longest outlasts a worker's patience with a new column.
  const lag = () => random.pick([0, 0, 500, 5000, 90_000]);
  return pipelines
    .flatMap(({ sinks }) => sinks)
    .filter(({ typed, exactlyOnce }) => (typed || exactlyOnce) && random.chance(0.3))
    .map(({ target }) => ({ target, schemaLagMs: lag(), appendLagMs: lag() }));
}

/** No sink is removed, so the last release has every topic and table of the run. */
export function drawChange(random: Random, before: Release): Release {
  const pipelines = before.pipelines.map((pipeline): PipelinePlan => {
    const sinks = pipeline.sinks.map((sink) => (random.chance(0.2) ? { ...sink, name: `${sink.name}r` } : sink));
    // Each of two sinks may also take the name that the other had.
    const [one, other] = sinks;
    if (one && other && pipeline.source === 'stream' && random.chance(0.25))
      sinks.splice(0, 2, { ...one, name: other.name }, { ...other, name: one.name });
    const added = drawSink(random, `${pipeline.name}_s${sinks.length}`, { isStream: pipeline.source === 'stream' });
    // A delete is sent to the tables with upsert, so another of those would change what the transform returns.
    if (random.chance(0.6)) sinks.push({ ...added, upsert: false });
    const fixed = random.chance(0.6) ? withTransform(pipeline, 'sound') : pipeline;
    const moved = random.chance(0.5) && { movesTo: random.pick(sinks).target };
    // An ordered queue's prefetch may be lowered only while the queue is empty.
    return { ...fixed, ...moved, sinks, prefetch: pipeline.prefetch * random.pick([1, 1, 2]) };
  });
  return { ...before, pipelines };
}

/** A pipeline with no transform stays as it is. */
export const withTransform = (pipeline: PipelinePlan, transform: 'sound' | 'broken'): PipelinePlan =>
  pipeline.transform ? { ...pipeline, transform } : pipeline;

export const withTransforms = (release: Release, transform: 'sound' | 'broken'): Release => ({
  ...release,
  pipelines: release.pipelines.map((pipeline) => withTransform(pipeline, transform)),
});
