// A worker's transforms, which share a few processes.
import module from 'node:module';
import { basename } from 'node:path';
import type { Clock } from '../clock.ts';
import { MillraceError, UserError } from '../errors.ts';
import type { Message } from '../message.ts';
import { Semaphore } from '../pipeline/semaphore.ts';
import { packInputs, type Result, type Spec } from './protocol.ts';
import { Runner } from './runner.ts';

/** A pipeline uses one at a time, so one that loops leaves another for the rest. The second starts at first need. */
const PROCESSES = 2;

export interface LoadedTransform {
  /** The file, and the user's files that it imports. */
  readonly files: readonly string[];
  /**
   * The results of the first messages, in order. There may be none, and then the same messages should be given again.
   * It rejects only if the transform can no longer be loaded. One call at a time.
   */
  run(messages: readonly Message[]): Promise<Result[]>;
}

export class Transforms {
  readonly #env: NodeJS.ProcessEnv;
  readonly #clock: Clock;
  readonly #turns = new Semaphore(PROCESSES);
  readonly #runners = new Set<Runner>();
  readonly #idle: Runner[] = [];
  #keys = 0;
  #closed = false;

  constructor(env: NodeJS.ProcessEnv, clock: Clock) {
    this.#env = env;
    this.#clock = clock;
  }

  /** Throws a `UserError` if the file, or the schema that it is decoded by, cannot be used. */
  async load(spec: Spec): Promise<LoadedTransform> {
    if (!module.registerHooks) throw new UserError(`${spec.file}: a transform needs Node.js 22.15 or later`);
    const key = this.#keys++;
    const files = await this.#withRunner((runner) => runner.load(key, spec));
    /** After a crash, so many messages go one at a time, to find whose it was. */
    let suspects = 0;

    const run = (messages: readonly Message[]) =>
      this.#withRunner(async (runner): Promise<Result[]> => {
        await runner.load(key, spec);
        const isSuspect = suspects > 0;
        const inputs = isSuspect ? messages.slice(0, 1) : messages;
        const reply = await runner.run({ key, inputs: packInputs(inputs), isSuspect }, spec);
        if ('results' in reply) {
          if (isSuspect) suspects--;
          const last = reply.results.at(-1);
          // Code that was stopped halfway may have left the module's state broken.
          if (last && 'reason' in last && last.reason === 'transform_timeout') runner.end('was stopped');
          return reply.results;
        }
        suspects = isSuspect ? suspects - 1 : inputs.length;
        if (!isSuspect || this.#closed) return [];
        const where = basename(spec.file);
        return [{ reason: 'transform_crash', detail: `${where}: The transform ${reply.ended}.`, stack: where }];
      });
    return { files, run };
  }

  close(): void {
    this.#closed = true;
    for (const runner of this.#runners) runner.end('was stopped');
  }

  async #withRunner<T>(work: (runner: Runner) => Promise<T>): Promise<T> {
    const release = await this.#turns.take(1);
    try {
      if (this.#closed) throw new MillraceError('stopped', 'The transforms have been stopped.');
      const idle = this.#idle.pop();
      if (idle && !idle.isAlive) this.#runners.delete(idle);
      const runner = idle?.isAlive ? idle : new Runner(this.#env, this.#clock);
      this.#runners.add(runner);
      return await work(runner).finally(() => this.#idle.push(runner));
    } finally {
      release();
    }
  }
}
