// A worker's transforms, which share a few processes.
import { basename } from 'node:path';
import type { Clock } from '../clock.ts';
import type { Message } from '../message.ts';
import type { Log } from '../telemetry/log.ts';
import { warner } from '../telemetry/warner.ts';
import { type Bundle, bundleTransform } from './bundle.ts';
import { GAVE_WAY, Pool } from './pool.ts';
import { packInputs, type Result, type Spec } from './protocol.ts';
import { Runner } from './runner.ts';

export interface LoadedTransform {
  /** The file, and all that went into its bundle. */
  readonly files: readonly string[];
  /**
   * The results of the first messages, in order. There may be none, and then the same messages should be given again.
   * It rejects only if the transform can no longer be loaded. One call at a time.
   */
  run(messages: readonly Message[]): Promise<Result[]>;
}

export class Transforms {
  readonly #pool: Pool;
  /** By file. Each is made once, so a process that replaces another runs the same code, whatever is now on disk. */
  readonly #bundles = new Map<string, Promise<Bundle>>();
  #keys = 0;

  constructor(env: NodeJS.ProcessEnv, clock: Clock, log?: Log) {
    const warn = log && warner(log, clock);
    this.#pool = new Pool(() => new Runner(env, clock, warn), clock);
  }

  /** Throws a `UserError` if the file, or the schema that it is decoded by, cannot be used. */
  async load(spec: Spec): Promise<LoadedTransform> {
    const bundling = this.#bundles.get(spec.file) ?? bundleTransform(spec.file);
    this.#bundles.set(spec.file, bundling);
    const bundle = await bundling;
    const key = this.#keys++;
    const lastRun = { wasSlow: false, crashed: false };
    const loadInto = async (runner: Runner) => {
      const isLoaded = await runner.load(key, spec, bundle);
      if (!isLoaded) lastRun.crashed = true;
      return isLoaded;
    };
    // The second try has a process to itself, so it either loads or throws.
    if (!(await this.#pool.use(lastRun, loadInto))) await this.#pool.use(lastRun, loadInto);
    lastRun.crashed = false;
    /** After a crash, so many messages go one at a time, to find whose it was. */
    let suspects = 0;

    const run = (messages: readonly Message[]) =>
      this.#pool.use(lastRun, async (runner): Promise<Result[]> => {
        if (!(await loadInto(runner))) return [];
        const isSuspect = suspects > 0;
        const inputs = isSuspect ? messages.slice(0, 1) : messages;
        const reply = await runner.run({ key, inputs: packInputs(inputs), isSuspect }, spec);
        const hadNewProcess = lastRun.crashed;
        lastRun.crashed = 'ended' in reply && reply.ended !== GAVE_WAY;
        if ('results' in reply) {
          if (isSuspect) suspects--;
          const last = reply.results.at(-1);
          // Code that was stopped halfway may have left the module's state broken.
          if (last && 'reason' in last && last.reason === 'transform_timeout') runner.end('was stopped');
          return reply.results;
        }
        if (lastRun.crashed && !isSuspect) suspects = inputs.length;
        // A process that has run other messages may have been filled by what they left behind.
        if (!isSuspect || !hadNewProcess || this.#pool.isClosed) return [];
        suspects--;
        const where = basename(spec.file);
        return [{ reason: 'transform_crash', detail: `${where}: The transform ${reply.ended}.`, stack: where }];
      });
    return { files: bundle.files, run };
  }

  close(): void {
    this.#pool.close();
  }
}
