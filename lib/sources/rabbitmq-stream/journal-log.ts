// Makes a log that anyone may append to into a record that has one owner.
//
// Each entry holds a whole position, and a number one higher than the last that its writer saw. The first entry with a
// number counts, and any other with that number does not. A writer reads its own entry back to learn which it is. So to
// take over is to write the same position again, and an owner that has been replaced can record nothing more.
import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import { MillraceError } from '../../errors.ts';
import { ignore, unlessAborted } from '../../waiting.ts';
import type { Checkpoint, Journal } from '../checkpoint.ts';
import { storedCheckpoint } from './stored-checkpoint.ts';

/** As it is stored, in JSON. An entry numbered 0 has no position, and only shows its writer where the log ends. */
const entry = z.object({ id: z.string(), number: z.int().min(0), position: storedCheckpoint.optional() });

export type Entry = z.infer<typeof entry>;

export function parseEntry(text: string): Entry | undefined {
  try {
    return entry.parse(JSON.parse(text));
  } catch {
    // A binding or a slip of the hand can put anything in a stream.
    return undefined;
  }
}

export class JournalLog implements Journal {
  readonly #append: (entry: Entry) => void;
  readonly #over: AbortController;
  #latest: Entry | undefined;
  #awaited: { id: string; counted(counts: boolean): void } | undefined;
  #owned = false;
  #untidy = false;
  #turn: Promise<unknown> = Promise.resolve();

  /** Pass every entry of the log to `read`, in order. */
  constructor(append: (entry: Entry) => void, over: AbortController) {
    this.#append = append;
    this.#over = over;
  }

  get checkpoint(): Checkpoint {
    return this.#latest?.position ?? { next: 0 };
  }

  get ended(): AbortSignal {
    return this.#over.signal;
  }

  end(cause: unknown): void {
    this.#over.abort(cause);
  }

  read(entry: Entry): void {
    const counts = entry.number > (this.#latest?.number ?? 0);
    const isOwn = entry.id === this.#awaited?.id;
    if (counts) this.#latest = entry;
    this.#untidy = !counts;
    // Here and not after the wait, since a rival's entry may be next in this same read.
    if (counts && isOwn) this.#owned = true;
    if (isOwn) this.#awaited?.counted(counts);
    else if (counts && this.#owned)
      this.end(new MillraceError('taken_over', 'Another worker, or a rewind, has taken it over.'));
  }

  /** Becomes the owner, at the position that `choose` makes of the last one. */
  async takeOver(choose: (position: Checkpoint | undefined) => Checkpoint | Promise<Checkpoint>): Promise<void> {
    await this.#write({ number: 0 });
    for (;;) {
      const seen = this.#latest;
      if (await this.#write({ number: (seen?.number ?? 0) + 1, position: await choose(seen?.position) })) return;
    }
  }

  save(position: Checkpoint): Promise<void> {
    return this.#saveInTurn(() => position);
  }

  /** Those who only read look at the log's end, so an entry that does not count is not left there. */
  async tidy(): Promise<void> {
    if (this.#untidy) await this.#saveInTurn(() => this.checkpoint);
  }

  #saveInTurn(position: () => Checkpoint): Promise<void> {
    const saved = this.#turn.then(async () => {
      if (!(await this.#write({ number: (this.#latest?.number ?? 0) + 1, position: position() })))
        throw this.ended.reason;
    });
    this.#turn = saved.catch(ignore);
    return saved;
  }

  async #write(content: Omit<Entry, 'id'>): Promise<boolean> {
    this.ended.throwIfAborted();
    const id = randomUUID();
    const { promise, resolve } = Promise.withResolvers<boolean>();
    this.#awaited = { id, counted: resolve };
    this.#append({ id, ...content });
    const counts = await unlessAborted(this.ended, promise);
    if (counts === undefined) throw this.ended.reason;
    return counts;
  }
}
