// Turns the fleet's plan into what one worker does next in one pipeline.
//
// Workers can disagree about the plan: during a deploy they have different pipelines, and one may be unable to hear a
// pipeline's heartbeats. That must neither leave a partition unread nor pass it back and forth for ever.
import type { Clock } from '../../../clock.ts';
import { assign, type Owners, type PipelineFleet } from './assignment.ts';

/** After this, a vacant partition is placed by its own pipeline's heartbeats alone, which all of its workers hear. */
const VACANT_MS = 3000;
/** The wait before the same partition is given away again. It doubles each time, until a worker comes or goes. */
const FIRST_REST_MS = 5000;
const LONGEST_REST_MS = 15 * 60_000;

interface Steps {
  take: string[];
  letGo: string[];
  /** False if something is put off until later. */
  isDone: boolean;
}

export class Handovers {
  readonly #worker: string;
  readonly #clock: Clock;
  readonly #rests = new Map<string, { ms: number; until: number }>();
  #vacantSince = new Map<string, number>();
  #workers = '';

  constructor(worker: string, clock: Clock) {
    this.#worker = worker;
    this.#clock = clock;
  }

  /** `leaving` has those that this worker still holds, but is already letting go of. */
  next(fleet: PipelineFleet, owners: Owners, leaving: ReadonlySet<string>): Steps {
    const [worker, now] = [this.#worker, this.#clock.monotonic()];
    const workers = [...fleet.members.keys()].sort();
    if (String(workers) !== this.#workers) this.#rests.clear();
    this.#workers = String(workers);
    // Of two workers that both hold a partition, the one with the lower id keeps it.
    const holders = new Map(
      workers.toReversed().flatMap((id) => fleet.members.get(id)?.holds.map((name) => [name, id] as const) ?? []),
    );

    const vacant = [...owners.keys()].filter((partition) => !holders.has(partition));
    this.#vacantSince = new Map(vacant.map((partition) => [partition, this.#vacantSince.get(partition) ?? now]));
    const isOverdue = (partition: string) => now - (this.#vacantSince.get(partition) ?? now) >= VACANT_MS;
    const agreed = vacant.some(isOverdue) ? assign([{ ...fleet, busy: new Set() }]).get(fleet.name) : undefined;
    const take = vacant.filter((partition) => (isOverdue(partition) ? agreed : owners)?.get(partition) === worker);

    const held = fleet.members.get(worker)?.holds.filter((partition) => !leaving.has(partition)) ?? [];
    const lost = held.filter((partition) => holders.get(partition) !== worker);
    const surplus = held.filter((partition) => holders.get(partition) === worker && owners.get(partition) !== worker);
    const given = surplus.filter((partition) => now >= (this.#rests.get(partition)?.until ?? now));
    for (const partition of given) {
      const ms = Math.min(LONGEST_REST_MS, 2 * (this.#rests.get(partition)?.ms ?? FIRST_REST_MS / 2));
      this.#rests.set(partition, { ms, until: now + ms });
    }
    return {
      take,
      letGo: [...lost, ...given],
      isDone: take.length === vacant.length && given.length === surplus.length,
    };
  }
}
