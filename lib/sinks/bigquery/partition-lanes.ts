// A table with `exactly_once`. Each partition is a lane, which is written to a committed stream of its own.
// Its replays are a second lane into the same write stream, so that neither waits behind the other's bad message.
import type { Clock } from '../../clock.ts';
import { IN_LANES } from '../../google/batching.ts';
import type { PartitionRef, Position } from '../../sources/checkpoint.ts';
import type { Lane, Retry, Sink } from '../sink.ts';
import { ExactlyOnce, type WriteStreams } from './exactly-once.ts';

/** For a replay that has no place in a partition. Its rows still go together, so that one that is parked again has none. */
const UNPLACED = 'unplaced';

const TAKEN_OVER: Retry = { kind: 'retry', problem: 'The partition has another owner' };

/** `table` writes to the default stream. */
export function exactlyOnce(table: Sink, streams: WriteStreams, clock: Clock): Sink {
  const partitions = new WeakMap<PartitionRef, { committer: ExactlyOnce; replays: Lane }>();
  const committerAt = ({ partition }: Position) => partitions.get(partition)?.committer;
  return {
    ...table,
    batching: { ...table.batching, ...IN_LANES, wholeMessages: true },
    laneOf: ({ position }) =>
      (position?.isReplay ? partitions.get(position.partition)?.replays : position?.partition) ?? UNPLACED,
    async takeOver(partition, journal) {
      const committer = await ExactlyOnce.takeOver(table.name, journal, streams, clock);
      partitions.set(partition, { committer, replays: { name: partition.name } });
      return committer;
    },
    awaitParking: (position, parked) => committerAt(position)?.awaitParking(position.offset, parked),
    willPark: (position, isReadFor) => committerAt(position)?.willPark(position.offset, isReadFor),
    blocker: ({ position }) =>
      position && !position.isReplay ? committerAt(position)?.blocker(position.offset) : undefined,
    async write(batch) {
      const first = batch[0]?.position;
      if (!first) return table.write(batch);
      // They are of one lane, so all have a position.
      const rows = batch.map(({ message, position }) => ({ message, mark: (position as Position).offset }));
      return (await committerAt(first)?.[first.isReplay ? 'replay' : 'write'](rows)) ?? TAKEN_OVER;
    },
    close: async () => void (await Promise.all([table.close(), streams.close()])),
  };
}
