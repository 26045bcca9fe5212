// Spreads the partitions of all of a process's pipelines over the fleet together, so that pipelines with one partition each
// do not all go to the same worker.
import type { Clock, Timer } from '../../../clock.ts';
import { assign, type Owners, type PipelineFleet } from './assignment.ts';

const TICK_MS = 1000;
/** A worker that comes or goes does so in every pipeline, and is better planned for once. */
const GATHER_MS = 25;
/** Each worker gets every heartbeat of every pipeline. They are slowed to about this many a second, within these times. */
const HEARTBEATS_A_SECOND = 100;
const QUICKEST_BEAT_MS = 1000;
const SLOWEST_BEAT_MS = 3000;

export interface Balanced {
  fleet(): PipelineFleet;
  /** Takes and lets go of partitions. Returns false if it has put something off, and wants to be asked again. */
  follow(owners: Owners): boolean;
  /** Called once a second. */
  tick(): void;
}

export class Balancer {
  /** It is compared with the others' to break ties, so it comes from the chance that a simulation can seed. */
  readonly worker = Math.random().toString(36).slice(2);
  readonly #clock: Clock;
  readonly #pipelines = new Set<Balanced>();
  #ticks: Timer | undefined;
  #gathering: Timer | undefined;
  #isDone = true;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  add(pipeline: Balanced): void {
    this.#pipelines.add(pipeline);
    this.#ticks ??= this.#clock.every(TICK_MS, () => {
      for (const each of this.#pipelines) each.tick();
      if (!this.#isDone) this.changed();
    });
  }

  remove(pipeline: Balanced): void {
    this.#pipelines.delete(pipeline);
    if (this.#pipelines.size > 0) return;
    for (const timer of [this.#ticks, this.#gathering]) timer?.cancel();
    this.#ticks = this.#gathering = undefined;
  }

  /** The time between heartbeats, in a fleet of this size. */
  everyMs(workers: number): number {
    const ms = (1000 * workers * this.#pipelines.size) / HEARTBEATS_A_SECOND;
    return Math.round(Math.min(SLOWEST_BEAT_MS, Math.max(QUICKEST_BEAT_MS, ms)));
  }

  changed(): void {
    if (this.#pipelines.size === 0) return;
    // Planning takes longer with more pipelines, so it is done less often.
    this.#gathering ??= this.#clock.after(GATHER_MS + this.#pipelines.size, () => {
      this.#gathering = undefined;
      const pipelines = [...this.#pipelines].map((pipeline) => ({ pipeline, fleet: pipeline.fleet() }));
      const plan = assign(pipelines.map(({ fleet }) => fleet));
      const done = pipelines.map(({ pipeline, fleet }) => pipeline.follow(plan.get(fleet.name) ?? new Map()));
      this.#isDone = done.every(Boolean);
    });
  }
}
