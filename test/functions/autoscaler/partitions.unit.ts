// The policy, against a fleet that spreads streams' partitions as workers do.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { decide, recall } from '../../../functions/autoscaler/policy/policy.ts';
import { assign } from '../../../lib/sources/rabbitmq-stream/fleet/assignment.ts';

const SCALING = { min: 0, max: 50, interval_seconds: 10 };
const CAPACITY = 1000;
const named = (count) => Array.from({ length: count }, (_, index) => String(index));

/** `partitions` has each pipeline's count, and `rate` is what arrives in each partition. Returns each sample's outcome. */
function run({ partitions, rate, backlog, seconds }) {
  const lags = partitions.map((count) => count * backlog);
  const outcomes = [];
  let [instances, memory] = [0, undefined];
  for (let time = 0; time < seconds; time += 10) {
    const fleets = partitions.map((count, index) => ({
      name: String(index),
      members: new Map(named(instances).map((worker) => [worker, { holds: [], takes: named(count) }])),
      busy: new Set(named(count)),
    }));
    const plan = assign(fleets);
    const held = Map.groupBy(
      [...plan.values()].flatMap((owners) => [...owners.values()]),
      String,
    );
    const readings = partitions.map((count, index) => {
      const most = [...plan.get(String(index)).values()].reduce((sum, id) => sum + CAPACITY / held.get(id).length, 0);
      const [arrivalRate, throughput] = [count * rate, Math.min(most, count * rate + lags[index] / 10)];
      lags[index] += 10 * (arrivalRate - throughput);
      const rest = { unacknowledged: 0, consumers: instances, maxWorkers: count, lagSeconds: 10, sinkDown: false };
      return [String(index), { ready: lags[index], arrivalRate, throughput, ...rest }];
    });
    const sample = { time, instances, pipelines: new Map(readings) };
    outcomes.push({ instances, idle: instances - held.size, lag: Math.max(...lags), memory });
    ({ instances, memory } = decide(memory ?? recall(sample, undefined), sample, SCALING));
  }
  return outcomes;
}

for (const partitions of [[1, 1, 1], [4], [1, 2, 4]]) {
  const all = partitions.reduce((sum, count) => sum + count);

  test(`pipelines of ${partitions} partitions get a worker for each under a backlog, and none that is idle`, () => {
    const outcomes = run({ partitions, rate: 900, backlog: 1e6, seconds: 1800 });
    assert.deepEqual([outcomes.at(-1).instances, outcomes.filter(({ idle }) => idle > 0).length], [all, 0]);
  });

  test(`pipelines of ${partitions} partitions learn that each has its workers to itself`, () => {
    const { memory } = run({ partitions, rate: 900, backlog: 1e6, seconds: 1800 }).at(-1);
    for (const { estimate } of memory.tracks.values())
      assert.ok(Math.abs(estimate.capacity / CAPACITY - 1) < 0.1, String(estimate.capacity));
  });
}
