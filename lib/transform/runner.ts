// One process that runs transforms, from the worker's side.
import { type ChildProcess, fork } from 'node:child_process';
import { basename, extname } from 'node:path';
import type { Clock } from '../clock.ts';
import { describe, FileError, UserError } from '../errors.ts';
import type { Warn } from '../telemetry/warner.ts';
import type { LoadReply, LoadRequest, RunReply, RunRequest, Spec } from './protocol.ts';

const HEAP_MIB = 160;
/** All of a process's memory, with its Buffers and Node itself. Two of these and a full worker fit 1 GiB. */
const RSS_MIB = 240;
const LOAD_MS = 15_000;
/** The process keeps to a time limit itself. This is for a transform that blocks it in a way that it cannot stop. */
const GRACE_MS = 10_000;

/** Dates and `Intl` follow these, and a laptop must give a worker's results. Node takes the C locale as en-US. */
const SAME_EVERYWHERE = { TZ: 'UTC', LC_ALL: 'C.UTF-8' };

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
  readonly #files = new Map<number, string[]>();
  /** The transforms that it has loaded, any of which may be what fills it. */
  readonly #names = new Set<string>();
  #ended: Ended | undefined;
  #answer: ((reply: unknown) => void) | undefined;

  constructor(env: NodeJS.ProcessEnv, clock: Clock, warn: Warn | undefined) {
    this.#clock = clock;
    this.#child = fork(MAIN, [String(RSS_MIB * 2 ** 20)], {
      env: { ...env, ...SAME_EVERYWHERE },
      execArgv: [
        `--max-old-space-size=${HEAP_MIB}`,
        '--max-semi-space-size=8',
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
      const names = [...this.#names].sort().join(', ');
      const fix = 'Look for a Map, an array or a cache that grows with each message, and limit its size';
      if (this.isAlive && names) warn?.(names, `${names}: A transform's process ${ended}, and was replaced. ${fix}.`);
      this.end(ended);
    });
  }

  get isAlive(): boolean {
    return !this.#ended;
  }

  /** Once for each key. Resolves to the user's files, or throws a `UserError`. */
  async load(key: number, spec: Spec): Promise<string[]> {
    const known = this.#files.get(key);
    if (known) return known;
    const reply = await this.#ask<LoadReply>({ load: spec, key }, LOAD_MS);
    if ('files' in reply && reply.error === undefined) {
      this.#files.set(key, reply.files);
      this.#names.add(basename(spec.file));
      return reply.files;
    }
    // Node remembers a module that failed, so another try needs another process.
    this.end('did not load');
    if ('files' in reply) throw new FileError(reply.error ?? '', reply.files);
    throw new UserError(`${spec.file}: ${reply.ended} while it was loading`);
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
