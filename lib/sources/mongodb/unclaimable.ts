// Documents that cannot be claimed. Each is parked without a lease if that is safe, and is otherwise skipped.
import type { DeliveryHandler } from '../source.ts';
import type { Candidate } from './choice.ts';
import { explain, isRefusal, VALIDATION_FAILED } from './driver.ts';
import { jsonText } from './json.ts';
import { anyIsValid, areFew, findInvalid, parkInvalid, parkOversized } from './park-unleased.ts';
import type { Refused, Store } from './store.ts';

/** How long a refused document is skipped before it is tried again. */
const SKIP_MS = 5000;
/** With this many refused, the fault is the collection's, and reading further would only load the server. */
const MOST_SKIPPED = 1000;
const MOVES_AT_ONCE = 16;

export class Unclaimable {
  /** How many were at the head of the queue when it was last read. */
  count = 0;
  readonly #store: Store;
  readonly #handler: DeliveryHandler;
  readonly #warn: (key: string, text: string) => void;
  readonly #skipped = new Set<string>();
  #retryAt = 0;
  /** The validator, as JSON, if some document has been seen to pass it. */
  #passable: string | undefined;

  constructor(store: Store, handler: DeliveryHandler, warn: (key: string, text: string) => void) {
    this.#store = store;
    this.#handler = handler;
    this.#warn = warn;
  }

  has({ key }: Candidate): boolean {
    return this.#skipped.has(key);
  }

  get skipping(): boolean {
    return this.#skipped.size > 0;
  }

  get tooMany(): boolean {
    return this.#skipped.size >= MOST_SKIPPED;
  }

  retryIfDue(): void {
    if (this.skipping && this.#store.clock.monotonic() >= this.#retryAt) this.#skipped.clear();
  }

  /** For those that a choice left out. Never rejects. */
  async found(candidates: Candidate[]): Promise<void> {
    this.count = candidates.length;
    for (const candidate of candidates) {
      if (candidate.unmatchable) {
        const what = 'bad UTF-8, a repeated key or a date out of range';
        this.#warn('unmatchable', `Skipping a message whose _id has ${what}. Give it another _id.`);
      } else if (!this.has(candidate)) await this.#parkOversized(candidate);
    }
  }

  async #parkOversized(candidate: Candidate): Promise<void> {
    // The original and its copy are both fetched, to compare them.
    const release = this.#handler.memory.tryTake(2 * candidate.bytes);
    if (!release) return;
    try {
      if (await parkOversized(this.#store, candidate)) this.#handler.parked('too_large');
      this.count--;
    } catch (error) {
      this.#skip(candidate);
      this.#warn('oversized', `Cannot park a message of nearly 16 MiB. ${explain(error)}`);
    } finally {
      release();
    }
  }

  /** For those whose claim the server refused. Resolves to why some stay in the queue, if any do. Never rejects. */
  async refused(refused: Refused<Candidate>[]): Promise<string | undefined> {
    const left = new Map(refused.map(({ item, error }) => [item, error]));
    const suspects = refused.filter(({ error }) => error.code === VALIDATION_FAILED).map(({ item }) => item);
    let why: string | undefined;
    await this.#parkInvalid(suspects, (candidate) => left.delete(candidate)).catch((error) => {
      why = `Cannot park messages that fail the collection's validator. ${explain(error)}`;
    });
    for (const [candidate, error] of left) {
      why ??= `Cannot claim messages, so they stay in the queue. ${explain(error)}`;
      this.#skip(candidate);
      this.count++;
    }
    if (why) this.#warn('refused', why);
    return why;
  }

  /** A validator that a whole backlog fails is more likely to be wrong than the backlog is, so then nothing is parked. */
  async #parkInvalid(suspects: Candidate[], gone: (candidate: Candidate) => void): Promise<void> {
    const store = this.#store;
    const validator = suspects.length > 0 && (await store.validator());
    if (!validator) return;
    const invalid = await findInvalid(store, suspects, validator);
    if (invalid.length === 0) return;
    const text = jsonText(validator);
    if (this.#passable === text || (await anyIsValid(store, invalid, validator))) this.#passable = text;
    else if (!(await areFew(store, invalid))) return;
    const errors: unknown[] = [];
    const move = async (candidate: Candidate) => {
      if (await parkInvalid(store, candidate, validator)) this.#handler.parked('invalid_document');
      gone(candidate);
    };
    while (invalid.length > 0 && errors.every(isRefusal)) {
      await Promise.all(
        invalid.splice(0, MOVES_AT_ONCE).map((each) => move(each).catch((error) => errors.push(error))),
      );
    }
    if (errors.length > 0) throw errors[0];
  }

  #skip({ key }: Candidate): void {
    this.#skipped.add(key);
    this.#retryAt = this.#store.clock.monotonic() + SKIP_MS;
  }
}
