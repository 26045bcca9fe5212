// The workers, as Cloud Run keeps them: so many at a time, each replaced when it ends.
import { Worker } from '../product.ts';
import type { Process } from '../run.ts';
import type { Release } from '../scenario/types.ts';
import { environmentOf, type World } from './world.ts';

/** docs/delivery.md promises this of SIGTERM. */
const EXIT_MS = 8000;

export interface Instance {
  readonly process: Process;
  /** Set once it has loaded its config. */
  worker?: Worker;
  stopping?: boolean;
}

export class Fleet {
  /** What a worker that starts now runs. */
  release: Release;
  /** The latest instance in each place. */
  readonly places: Instance[] = [];
  readonly #world: World;
  readonly #all: Instance[] = [];

  constructor(world: World) {
    this.#world = world;
    this.release = world.run.scenario.release;
  }

  get alive(): Instance[] {
    return this.#all.filter(({ process }) => process.clock.state !== 'dead');
  }

  async start(place: number): Promise<void> {
    const { run } = this.#world;
    const process = this.#world.spawn('worker', this.release);
    const { name, clock } = process;
    const instance: Instance = { process };
    this.places[place] = instance;
    this.#all.push(instance);
    run.note(name, 'starts');
    instance.worker = await Worker.create(this.#world.configOf(this.release, name), {
      clock,
      env: environmentOf(name),
      log: this.#world.logOf(process),
      onEvent: (pipeline, { type }) => run.emit('emitted', process, pipeline, type),
    });
    instance.worker.start();
  }

  /** Starts another in its place after so long, unless something else has by then. */
  replaceAfter(place: number, ms: number): void {
    const ended = this.places[place];
    this.#world.run.timeline.after(ms, () => this.places[place] === ended && void this.start(place));
  }

  /** Each worker gets SIGTERM only after its successor has started, so for a while both releases run. */
  deploy(release: Release): void {
    const { run } = this.#world;
    this.release = release;
    run.note('operator', 'deploys');
    for (const place of this.places.keys()) {
      run.timeline.after(run.random.between(0, 1500), () => {
        const old = this.places[place];
        void this.start(place);
        if (old) run.timeline.after(run.random.between(0, 1500), () => this.terminate(old));
      });
    }
  }

  terminate(instance: Instance): void {
    const { run } = this.#world;
    const { process, worker } = instance;
    if (instance.stopping) return;
    instance.stopping = true;
    process.clock.enter(async () => {
      run.note(process.name, 'gets SIGTERM');
      const late = process.clock.after(EXIT_MS, () => run.fail('a prompt exit', `${process.name} is still running.`));
      await worker?.stop();
      late.cancel();
      run.note(process.name, 'exits');
      this.#world.kill(process);
    });
  }

  /** The broker closes its connections if it misses its heartbeats. */
  freeze({ process, stopping }: Instance, ms: number): void {
    const { timeline } = this.#world.run;
    // One that is stopping would miss its deadline through no fault of its own.
    if (stopping || process.clock.state !== 'running') return;
    process.clock.state = 'frozen';
    timeline.after(ms, () => process.clock.thaw());
    for (const connection of this.#world.connections(process)) {
      if (ms > connection.patienceMs)
        timeline.after(connection.patienceMs, () => connection.closeAtBroker('Unexpected close'));
    }
  }

  /** After the run. Sinks share their clients through their modules, which would keep a killed worker in memory. */
  dispose(): void {
    for (const { process, worker } of this.#all) {
      process.clock.state = 'running';
      void worker?.stop(0);
    }
  }
}
