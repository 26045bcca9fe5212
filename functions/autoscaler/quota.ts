// Finds how many workers Cloud Run allows, from the counts that it refuses.
//
// A refusal may come at the call, or afterwards as the pool's terminal condition, and may or may not state the limit.
// Where it does not, the next count is halfway between the highest that was allowed and the lowest that was refused.
import { isRateLimit, type PoolState } from './pool.ts';

/** How long a refusal is remembered. By then the quota may be higher, or other workloads may use less of it. */
const CEILING_MS = 600_000;
/** Instances that have not begun to consume after this long are not going to. */
const START_MS = 300_000;

const FIX =
  "Raise the region's Cloud Run quota (https://cloud.google.com/run/quotas), or lower scaling.max. " +
  'The autoscaler and each rollout need room in the same quota.';

const namesQuota = (text: string) => /quota|or fewer|may not exceed/i.test(text) && !isRateLimit(text);

/** The most that Google's message allows, if it says. */
function statedLimit(text: string, count: number): number | undefined {
  const limits = [
    ...[...text.matchAll(/(\d+) or fewer|may not exceed (\d+)/g)].map(([, fewer, most]) => Number(fewer ?? most)),
    ...[...text.matchAll(/requested: (\d+)\s+allowed: (\d+)/g)].map(([, requested, allowed]) =>
      Math.floor((count * Number(allowed)) / Number(requested)),
    ),
  ].filter((limit) => limit < count);
  return limits.length > 0 ? Math.min(...limits) : undefined;
}

/** Warnings of one kind are throttled together. */
type Warn = (kind: string, message: string) => void;

interface Refusal {
  count: number;
  stated: number | undefined;
  text: string;
  time: number;
}

export class Quota {
  readonly #warn: Warn;
  /** A count that Cloud Run has carried out: the latest, or the highest while a refusal is remembered. */
  #allowed = 0;
  #refusal: Refusal | undefined;
  /** The refusal names no quota, so it may have another cause. It is proven once a smaller growth is accepted. */
  #unproven = false;
  /** Google's message for the last proven refusal, without its numbers, so that the same refusal needs no second proof. */
  #known: string | undefined;
  /** A count that was accepted, and whose outcome has not been seen. */
  #pending: number | undefined;
  #seenPool = false;
  /** The pool reports a failure even at a count that runs, as after a failed rollout. Its failure then sets no ceiling. */
  #failedAnyway = false;
  #short: { count: number; since: number } | undefined;

  constructor(warn: Warn) {
    this.#warn = warn;
  }

  /** The most workers to ask for now. A first worker is always asked for. */
  get ceiling(): number | undefined {
    if (!this.#refusal) return undefined;
    const { count, stated } = this.#refusal;
    return Math.max(1, this.#allowed, stated ?? Math.floor((this.#allowed + count) / 2));
  }

  /** Takes in the pool at the start of a sample. `running` is how many of its workers are seen to consume. */
  observe(pool: PoolState, running: number, time: number): void {
    if (this.#unproven || time - (this.#refusal?.time ?? time) >= CEILING_MS) this.#refusal = undefined;
    this.#unproven = false;
    // The process before this one may have left a count that failed.
    if (!this.#seenPool) this.#pending = pool.count;
    this.#seenPool = true;
    this.#watchShortfall(pool.count, running, time);
    if (pool.reconciling) return;

    const asked = this.#pending;
    this.#pending = undefined;
    if (pool.failure === undefined) {
      this.#failedAnyway = false;
      if (this.#refusal && pool.count >= this.#refusal.count) this.#refusal = undefined;
      this.#allowed = Math.max(pool.count, this.#refusal ? this.#allowed : 0);
      return;
    }
    if (asked !== undefined && namesQuota(pool.failure)) {
      const undone = pool.count < asked;
      // The ceiling is never below the number of workers that already consume.
      const allowed = undone ? pool.count : Math.max(running, this.#allowed < asked ? this.#allowed : 0);
      if (undone || (asked > Math.max(1, allowed) && !this.#failedAnyway)) {
        this.#allowed = allowed;
        this.#remember(asked, pool.failure, time);
        this.#prove();
        return;
      }
      this.#failedAnyway = true;
      this.#refusal = undefined;
    }
    this.#warn(
      `failed: ${withoutNumbers(pool.failure)}`,
      `Cloud Run reports that the worker pool has failed: ${pool.failure}`,
    );
  }

  /** Cloud Run has taken the call. It may still fail to carry it out. */
  accepted(count: number): void {
    this.#pending = count;
    if (this.#unproven) this.#prove();
  }

  /** Growth from `current` was refused at the call. Returns whether a smaller count is worth trying. */
  refused(current: number, count: number, text: string, time: number): boolean {
    this.#allowed = current;
    this.#remember(count, text, time);
    this.#unproven = !namesQuota(text) && withoutNumbers(text) !== this.#known;
    if (this.#unproven) return count > current + 1;
    this.#prove();
    return count > 1;
  }

  #remember(count: number, text: string, time: number): void {
    this.#refusal = { count, stated: statedLimit(text, count), text, time };
  }

  #prove(): void {
    if (!this.#refusal) return;
    const { count, text } = this.#refusal;
    this.#unproven = false;
    this.#known = withoutNumbers(text);
    this.#warn(
      'refused',
      `Cloud Run refuses more workers (${count} were asked for: ${text.replace(/\s+/g, ' ')}). The fleet grows to ` +
        `what is allowed, and tries for more in ${CEILING_MS / 60_000} minutes. ${FIX}`,
    );
  }

  /** Cloud Run may accept a count and start fewer instances. Lowering the count would gain nothing, so this only warns. */
  #watchShortfall(count: number, running: number, time: number): void {
    const since = this.#short && count <= this.#short.count ? this.#short.since : time;
    this.#short = running > 0 && running < count ? { count, since } : undefined;
    if (!this.#short || time - since < START_MS) return;
    this.#warn(
      'shortfall',
      `Some of the pool's workers have not begun to consume (${running} of ${count} have). If their log gives no ` +
        `cause, Cloud Run may lack the CPU or memory quota to start them. ${FIX}` +
        (running === 1 ? ' If the queue has a single active consumer, set management_url instead.' : ''),
    );
  }
}

const withoutNumbers = (text: string) => text.replace(/\d+/g, '');
