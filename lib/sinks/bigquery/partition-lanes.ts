// A table with `exactly_once`. Each partition is a lane, which is written to a committed stream of its own.
import type { Clock } from '../../clock.ts';
import { IN_LANES } from '../../google/batching.ts';
import type { PartitionRef, Position } from '../../sources/checkpoint.ts';
import type { Retry, Sink } from '../sink.ts';
import { ExactlyOnce, type WriteStreams } from './exactly-once.ts';

/** A replay has no place in a partition, but its rows still go together, so that one that is parked again has none. */
const REPLAYS = 'replays';

const TAKEN_OVER: Retry = { kind: 'retry', problem: 'The partition has another owner' };

/** `table` writes to the default stream. */
export function exactlyOnce(table: Sink, streams: WriteStreams, clock: Clock): Sink {
  const partitions = new WeakMap<PartitionRef, ExactlyOnce>();
  return {
    ...table,
    batching: { ...table.batching, ...IN_LANES, wholeMessages: true },
    laneOf: ({ position }) => position?.partition ?? REPLAYS,
    async takeOver(partition, journal) {
      const committer = await ExactlyOnce.takeOver(table.name, journal, streams, clock);
      partitions.set(partition, committer);
      return committer;
    },
    awaitParking: ({ partition, offset }, parked) => partitions.get(partition)?.awaitParking(offset, parked),
    blocker: ({ position }) => position && partitions.get(position.partition)?.blocker(position.offset),
    async write(batch, lane) {
      if (typeof lane !== 'object') return table.write(batch);
      // A partition is the lane only of outputs that have a position in it.
      const rows = batch.map(({ message, position }) => ({ message, mark: (position as Position).offset }));
      return (await partitions.get(lane)?.write(rows)) ?? TAKEN_OVER;
    },
    close: async () => void (await Promise.all([table.close(), streams.close()])),
  };
}
