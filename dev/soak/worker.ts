// One place in the fleet: a real worker process, with a proxy of its own to each node.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { type Command, isWarningOrWorse, type LogEntry, startCommand } from '../../local/demo/command.ts';
import { howItEnded } from '../../local/processes.ts';
import type { TcpProxy } from '../../local/proxy.ts';
import type { MemorySample } from './memory.ts';
import { waitFor } from './wait.ts';

// Far below the defaults, so that a silent link or a hung sink costs the run seconds and not half a minute.
export const HEARTBEAT_SECONDS = 2;
export const SINK_TIMEOUT_SECONDS = 4;
/** Cloud Run's time from SIGTERM to SIGKILL. */
const GRACE_MS = 10_000;
const KEPT_WARNINGS = 5;
const PROBE = `--expose-gc --import=${new URL('heap-probe.js', import.meta.url).href}`;

export const urlThrough = (port: number) => `amqp://guest:guest@127.0.0.1:${port}?heartbeat=${HEARTBEAT_SECONDS}`;

/** V8 sizes its heap from the machine's memory, and on a large one lets garbage pile up for longer. */
const AS_ON_1_GIB = '--max-old-space-size=512 --max-semi-space-size=32';

export class Worker {
  /** By the name of the node that each leads to, in the order in which the worker tries them. */
  readonly proxies: ReadonlyMap<string, TcpProxy>;
  /** The latest, to explain a run that fails. */
  warnings: string[] = [];
  readonly #envFor: (urls: string[]) => Record<string, string>;
  #command: Command;
  #liveBytes: number | undefined;
  #transformCrashes = 0;

  /** `envFor` is asked at each start, so a worker that restarts gets the latest config. */
  constructor(proxies: ReadonlyMap<string, TcpProxy>, envFor: (urls: string[]) => Record<string, string>) {
    this.proxies = proxies;
    this.#envFor = envFor;
    this.#command = this.#start();
  }

  async isConsuming(): Promise<boolean> {
    if (!this.#command.url) return false;
    const response = await this.#get('/readyz');
    const text = await response.text();
    if (!response.ok) throw new Error(`/readyz says: ${text}`);
    return true;
  }

  async kill(): Promise<void> {
    await this.#command.process.kill();
  }

  async stop(): Promise<void> {
    const exit = await this.#command.process.stop(GRACE_MS);
    if (exit.code !== 0) throw new Error(`A worker did not stop cleanly on SIGTERM (${howItEnded(exit)})`);
  }

  signal(name: 'SIGSTOP' | 'SIGCONT' | 'SIGUSR2'): void {
    this.#command.process.child.kill(name);
  }

  restart(): void {
    this.#command = this.#start();
  }

  async memory(over: AbortSignal): Promise<MemorySample> {
    this.#liveBytes = undefined;
    this.signal('SIGUSR2');
    const liveBytes = await waitFor('a worker to measure its heap', () => this.#liveBytes, over);
    const pid = Number(this.#command.process.child.pid);
    const { stdout } = await promisify(execFile)('ps', ['-A', '-o', 'pid=,ppid=,rss=']);
    const residentKib = stdout
      .split('\n')
      .map((line) => line.trim().split(/\s+/).map(Number))
      .reduce((sum, [own, parent, kib = 0]) => sum + (own === pid || parent === pid ? kib : 0), 0);
    const metrics = await (await this.#get('/metrics')).text();
    const delivered = Number(/^millrace_worker_delivered_total\S* (\d+)/m.exec(metrics)?.[1] ?? 0);
    const transformCrashes = this.#transformCrashes;
    return { pid, delivered, transformCrashes, residentMib: residentKib / 1024, liveMib: liveBytes / 2 ** 20 };
  }

  #get(path: string): Promise<Response> {
    return fetch(`${this.#command.url}${path}`, { signal: AbortSignal.timeout(5000) });
  }

  #start(): Command {
    const urls = [...this.proxies.values()].map(({ port }) => urlThrough(port));
    const env = { ...this.#envFor(urls), PORT: '0', NODE_OPTIONS: `${AS_ON_1_GIB} ${PROBE}` };
    return startCommand('worker', env, (entry: LogEntry & { liveBytes?: number }) => {
      this.#liveBytes ??= entry.liveBytes;
      if (entry.message?.includes("A transform's process crashed")) this.#transformCrashes++;
      if (isWarningOrWorse(entry)) this.warnings = [...this.warnings, entry.message].slice(-KEPT_WARNINGS);
    });
  }
}
