// Finds the stream in which a journal goes on, starting from the one that has the journal's name.
import { randomBytes } from 'node:crypto';
import type { Clock } from '../../../clock.ts';
import { type JournalStore, Overtaken } from './journal-entry.ts';
import { JournalStream } from './journal-stream.ts';

const ATTEMPTS = 5;
/** For what an owner has done on one node to show on the others. */
const AGAIN_MS = 300;

const stemOf = (journal: string) => journal.replace(/\.journal$/, '');

/** It begins and ends as the journal's name does, so that the same permissions cover it. It is never used again. */
export const newContinuation = (journal: string) => `${stemOf(journal)}.${randomBytes(6).toString('hex')}.journal`;

/** Nothing else is followed or deleted, whatever an entry says. */
export const isContinuation = (name: string, journal: string) =>
  name.startsWith(stemOf(journal)) && /^\.[\da-f]{12}\.journal$/.test(name.slice(stemOf(journal).length));

export interface Route {
  root: JournalStream;
  /** The root itself, unless the journal has moved. If the stream that it moved to is gone, the root again. */
  current: JournalStream;
  /** The names of the streams that lie between the two, or that are gone. */
  passed: string[];
  /** The root's `movedTo`, if it leads to a stream that is gone. */
  deadEnd?: string | undefined;
}

export function leave({ root, current }: Route): void {
  root.over.abort();
  current.over.abort();
}

/** Undefined if there is no such journal. The streams stay open until they are left, or `ended` fires. */
export async function findRoute(
  store: JournalStore,
  name: string,
  as: 'reader' | 'writer',
  clock: Clock,
  ended: AbortSignal,
): Promise<Route | undefined> {
  let missing: string | undefined;
  for (let attempt = 1; ; attempt++) {
    const root = streamUntil(ended, store, name);
    const route: Route = { root, current: root, passed: [] };
    let next: string | undefined;
    try {
      if (!(await root.open(as))) return void leave(route);
      const first = root.latest?.movedTo;
      for (next = first; next !== undefined; next = route.current.latest?.movedTo) {
        if (route.current !== root) route.current.over.abort();
        route.current = streamUntil(ended, store, next);
        if (route.passed.includes(next) || !isContinuation(next, name)) break;
        route.passed.push(next);
        if (!(await route.current.open(as))) break;
      }
      if (next === undefined) return { ...route, passed: route.passed.slice(0, -1) };
      // An owner deletes a stream only when the root points past it. So it is lost only if a second look leads there too.
      if (next === missing) {
        route.current.over.abort();
        return { ...route, current: root, deadEnd: first };
      }
      missing = next;
    } catch (error) {
      // The stream may have been deleted, or trimmed, while it was being read.
      if (ended.aborted || attempt >= ATTEMPTS || (next === undefined && !(error instanceof Overtaken))) {
        leave(route);
        throw error;
      }
    }
    leave(route);
    await clock.pause(AGAIN_MS, ended);
  }
}

export function streamUntil(ended: AbortSignal, store: JournalStore, name: string): JournalStream {
  const stream = new JournalStream(store, name);
  const end = () => stream.over.abort(ended.reason);
  if (ended.aborted) end();
  else ended.addEventListener('abort', end, { signal: stream.over.signal });
  return stream;
}
