// A worker inside another program.
import { systemClock } from '../clock.ts';
import { parseConfig } from '../config/load.ts';
import { MillraceError, stackOf } from '../errors.ts';
import type { PipelineEvent, PipelineState } from '../pipeline/events.ts';
import { createLog } from '../telemetry/log.ts';
import type { Worker as Running } from './worker.ts';

export interface WorkerOptions {
  /** Fills `${VARIABLES}` in the config, and names any emulators. The default is `process.env`. */
  env?: Record<string, string | undefined>;
  /** Gets each line of the log, as JSON. The default is standard output. */
  log?: { write(line: string): void };
  onEvent?(pipeline: string, event: PipelineEvent): void;
}

export interface WorkerState {
  status: 'created' | 'running' | 'stopping' | 'stopped';
  /** It is running, and every queue is being consumed. */
  ready: boolean;
  pipelines: PipelineState[];
}

export interface Worker {
  /** Resolves once the pipelines have started. They connect, and reconnect, in the background: see `state().ready`. */
  start(): Promise<void>;
  /** Writes what it can within about six seconds, requeues the rest, and closes its connections. It is final. */
  stop(): Promise<void>;
  state(): WorkerState;
}

/**
 * `config` is what `millrace.yaml` holds, as an object or as text. If it has a fault, this throws an error whose `code`
 * is `invalid_input`. Nothing connects until `start`, and no port is ever opened.
 */
export function createWorker(config: object | string, options: WorkerOptions = {}): Worker {
  const { env = process.env } = options;
  const parsed = parseConfig(typeof config === 'string' ? config : JSON.stringify(config), 'config', env);
  const log = createLog(options.log);
  let status: WorkerState['status'] = 'created';
  let worker: Running | undefined;
  let starting: Promise<void> | undefined;
  let stopping: Promise<void> | undefined;

  function onEvent(pipeline: string, event: PipelineEvent): void {
    try {
      options.onEvent?.(pipeline, event);
    } catch (error) {
      log.error({ stack: stackOf(error) }, 'onEvent threw. Delivery goes on.');
    }
  }

  async function start(): Promise<void> {
    // Loaded late, so that a program that only uses the producer does not wait for Google's clients.
    const { Worker: Running } = await import('./worker.ts');
    const created = await Running.create(parsed, { log, env, clock: systemClock, onEvent });
    if (stopping) return created.stop();
    worker = created;
    worker.start();
    status = 'running';
  }

  async function stop(): Promise<void> {
    status = 'stopping';
    await worker?.stop();
    status = 'stopped';
  }

  return {
    start() {
      if (stopping) return Promise.reject(new MillraceError('stopped', 'This worker has stopped. Create another.'));
      starting ??= start();
      return starting;
    },
    stop() {
      stopping ??= stop();
      return stopping;
    },
    state() {
      const pipelines = worker?.state() ?? [];
      return {
        status,
        ready: status === 'running' && pipelines.every(({ problems }) => problems.length === 0),
        pipelines,
      };
    },
  };
}
