// Promise 3: a pipeline with work moves unless a fault is its own. Promise 7: one that does not move says why.
import { KNOWN_FAULTS } from '../known-faults.ts';
import type { PipelineState } from '../product.ts';
import type { Process } from '../run.ts';
import { pipelineIn } from '../scenario/expected.ts';
import type { Fault, PipelinePlan } from '../scenario/types.ts';
import type { Evidence } from './index.ts';
import { type Account, isParking, isRetry } from './ledger.ts';

/** Beyond one attempt's timeout. It covers the longest backoff, and the 15 s between parkings with no proof. */
const PATIENCE_MS = 25_000;
/** The longest that either end of a connection takes to notice that the other has gone silent. */
const HEARTBEATS_MS = 30_000;
/** The log repeats a lasting fault this often. */
const LOG_PERIOD_MS = 30_000;

/** A worker that is frozen, missing or cut off without knowing it cannot speak for the messages that it holds. */
const MUTING: Fault['kind'][] = ['crash', 'sigterm', 'freeze', 'silence'];
const NOT_YET_TOLD: Fault['kind'][] = KNOWN_FAULTS.failingPipelines ? ['alarm', 'slow-journal'] : [];

export const complaintsOf = ({ problems, warnings, sinks }: PipelineState): string[] => [
  ...problems,
  ...warnings,
  ...sinks.flatMap(({ problem }) => problem ?? []),
];

export class Progress {
  readonly #evidence: Evidence;
  readonly #acked = new Set<Account>();
  /** When each pipeline last moved a message on, or had none to move. */
  readonly #movedAt = new Map<string, number>();
  readonly #warnedAt = new Map<string, number>();

  constructor(evidence: Evidence) {
    const { run, ledger, journals } = evidence;
    this.#evidence = evidence;
    const moved = (account: Account | undefined) => account && this.#movedAt.set(account.plan.pipeline, run.now);
    run.on('removed', (queue, envelope) => {
      const account = ledger.of(envelope);
      if (account?.plan.queue === queue) this.#acked.add(account);
      moved(account);
    });
    run.on('enqueued', (queue, envelope) => isParking(queue) && moved(ledger.of(envelope)));
    run.on('stored', (target, arrivals) => {
      // Copies are no progress, or a worker that wrote one batch over and over would pass.
      for (const { serial } of arrivals) if (ledger.timesStored(target, serial) === 1) moved(ledger.ofOutput(serial));
    });
    journals.onPassed((partition) => moved([...ledger.accounts.values()].find(({ plan }) => plan.queue === partition)));
    run.on('logged', (by, pipeline, level) => {
      if (level === 'warn' || level === 'error') this.#warnedAt.set(`${by.name} ${pipeline}`, run.now);
    });
  }

  /** The messages that a worker has yet to settle. */
  waiting(): Account[] {
    const { ledger, journals, fleet } = this.#evidence;
    return [...ledger.accounts.values()].filter((account) => {
      const { plan, offset, copies } = account;
      if ([...copies.values()].some(isRetry)) return true;
      if (offset === undefined) return !this.#acked.has(account);
      const { sinks } = pipelineIn(fleet.release, plan.pipeline);
      return sinks.some(({ target }) => journals.next(plan.queue, target) <= offset);
    });
  }

  /** Call it every second. */
  review(): void {
    const { run, fleet } = this.#evidence;
    const waiting = this.waiting();
    const patienceMs = PATIENCE_MS + fleet.release.sinkTimeoutSeconds * 1000;
    for (const pipeline of fleet.release.pipelines) {
      const { name } = pipeline;
      const oldest = waiting.find(({ plan }) => plan.pipeline === name);
      if (!oldest) this.#movedAt.set(name, run.now);
      const since = this.#movedAt.get(name) ?? 0;
      if (!oldest || run.now - since < patienceMs) continue;

      const faults = this.#faultsOn(pipeline, run.now - patienceMs);
      const stuck = `${name} has not moved since ${(since / 1000).toFixed(1)} s, with message ${oldest.plan.number} waiting.`;
      if (faults.length === 0 && pipeline.transform !== 'broken')
        run.fail('promise 3: a pipeline with no fault of its own flows', `${stuck} ${this.complaints().join(' ')}`);
      if (faults.some((kind) => MUTING.includes(kind) || NOT_YET_TOLD.includes(kind))) continue;
      if (!fleet.alive.some(({ process, worker }) => this.#saysWhy(process, worker?.state(), name, since)))
        run.fail(
          'promise 7: a pipeline that is not moving says why',
          `${stuck} No worker's state and log both say why.`,
        );
    }
  }

  complaints(): string[] {
    return this.#evidence.fleet.alive.flatMap(({ worker }) => worker?.state().flatMap(complaintsOf) ?? []);
  }

  #saysWhy(process: Process, states: PipelineState[] | undefined, name: string, since: number): boolean {
    const state = states?.find((each) => each.name === name);
    const warnedAt = this.#warnedAt.get(`${process.name} ${name}`) ?? Number.NEGATIVE_INFINITY;
    return state !== undefined && complaintsOf(state).length > 0 && warnedAt >= since - LOG_PERIOD_MS;
  }

  /** Those that could have held up this pipeline at some time since then. Another pipeline's sinks could not. */
  #faultsOn({ sinks }: PipelinePlan, since: number): Fault['kind'][] {
    const { now, scenario } = this.#evidence.run;
    return scenario.faults
      .filter(({ kind, at, ms }) => at <= now && at + (kind === 'silence' ? HEARTBEATS_MS : ms) >= since)
      .filter((fault) => !('target' in fault) || sinks.some(({ target }) => target === fault.target))
      .map(({ kind }) => kind);
  }
}
