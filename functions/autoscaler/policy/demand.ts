// How many workers one pipeline needs, in fractions, since pipelines share the workers.
import * as learning from './capacity.ts';
import { depthOf, divide, isSaturated, type Observation, type QueueReading } from './sample.ts';
import * as arrivals from './traffic.ts';

/** Throughput under this share of the fleet's capacity is low. */
const LOW = 0.8;
/** A backlog is given half as long to clear as the present arrivals would take to build it, within these times. */
const QUICKEST_DRAIN_SECONDS = 15;
const SLOWEST_DRAIN_SECONDS = 60;
/** Instances that have not begun to consume after this long are not going to. */
const START_SECONDS = 300;
/** How long a pipeline keeps its last need when its depth, or its count of unacknowledged messages, cannot be read. */
const GUESS_SECONDS = 600;
/** A fleet counts as settled while it changes by less than this factor from sample to sample. */
const DRIFT = 1.15;
/**
 * The fleet for a queue that shows one consumer however many workers run. Two spare workers reveal when the queue takes
 * more consumers, even if one of them is faulty.
 */
const LONE_FLEET = 3;

export type Condition =
  | 'idle'
  | 'flowing'
  | 'backlog'
  /** More workers bring no more throughput. */
  | 'limited'
  /** Messages wait and none is acked. */
  | 'stuck'
  | Exclude<Observation, QueueReading>;

interface Need {
  readonly steady: number;
  readonly urgent: number;
}

export interface Track {
  readonly condition: Condition;
  readonly estimate: learning.Estimate;
  readonly traffic: arrivals.Traffic;
  /** Workers for the arrivals. */
  readonly steady: number;
  /** Workers for the arrivals and the backlog. */
  readonly urgent: number;
  /**
   * Further workers, for queues that limit their consumers, as a single active consumer does. Their traffic is left out
   * of the capacity estimate, since a worker that stands by would look slow.
   */
  readonly capped?: (Need & { readonly maxConsumers: number }) | undefined;
  /** The need at the last reading that counted unacknowledged messages. */
  readonly counted?: (Need & { readonly time: number }) | undefined;
  /** `capped`: such a queue has a backlog. `uncounted`: the need is held at `counted`. */
  readonly caveat?: 'capped' | 'uncounted' | undefined;
  /** Since when one worker of several has been the only consumer. */
  readonly loneSince?: number | undefined;
  /** At the last reading, if there has been one. */
  readonly consumers?: number | undefined;
  readonly readAt: number;
  readonly consumersSince: number;
  readonly stalledSince?: number | undefined;
}

export function firstTrack(time: number, capacity?: number): Track {
  const estimate = learning.firstEstimate(time, capacity);
  return {
    condition: 'idle',
    estimate,
    traffic: arrivals.firstTraffic(time),
    steady: 0,
    urgent: 0,
    readAt: time,
    consumersSince: time,
  };
}

export interface FleetState {
  time: number;
  instances: number;
  max: number;
  /** The part of each worker that this pipeline gets, if it is saturated. */
  share: number;
}

export function follow(before: Track, seen: Observation, fleet: FleetState): Track {
  const { time, instances } = fleet;
  if (typeof seen === 'string') {
    const demand = seen === 'unreadable' ? heldDemand(before, time, before) : { steady: 0, urgent: 0 };
    const capped = seen === 'unreadable' &&
      before.capped && { ...before.capped, ...heldDemand(before, time, before.capped) };
    const forgotten = { stalledSince: undefined, caveat: undefined, capped: capped || undefined };
    return { ...before, ...demand, ...forgotten, condition: seen, estimate: learning.skip(before.estimate) };
  }
  // A queue may have consumers that are not ours.
  const consumers = Math.min(seen.consumers, instances, seen.maxWorkers ?? instances);
  const steady = before.consumers !== undefined && learning.withinFactor(DRIFT, consumers, before.consumers);
  // The count changed at some time since the last reading, so assume halfway.
  const consumersSince = steady ? before.consumersSince : (time + before.readAt) / 2;
  const stalled = depthOf(seen) > 0 && instances > 0 && (seen.throughput === 0 || consumers === 0);
  // The wait for a first ack starts again when the first worker arrives.
  const arrived = before.consumers === 0 && consumers > 0;
  const stalledSince = stalled ? ((arrived ? undefined : before.stalledSince) ?? time) : undefined;
  // Over AMQP, a quorum queue with a single active consumer does not count those that stand by.
  const loneSince = consumers === 1 && instances > 1 && seen.maxWorkers !== 1 ? (before.loneSince ?? time) : undefined;
  const { open, capped } = divide(seen);
  const traffic = arrivals.observe(before.traffic, open.arrivalRate, time, before.estimate.capacity);
  const track = { consumers, consumersSince, stalledSince, loneSince, traffic, readAt: time };

  const allowance = consumers === 0 ? START_SECONDS : seen.lagSeconds;
  if (stalledSince !== undefined && (before.condition === 'stuck' || time - stalledSince >= allowance)) {
    return { ...track, condition: 'stuck', estimate: learning.distrust(before.estimate), steady: 0, urgent: 0 };
  }

  const settled = consumers > 0 && time - consumersSince >= seen.lagSeconds;
  const saturated = isSaturated(open);
  // Without a count of unacknowledged messages, a backlog in the workers' prefetch windows cannot be seen. So the need
  // from the last reading that had that count is held for a while.
  const recent = before.counted && time - before.counted.time < GUESS_SECONDS ? before.counted : undefined;
  const held = seen.unacknowledged === undefined && consumers > 0 ? recent : undefined;
  const estimate =
    held && !saturated
      ? learning.skip(before.estimate)
      : learn(before.estimate, open, settled ? consumers : undefined, fleet);
  // One worker's brief failure is enough to report a sink as down, so the throughput must be low as well.
  const slow = (open.throughput ?? 0) < consumers * fleet.share * estimate.trusted * LOW;
  const failing = saturated && seen.sinkDown && slow;
  const trial = learning.trialSize(estimate, fleet.max, time);
  // A stall too short to count as stuck, as after a cold start, still stops the fleet from growing.
  const doubtful = failing || (stalled && consumers > 0);
  const lone = loneSince !== undefined && time - loneSince >= START_SECONDS;
  const worthwhile = doubtful ? Math.max(before.steady, before.urgent) : (trial ?? learning.worthwhile(estimate));
  const need = size(open, traffic, estimate, lone ? Math.min(LONE_FLEET, worthwhile) : worthwhile);
  // With no count of unacknowledged messages, any consumer may be holding some.
  const work = seen.ready + (seen.unacknowledged ?? seen.consumers) + seen.arrivalRate + (seen.throughput ?? 0);
  let condition: Condition = work > 0 ? 'flowing' : 'idle';
  const limited = failing || lone || trial !== undefined || estimate.limitedAt !== undefined;
  if (saturated) condition = limited ? 'limited' : 'backlog';

  // A backlog of ready messages with a known throughput gives the need by itself, so nothing is held.
  const holding = held && !(saturated && seen.throughput !== undefined) ? held : undefined;
  const maxConsumers = seen.capped?.maxConsumers ?? 0;
  let caveat: Track['caveat'];
  if (capped && isSaturated(capped)) caveat = 'capped';
  else if (holding && Math.max(holding.steady, holding.urgent) > 0) caveat = 'uncounted';
  return {
    ...track,
    steady: Math.max(need.steady, holding?.steady ?? 0),
    urgent: Math.max(need.urgent, holding?.urgent ?? 0),
    capped: capped && {
      ...size(capped, { ...arrivals.firstTraffic(time), rate: capped.arrivalRate }, estimate, maxConsumers),
      maxConsumers,
    },
    counted: seen.unacknowledged === undefined ? recent : { ...need, time },
    caveat,
    condition,
    estimate,
  };
}

/**
 * The need of a pipeline that cannot be read: at first all of its last need, and later only the part for arrivals. If it
 * has never been read, its last need was a guess, and none of that is kept.
 */
function heldDemand({ consumers, readAt }: Track, time: number, { steady, urgent }: Need): Need {
  if (time - readAt < GUESS_SECONDS) return { steady, urgent };
  const lasting = consumers === undefined ? 0 : steady;
  return { steady: lasting, urgent: lasting };
}

function learn(estimate: learning.Estimate, seen: QueueReading, workers: number | undefined, fleet: FleetState) {
  const { throughput, sinkDown } = seen;
  if (!isSaturated(seen)) return learning.keepUp(estimate, workers && throughput ? throughput / workers : 0);
  const cautious = learning.backOff(estimate);
  if (sinkDown) return learning.distrust(cautious);
  if (!workers || !throughput) return learning.skip(cautious);
  return learning.measure(cautious, { workers, throughput }, workers * fleet.share, fleet.time);
}

function size(seen: QueueReading, traffic: arrivals.Traffic, { capacity }: learning.Estimate, most = Infinity) {
  const [rate, depth] = [arrivals.lastingRate(traffic), depthOf(seen)];
  const draining = Math.min(depth / QUICKEST_DRAIN_SECONDS, Math.max(2 * rate, depth / SLOWEST_DRAIN_SECONDS));
  const useful = Math.min(most, seen.maxWorkers ?? most);
  return {
    steady: Math.min(useful, arrivals.plannedRate(traffic) / capacity),
    urgent: Math.min(useful, (rate + draining) / capacity),
  };
}

/** Takes a step of the probe, if one is due and this pipeline is well clear of a backlog. */
export function probe(track: Track, reading: QueueReading, time: number): Track {
  const seen = divide(reading).open;
  const settled = time - track.consumersSince >= seen.lagSeconds;
  const calm = seen.throughput && depthOf(seen) <= 5 * seen.throughput && !seen.sinkDown;
  if (track.condition !== 'flowing' || track.caveat === 'uncounted' || !settled || !calm) return track;
  const estimate = learning.probe(track.estimate, time);
  return { ...track, ...size(seen, track.traffic, estimate), estimate };
}

/** Workers for all of these pipelines. The same workers are active on every capped queue, so those needs share one cap. */
export function totalNeed(tracks: readonly Track[], part: keyof Need): number {
  const sum = (needs: readonly Need[]) => needs.reduce((total, need) => total + need[part], 0);
  const capped = tracks.flatMap((track) => track.capped ?? []);
  return sum(tracks) + Math.min(sum(capped), Math.max(0, ...capped.map(({ maxConsumers }) => maxConsumers)));
}

/**
 * The part of each of its workers that each saturated pipeline gets: what the others leave, split by their work. A stream
 * with fewer partitions than there are workers has all of its part of the fleet on the few that hold them.
 */
export function shares(readings: readonly { seen: QueueReading; track: Track }[], instances: number): number[] {
  const loads = readings.map(({ seen, track }) => {
    const { open } = divide(seen);
    const workers = Math.max(1, Math.min(seen.consumers, instances));
    const load = (open.throughput ?? 0) / track.estimate.capacity / workers;
    return { saturated: isSaturated(open), load, reach: Math.min(1, (seen.maxWorkers ?? workers) / workers) };
  });
  const total = (saturated: boolean) =>
    loads.reduce((sum, each) => sum + (each.saturated === saturated ? each.load : 0), 0);
  // An unsaturated pipeline's capacity may be underestimated and its load overstated, so a fifth is always left.
  const left = Math.max(0.2, 1 - total(false));
  const busy = total(true);
  return loads.map(({ load, reach }) => (busy > 0 ? Math.min(1, (left * load) / busy / reach) : 1));
}
