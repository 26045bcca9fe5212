// One sink's checkpoint in one partition, kept in streams whose retention a user's policy may have replaced.
//
// journal-stream.ts has the rule that gives a stream one owner. A journal starts in its root, the stream of its own name,
// which RabbitMQ keeps short. If a policy lets the root grow or trims it to nothing, or an entry is too large for it, the
// journal moves to a continuation. That has one vast segment, which retention cannot touch, and is replaced as it fills:
//
//   1. the old stream lists the new name as unused    a later owner deletes it, and has by then shut out step 3
//   2. the new stream gets the position               and lists the old one as unused
//   3. the old stream gets `movedTo`, the seal        it counts only if nobody has taken over, as any other entry
//   4. the root gets `movedTo`                        only in place of one that leads here, so it never points back
//   5. the old stream is deleted                      no name is used twice, so this may land however late
//
// Nothing follows a seal, and nobody looks at the new stream before it. So the streams are one log, under the one rule.
// Whoever takes over finishes steps 4 and 5. A release that knows of no moves finds no position in the root, and stops.
import { BrokerError } from '../../../amqp/errors.ts';
import type { Clock } from '../../../clock.ts';
import { codeOf, describe } from '../../../errors.ts';
import { ignore } from '../../../waiting.ts';
import type { Checkpoint, Journal } from '../../checkpoint.ts';
import { cannotKeep, type JournalStore } from './journal-entry.ts';
import { findRoute, isContinuation, leave, newContinuation, type Route, streamUntil } from './journal-route.ts';
import { type Content, JournalStream, takenOver } from './journal-stream.ts';
import { BOUNDS, type Bounds, RetentionWatch } from './retention-watch.ts';

/** Larger entries are paced, so that a journal writes about 2 MB a second at most. */
const SMALL_BYTES = 4000;
const BYTES_PER_MS = 2000;
const MOVE_AGAIN_MS = 60_000;

export interface JournalParts {
  store: JournalStore;
  name: string;
  clock: Clock;
  /** Ends the journal, and is aborted when the journal ends. */
  over: AbortController;
  warn(text: string): void;
  bounds?: Bounds;
}

export class JournalLog implements Journal {
  readonly #parts: JournalParts;
  readonly #watch: RetentionWatch;
  #route: Route;
  #unused: string[] = [];
  #checkpoint: Checkpoint = { next: 0 };
  #turn: Promise<unknown> = Promise.resolve();
  #nextLargeAt = 0;
  #nextMoveAt = 0;

  constructor(parts: JournalParts) {
    this.#parts = parts;
    this.#watch = new RetentionWatch(parts.bounds ?? BOUNDS, parts.warn);
    const root = new JournalStream(parts.store, parts.name);
    this.#route = { root, current: root, passed: [] };
  }

  get checkpoint(): Checkpoint {
    return this.#checkpoint;
  }

  get ended(): AbortSignal {
    return this.#parts.over.signal;
  }

  end(cause: unknown): void {
    this.#parts.over.abort(cause);
  }

  /** Becomes the owner, at the position that `choose` makes of the last one. */
  async takeOver(choose: (position: Checkpoint | undefined) => Checkpoint | Promise<Checkpoint>): Promise<void> {
    const { store, name, clock } = this.#parts;
    for (;;) {
      const route = await findRoute(store, name, 'writer', clock, this.ended);
      if (!route) throw cannotKeep(name, 'it was deleted');
      this.#route = route;
      const { root, current, passed, deadEnd } = route;
      // A root that leads nowhere is written over. Any other seal is a rival's, and has to be followed.
      for (let seen = current.latest; !seen?.movedTo || seen.movedTo === deadEnd; seen = current.latest) {
        const position = await choose(seen?.position);
        this.#unused = [...new Set([...(seen?.unused ?? []), ...passed])];
        if (!(await current.write(seen, this.#content(position)))) continue;
        this.#checkpoint = position;
        for (const stream of new Set([root, current])) this.#endWith(stream);
        return this.#inTurn(() => this.#finishMove().then(() => current.secure()));
      }
      leave(route);
    }
  }

  save(position: Checkpoint): Promise<void> {
    return this.#inTurn(async () => {
      const { root, current } = this.#route;
      const bytes = Buffer.byteLength(JSON.stringify(position));
      if (current === root ? this.#watch.isTooLargeForRoot(bytes) : this.#watch.isFull(current))
        await this.#move({ isNeeded: current === root });
      await this.#pace(bytes);
      await this.#write(this.#content(position));
      this.#checkpoint = position;
      await this.#route.current.secure();
    });
  }

  /** Call it often. It leaves no entry that does not count at the end, where retention would keep only that. */
  async tidy(): Promise<void> {
    // Not in turn, so that no save waits for it.
    const finding = await this.#watch.inspect(this.#route.root);
    await this.#inTurn(async () => {
      const { root, current } = this.#route;
      if (root !== current) await current.secure();
      if (root === current || root.latest?.movedTo === current.name)
        await root.secure({ atLeastOnce: finding === 'empty' });
      if (root === current && finding === 'unfit') await this.#move({ isNeeded: false });
    });
  }

  async #move({ isNeeded }: { isNeeded: boolean }): Promise<void> {
    const { store, name, clock, warn } = this.#parts;
    if (!isNeeded && clock.monotonic() < this.#nextMoveAt) return;
    const { root, current: old } = this.#route;
    await this.#deleteUnused();
    await this.#pace(old.latestBytes);
    const fresh = streamUntil(this.ended, store, newContinuation(name));
    const unused = old === root ? this.#unused : [...this.#unused, old.name];
    this.#unused = [...this.#unused, fresh.name];
    await this.#write(this.#content(this.#checkpoint));
    await old.secure();
    // What follows writes the position once more.
    await this.#pace(old.latestBytes);
    try {
      await store.create(fresh.name);
      const isThere = await fresh.open('writer', old.gauge.successor);
      if (
        !isThere ||
        !(await fresh.write(undefined, { position: this.#checkpoint, unused: unused.length > 0 ? unused : undefined }))
      )
        throw new Error('it did not take its first entry');
      await fresh.secure();
    } catch (error) {
      fresh.over.abort();
      await this.#deleteUnused();
      this.ended.throwIfAborted();
      const problem = `Cannot move the journal ${name} to ${fresh.name} (${describe(error).replace(/\.$/, '')}).`;
      if (isNeeded) throw new BrokerError('channel_closed', `${problem} Its checkpoint is too large to stay.`);
      this.#nextMoveAt = clock.monotonic() + MOVE_AGAIN_MS;
      return warn(`${problem} It goes on where it is, and tries again in a minute.`);
    }
    await this.#write({ movedTo: fresh.name }).catch(async (error) => {
      // The new owner may have deleted it before it was created. After any other failure the seal may yet count.
      if (codeOf(error) === 'taken_over') await this.#deleteUnused();
      throw error;
    });
    this.#route = { root, current: fresh, passed: old === root ? [] : [old.name] };
    this.#unused = unused;
    this.#endWith(fresh);
    await old.secure();
    if (old !== root) old.over.abort();
    await this.#finishMove();
  }

  async #finishMove(): Promise<void> {
    const { root, current, passed } = this.#route;
    if (root !== current) {
      for (let seen = root.latest; seen?.movedTo !== current.name; seen = root.latest) {
        if (!seen?.movedTo || !passed.includes(seen.movedTo)) throw takenOver();
        await root.write(seen, { movedTo: current.name });
      }
      await root.secure();
    }
    await this.#deleteUnused();
  }

  /** One that cannot be deleted now stays in the list. */
  async #deleteUnused(): Promise<void> {
    const { store, name } = this.#parts;
    for (const unused of this.#unused) {
      try {
        if (isContinuation(unused, name)) await store.delete(unused);
        this.#unused = this.#unused.filter((other) => other !== unused);
      } catch {
        return;
      }
    }
  }

  #content(position: Checkpoint): Content {
    return { position, unused: this.#unused.length > 0 ? this.#unused : undefined };
  }

  async #write(content: Content): Promise<void> {
    const { current } = this.#route;
    if (!(await current.write(current.latest, content))) throw takenOver();
  }

  async #pace(bytes: number): Promise<void> {
    if (bytes <= SMALL_BYTES) return;
    const { clock } = this.#parts;
    const wait = this.#nextLargeAt - clock.monotonic();
    if (wait > 0) await clock.pause(wait, this.ended);
    this.#nextLargeAt = clock.monotonic() + bytes / BYTES_PER_MS;
  }

  #endWith(stream: JournalStream): void {
    const { signal } = stream.over;
    const end = () => (stream === this.#route.root || stream === this.#route.current) && this.end(signal.reason);
    if (signal.aborted) end();
    else signal.addEventListener('abort', end);
  }

  /** After a failure it is not known what was stored, so the journal ends. */
  #inTurn(work: () => Promise<void>): Promise<void> {
    const done = this.#turn.then(async () => {
      try {
        this.ended.throwIfAborted();
        await work();
      } catch (error) {
        this.end(error);
        throw this.ended.reason;
      }
    });
    this.#turn = done.catch(ignore);
    return done;
  }
}
