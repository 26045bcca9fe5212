// Decides which worker should have each partition of every pipeline. Each worker works this out by itself, so the answer
// depends only on what they have told each other, and not on the order in which they heard it.

/** What a worker says about its part in one pipeline. */
export interface Member {
  readonly holds: readonly string[];
  /** Those that it is able and willing to read, whether or not it holds them. */
  readonly takes: readonly string[];
}

export interface PipelineFleet {
  readonly name: string;
  /** By the worker's id. */
  readonly members: ReadonlyMap<string, Member>;
  readonly busy: ReadonlySet<string>;
}

/** The worker for each partition. One that no worker takes is left out. */
export type Owners = Map<string, string>;

/** How many partitions a worker has, in one pipeline or in all. */
interface Load {
  busy: number;
  all: number;
}

/** A worker's place in one pipeline. */
interface Seat {
  readonly worker: string;
  readonly inPipeline: Load;
  readonly inFleet: Load;
}

interface Partition {
  readonly name: string;
  readonly isBusy: boolean;
  readonly takers: Seat[];
  holder?: Seat;
  owner?: Seat;
}

/** More than any two workers' counts differ by, so that each count outweighs all that follow it. */
const OUTWEIGHS = 2 ** 13;

/**
 * How crowded a seat is for this partition. Busy partitions come first, since only they cost anything. Each pipeline comes
 * before the fleet, since its partitions are about equally heavy, and the autoscaler expects them on different workers.
 */
function crowding({ inPipeline, inFleet }: Seat, { isBusy }: Partition, without = 0): number {
  const busy = isBusy ? (inPipeline.busy - without) * OUTWEIGHS + inFleet.busy - without : 0;
  return (busy * OUTWEIGHS + inPipeline.all - without) * OUTWEIGHS + inFleet.all - without;
}

function lightest(partition: Partition): Seat | undefined {
  let [best, least]: [Seat | undefined, number] = [undefined, Number.POSITIVE_INFINITY];
  for (const seat of partition.takers) {
    const crowded = crowding(seat, partition);
    if (crowded >= least) continue;
    best = seat;
    least = crowded;
  }
  return best;
}

function place(partition: Partition, owner: Seat | undefined): void {
  const count = (seat: Seat | undefined, change: number) => {
    for (const load of seat ? [seat.inPipeline, seat.inFleet] : []) {
      load.all += change;
      if (partition.isBusy) load.busy += change;
    }
  };
  count(partition.owner, -1);
  count(owner, 1);
  if (owner) partition.owner = owner;
}

/** Each move makes the counts more even, so there is a last one. Making the best move first keeps their number low. */
function makeBestMove(partitions: Partition[]): boolean {
  let best: { partition: Partition; to: Seat; gain: number } | undefined;
  for (const partition of partitions) {
    const { owner, holder } = partition;
    const to = lightest(partition);
    if (!owner || !to) continue;
    // Of equal moves, the best is one that costs no further handover.
    const gain = crowding(owner, partition, 1) - crowding(to, partition) - (owner === holder ? 0.5 : 0);
    if (gain > (best?.gain ?? 0)) best = { partition, to, gain };
  }
  if (best) place(best.partition, best.to);
  return best !== undefined;
}

const byKey = <Value>(entries: Iterable<[string, Value]>) => [...entries].sort(([a], [b]) => (a < b ? -1 : 1));

function partitionsIn({ members, busy }: PipelineFleet, loads: Map<string, Load>): Partition[] {
  const partitions = new Map<string, Partition>();
  for (const [worker, { holds, takes }] of byKey(members)) {
    const seat = { worker, inPipeline: { busy: 0, all: 0 }, inFleet: loads.get(worker) ?? { busy: 0, all: 0 } };
    loads.set(worker, seat.inFleet);
    const held = new Set(holds);
    for (const name of takes) {
      const partition = partitions.get(name) ?? { name, isBusy: busy.has(name), takers: [] };
      partitions.set(name, partition);
      partition.takers.push(seat);
      if (held.has(name)) partition.holder ??= seat;
    }
  }
  return byKey(partitions).map(([, partition]) => partition);
}

/** The owners in each pipeline, by its name. A partition stays with its holder unless moving it evens out the fleet. */
export function assign(pipelines: readonly PipelineFleet[]): Map<string, Owners> {
  const loads = new Map<string, Load>();
  const byPipeline = byKey(pipelines.map((pipeline) => [pipeline.name, pipeline])).map(
    ([name, pipeline]) => [name, partitionsIn(pipeline, loads)] as const,
  );
  const all = byPipeline.flatMap(([, partitions]) => partitions);
  for (const partition of all) place(partition, partition.holder);
  const vacant = all.filter(({ holder }) => !holder).sort((a, b) => Number(b.isBusy) - Number(a.isBusy));
  for (const partition of vacant) place(partition, lightest(partition));
  while (makeBestMove(all));
  return new Map(
    byPipeline.map(([pipeline, partitions]) => [
      pipeline,
      new Map(partitions.flatMap(({ name, owner }) => (owner ? [[name, owner.worker]] : []))),
    ]),
  );
}
