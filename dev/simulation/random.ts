/** Draws that are the same for the same seed. A run makes thousands, so this is SplitMix32 and not a hash. */
export class Random {
  #state: number;

  constructor(seed: number) {
    this.#state = seed;
    // Neighbouring seeds would otherwise share one sequence, a few steps apart.
    this.#state = this.next() * 2 ** 32;
  }

  /** From 0 up to 1. */
  next(): number {
    this.#state = (this.#state + 0x9e3779b9) | 0;
    let bits = Math.imul(this.#state ^ (this.#state >>> 16), 0x21f0aaad);
    bits = Math.imul(bits ^ (bits >>> 15), 0x735a2d97);
    return ((bits ^ (bits >>> 15)) >>> 0) / 2 ** 32;
  }

  /** A sequence of its own, so that more draws from it leave this one as it was. */
  fork(): Random {
    return new Random(this.next() * 2 ** 32);
  }

  chance(odds: number): boolean {
    return this.next() < odds;
  }

  /** A whole number. Both ends are included. */
  between(least: number, most: number): number {
    return least + Math.floor(this.next() * (most - least + 1));
  }

  pick<const Item>(items: readonly Item[]): Item {
    if (items.length === 0) throw new Error('There is nothing to pick from.');
    return items[this.between(0, items.length - 1)] as Item;
  }
}

export const times = <Item>(count: number, make: (index: number) => Item): Item[] =>
  Array.from({ length: count }, (_, index) => make(index));
