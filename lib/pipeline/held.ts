// The messages that a pipeline holds, oldest first. A Set would do, but it replaces its table every few thousand messages,
// and V8 keeps all that an old table pointed to until the next full collection.
import type { Journey } from './journey.ts';

export class HeldMessages implements Iterable<Journey> {
  size = 0;
  oldest: Journey | undefined;
  #newest: Journey | undefined;

  add(journey: Journey): void {
    journey.older = this.#newest;
    if (this.#newest) this.#newest.newer = journey;
    else this.oldest = journey;
    this.#newest = journey;
    this.size++;
  }

  has(journey: Journey): boolean {
    return journey.older !== undefined || journey === this.oldest;
  }

  delete(journey: Journey): void {
    if (!this.has(journey)) return;
    const { older, newer } = journey;
    if (older) older.newer = newer;
    else this.oldest = newer;
    if (newer) newer.older = older;
    else this.#newest = older;
    journey.older = journey.newer = undefined;
    this.size--;
  }

  /** Of those that are held now, so they may be deleted meanwhile. */
  [Symbol.iterator](): Iterator<Journey> {
    const all: Journey[] = [];
    for (let each = this.oldest; each; each = each.newer) all.push(each);
    return all.values();
  }
}
