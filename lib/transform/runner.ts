// One process that runs transforms, from the worker's side.
import { type ChildProcess, fork } from 'node:child_process';
import { basename, extname } from 'node:path';
import type { Clock } from '../clock.ts';
import { describe, FileError } from '../errors.ts';
import type { Warn } from '../telemetry/warner.ts';
import type { Bundle } from './bundle.ts';
import type { LoadReply, LoadRequest, RunReply, RunRequest, Spec } from './protocol.ts';

const HEAP_MIB = 160;
/** All of a process's memory, with its Buffers and Node itself. Two of these and a full worker fit 1 GiB. */
const RSS_MIB = 240;
const LOAD_MS = 15_000;
/** The process keeps to a time limit itself. This is for a transform that blocks it in a way that it cannot stop. */
const GRACE_MS = 10_000;

/** Dates and `Intl` follow these, and a laptop must give a worker's results. Node takes the C locale as en-US. */
const SAME_EVERYWHERE = { TZ: 'UTC', LC_ALL: 'C.UTF-8' };

/** These would lead a transform to files and packages that are not in its bundle. */
const NO_PROJECT = { PWD: undefined, INIT_CWD: undefined, NODE_PATH: undefined };

const MAIN = new URL(`main${extname(import.meta.url)}`, import.meta.url);

/** How a process ended, in words that follow "The transform". */
export interface Ended {
  ended: string;
}

export class Runner {
  /** It has a batch, as opposed to starting or loading a file. */
  isRunning = false;
  readonly #child: ChildProcess;
  readonly #clock: Clock;
  readonly #keys = new Set<number>();
  /** The transforms that it has loaded, any of which may be what fills it. */
  readonly #files = new Set<string>();
  #ended: Ended | undefined;
  #answer: ((reply: unknown) => void) | undefined;

  constructor(env: NodeJS.ProcessEnv, clock: Clock, warn: Warn | undefined) {
    this.#clock = clock;
    this.#child = fork(MAIN, [String(RSS_MIB * 2 ** 20)], {
      env: { ...env, ...SAME_EVERYWHERE, ...NO_PROJECT },
      execArgv: [
        `--max-old-space-size=${HEAP_MIB}`,
        '--max-semi-space-size=8',
        // V8 would conclude that what lasts for a batch is long-lived, and put it straight into the old generation.
        '--no-allocation-site-pretenuring',
        '--experimental-vm-modules',
        '--expose-gc',
        '--no-addons',
        '--disable-warning=ExperimentalWarning',
      ],
      serialization: 'advanced',
      // What a transform prints goes to standard error, since standard output is for our JSON.
      stdio: ['ignore', 2, 2, 'ipc'],
    });
    this.#child.on('message', (reply) => this.#answer?.(reply));
    this.#child.on('error', (error) => this.end(`could not be run (${describe(error)})`));
    this.#child.on('exit', (code, signal) => {
      if (!signal) return this.end(`ended its process (exit code ${code})`);
      const ended = `crashed (${signal}), as it does when it needs over ${HEAP_MIB} MiB of heap or ${RSS_MIB} MiB in all`;
      const names = [...new Set([...this.#files].map((file) => basename(file)))].sort().join(', ');
      const fix = 'Look for a Map, an array or a cache that grows with each message, and limit its size';
      if (this.isAlive && names) warn?.(names, `${names}: A transform's process ${ended}, and was replaced. ${fix}.`);
      this.end(ended);
    });
  }

  get isAlive(): boolean {
    return !this.#ended;
  }

  /** Once for each key. False if the process ended and other transforms may have filled it. Throws a `FileError`. */
  async load(key: number, spec: Spec, { code, files }: Bundle): Promise<boolean> {
    if (this.#keys.has(key)) return true;
    const request = { load: spec, key, code: this.#files.has(spec.file) ? undefined : code };
    const reply = await this.#ask<LoadReply>(request, LOAD_MS);
    if ('ended' in reply && this.#files.size > 0) return false;
    const fault = 'ended' in reply ? `${spec.file}: ${reply.ended} while it was loading` : reply.error;
    if (fault !== undefined) {
      // What it ran before it failed, such as a timer, must not stay with the other transforms.
      this.end('did not load');
      throw new FileError(fault, files);
    }
    this.#keys.add(key);
    this.#files.add(spec.file);
    return true;
  }

  run(request: RunRequest, { timeoutMs }: Spec): Promise<RunReply | Ended> {
    this.isRunning = true;
    return this.#ask(request, timeoutMs + GRACE_MS);
  }

  end(ended: string): void {
    this.#ended ??= { ended };
    this.#child.kill('SIGKILL');
    this.#answer?.(this.#ended);
  }

  /** One at a time. */
  async #ask<Reply>(request: LoadRequest | RunRequest, ms: number): Promise<Reply | Ended> {
    if (this.#ended) return this.#ended;
    const timer = this.#clock.after(ms, () => this.end(`gave no answer in ${Math.round(ms / 1000)} s`));
    const reply = await new Promise((resolve) => {
      this.#answer = resolve;
      // A broken pipe is followed by the exit, which says more.
      if (this.#child.connected) this.#child.send(request, () => {});
    });
    timer.cancel();
    this.isRunning = false;
    return reply as Reply | Ended;
  }
}
