// Adds a sink's configured columns to its table, off the write path, whenever the Write API's schema lacks one. Workers
// share no state but the table: its etag lets one patch win, and the others then read that there is nothing left to add.
import { backoffMs } from '../../backoff.ts';
import type { Clock } from '../../clock.ts';
import { UserError } from '../../errors.ts';
import { withDetails } from '../../google/access.ts';
import type { SinkContext } from '../sink.ts';
import { type Attempt, addColumns, BY_HAND, type Obstacle } from './add-columns.ts';
import { extendSchema, type TableField, type WantedColumns } from './schema.ts';
import { TablesApi } from './tables-api.ts';

/** Workers that start together wait a random part of this, so that they take their tables in different orders. */
const SPREAD_MS = 1000;
/** Between a worker's attempts, whatever their table. Each is two calls, so twenty workers make 80 of their 100 a second. */
const TURN_MS = 500;
/** After an attempt that settled the matter, for as long as a column is still missing. It doubles each time. */
const FIRST_REST_MS = 5000;
const LONGEST_REST_MS = 300_000;
/** Fewer in a row are the usual work of a race. */
const FAILURES_TO_LOG = 8;

const TURNED_OFF: Obstacle = {
  cause: 'add_columns is false',
  fix: 'Add them yourself. `millrace check` says how. Terraform sets that for its existing_tables.',
};
const NO_ANSWER: Attempt = {
  kind: 'failed',
  cause: "BigQuery's REST API does not answer",
  fix: `Let the worker reach bigquery.googleapis.com, or ${BY_HAND}.`,
};

/** The end of each worker's line of attempts, and when its next may begin. A worker is known here by its clock. */
const lines = new WeakMap<Clock, { last: Promise<void>; nextAt: number }>();

function awaitTurn(clock: Clock, signal: AbortSignal): Promise<void> {
  const line = lines.get(clock) ?? { last: Promise.resolve(), nextAt: clock.monotonic() };
  lines.set(clock, line);
  line.last = line.last.then(async () => {
    await clock.pause(line.nextAt - clock.monotonic(), signal);
    // A table that no longer needs its turn holds up no other.
    if (!signal.aborted) line.nextAt = clock.monotonic() + TURN_MS;
  });
  return line.last;
}

interface Parts extends Pick<SinkContext, 'project' | 'env' | 'clock' | 'log' | 'timeoutMs'> {
  /** As `projects/…/tables/…`. */
  path: string;
  /** The table, as the config names it. */
  resource: string;
  wanted: WantedColumns;
  mayAdd: boolean;
  /** The table has the columns, so its schema is worth reading again. */
  onDone(): void;
}

/** From the first sight of a missing column until the Write API shows them all. */
interface Shortfall {
  missing: string[];
  /** Set while the columns will not come unless somebody acts. */
  refusal?: Obstacle | undefined;
  /** Of the latest attempt. */
  failure?: Obstacle | undefined;
  /** Resolves when the columns are first added or refused, and is then removed. */
  verdict?: PromiseWithResolvers<true> | undefined;
  ended: AbortController;
}

export class ColumnAdder {
  /** When columns last began to be missing, by the monotonic clock. */
  missingSince = Number.NEGATIVE_INFINITY;
  readonly #parts: Parts;
  readonly #closed = new AbortController();
  #api: TablesApi | undefined;
  #shortfall: Shortfall | undefined;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  get refusal(): Obstacle | undefined {
    return this.#shortfall?.refusal;
  }

  get obstacle(): Obstacle | undefined {
    return this.refusal ?? this.#shortfall?.failure;
  }

  /** Pending until the missing columns are added or refused. After that it is undefined. */
  get verdict(): Promise<true> | undefined {
    return this.#shortfall?.verdict?.promise;
  }

  /** Told each schema that the Write API gives. */
  see(fields: readonly TableField[]): void {
    const { wanted, clock, mayAdd } = this.#parts;
    const { added: missing } = extendSchema(fields, wanted);
    if (missing.length === 0 || this.#closed.signal.aborted) this.#end();
    else if (this.#shortfall) this.#shortfall.missing = missing;
    else {
      const shortfall: Shortfall = { missing, verdict: Promise.withResolvers(), ended: new AbortController() };
      [this.#shortfall, this.missingSince] = [shortfall, clock.monotonic()];
      if (mayAdd) void this.#keepTrying(shortfall);
      else this.#settle(shortfall, TURNED_OFF);
    }
  }

  close(): void {
    this.#closed.abort();
    this.#end();
  }

  #end(): void {
    this.#shortfall?.ended.abort();
    this.#shortfall?.verdict?.resolve(true);
    this.#shortfall = undefined;
  }

  /** It goes on after a success too, since a column that the Write API never shows may have been dropped again. */
  async #keepTrying(shortfall: Shortfall): Promise<void> {
    const { clock, log, resource, onDone } = this.#parts;
    const { signal } = shortfall.ended;
    let [failures, restMs] = [0, FIRST_REST_MS];
    let invalidOn: string | undefined;
    await clock.pause(Math.random() * SPREAD_MS, signal);
    for (await awaitTurn(clock, signal); !signal.aborted; await awaitTurn(clock, signal)) {
      const attempt = await this.#attempt();
      if (attempt.kind === 'done' && attempt.added.length > 0)
        log.info(`Added ${attempt.added.join(', ')} to the BigQuery table ${resource}.`);
      if (signal.aborted) return;

      // A lost race leaves another schema behind, so only the same answer to the same patch is about the patch.
      const mayPass = attempt.kind === 'failed' || (attempt.kind === 'invalid' && attempt.schema !== invalidOn);
      if (attempt.kind === 'invalid') invalidOn = attempt.schema;
      shortfall.failure = mayPass ? attempt : undefined;
      if (mayPass) {
        if (++failures === FAILURES_TO_LOG) this.#warn(shortfall, attempt);
        await clock.pause(backoffMs(failures), signal);
        continue;
      }
      if (attempt.kind === 'done') onDone();
      this.#settle(shortfall, attempt.kind === 'done' ? undefined : attempt);
      await clock.pause(restMs * (0.5 + Math.random() / 2), signal);
      [failures, restMs] = [0, Math.min(LONGEST_REST_MS, 2 * restMs)];
    }
  }

  async #attempt(): Promise<Attempt> {
    const { project, env, clock, timeoutMs, path, wanted } = this.#parts;
    try {
      this.#api ??= new TablesApi(project, env);
      const api = this.#api;
      return await clock.deadline(timeoutMs, (expired) =>
        addColumns(api, path, wanted, AbortSignal.any([expired, this.#closed.signal])),
      );
    } catch (error) {
      // A client remembers a failure to sign in.
      this.#api = undefined;
      if (!(error instanceof UserError)) return NO_ANSWER;
      const fix = `Set BIGQUERY_EMULATOR_HOST to the emulator's URL, or ${BY_HAND}.`;
      return { kind: 'refused', cause: 'the worker has no REST API to call', fix, details: error.message };
    }
  }

  #settle(shortfall: Shortfall, refusal: Obstacle | undefined): void {
    if (refusal && refusal.cause !== shortfall.refusal?.cause) this.#warn(shortfall, refusal);
    shortfall.refusal = refusal;
    shortfall.verdict?.resolve(true);
    shortfall.verdict = undefined;
  }

  #warn({ missing }: Shortfall, obstacle: Obstacle): void {
    const { log, resource } = this.#parts;
    log.warn(withDetails(`${lacks(resource, missing, obstacle)}. ${obstacle.fix}`, obstacle.details));
  }
}

export const lacks = (resource: string, missing: readonly string[], { cause }: Obstacle) =>
  `The BigQuery table ${resource} lacks configured columns (${missing.join(', ')}), which are not added since ${cause}`;
