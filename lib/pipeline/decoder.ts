// Decodes bodies in the order in which they came, within the pipeline's share of memory and of the CPU.

import type { Decoded } from '../decode/value.ts';
import type { Message } from '../message.ts';
import type { Account } from './budget.ts';
import type { Release } from './semaphore.ts';
import type { TimeSlice } from './time-slice.ts';

export interface DecoderParts<Item> {
  decode(message: Message): Decoded;
  memory: Account;
  slice: TimeSlice;
  /** The item's message now has its `decoded`, which is counted until `release` is called. */
  decoded(item: Item, release: Release): void;
  threw(item: Item, error: unknown): void;
}

export class Decoder<Item extends { readonly message: Message }> {
  readonly #parts: DecoderParts<Item>;
  readonly #waiting: Item[] = [];
  #running = false;
  #closed = false;

  constructor(parts: DecoderParts<Item>) {
    this.#parts = parts;
  }

  add(item: Item): void {
    this.#waiting.push(item);
    if (!this.#running) void this.#run();
  }

  close(): void {
    this.#closed = true;
  }

  async #run(): Promise<void> {
    const { decode, memory, slice, decoded, threw } = this.#parts;
    this.#running = true;
    for (let item = this.#waiting.shift(); item; item = this.#waiting.shift()) {
      const { message } = item;
      while (slice.spent) await slice.spent;
      if (this.#closed) return;
      let release: Release | undefined;
      try {
        message.decoded = slice.run(() => decode(message));
        const bytes = message.decoded.memoryBytes;
        release = memory.tryTake(bytes);
        if (!release) {
          // A value's size is known only once it exists. Keeping it while it waits for room would let every pipeline
          // hold one outside the budget, so it is dropped, and decoded again when the room is there.
          message.decoded = undefined;
          release = await memory.take(bytes);
          while (slice.spent) await slice.spent;
          message.decoded = slice.run(() => decode(message));
        }
      } catch (error) {
        release?.();
        threw(item, error);
        continue;
      }
      decoded(item, release);
    }
    this.#running = false;
  }
}
