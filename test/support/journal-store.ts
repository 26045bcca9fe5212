// A journal's streams in memory, with segments and retention as RabbitMQ has them.
import { cannotKeep, Overtaken, parseEntry } from '../../lib/sources/rabbitmq-stream/journal/journal-entry.ts';
import { findRoute } from '../../lib/sources/rabbitmq-stream/journal/journal-route.ts';

export class Streams {
  byName = new Map();
  /** Told of each entry as it is stored. */
  onStored = () => {};

  /** `policy` may have `segmentBytes` and `mostBytes`, which take the place of a stream's own. */
  constructor(policy = {}) {
    this.policy = policy;
  }

  create(name, own = {}) {
    const settings = { segmentBytes: Infinity, mostBytes: Infinity, ...own, ...this.policy };
    // `all` keeps what retention has deleted, from `kept` back. Each offset that is missing is RabbitMQ's own record.
    if (!this.byName.has(name))
      this.byName.set(name, { ...settings, all: [], end: 0, kept: 0, segments: [{ from: 0, bytes: 0 }], readers: [] });
  }

  createRoot(name) {
    this.create(name, { segmentBytes: 100_000, mostBytes: 200_000 });
  }

  delete(name) {
    const stream = this.byName.get(name);
    this.byName.delete(name);
    for (const tell of stream?.readers ?? []) tell();
  }

  append(name, text) {
    const stream = this.byName.get(name);
    if (!stream) return;
    const stored = { offset: stream.end++, bytes: text.length + 200, entry: parseEntry(text) };
    const { segments } = stream;
    stream.all.push(stored);
    segments.at(-1).bytes += stored.bytes;
    if (segments.at(-1).bytes >= stream.segmentBytes) {
      segments.push({ from: stream.end++, bytes: 60 });
      while (segments.length > 1 && this.bytes(name) > stream.mostBytes) segments.shift();
      stream.kept = segments[0].from;
    }
    this.onStored(name, stored);
    for (const tell of stream.readers) tell();
  }

  bytes(name) {
    return this.byName.get(name).segments.reduce((sum, { bytes }) => sum + bytes, 0);
  }

  kept(name) {
    const { all, kept } = this.byName.get(name);
    return all.slice(all.findLastIndex(({ offset }) => offset < kept) + 1);
  }

  /**
   * One process's calls. `step` runs a call's effect at the broker, and resolves to its answer. `later` brings the process a
   * message, in its own time.
   */
  store(step = async (effect) => effect(), later = queueMicrotask) {
    const store = {
      messagesRead: 0,
      create: (name) => step(() => this.create(name)),
      delete: (name) => step(() => this.delete(name)),
      read: async (name, from, end, see) => {
        const found = await step(() => this.byName.has(name) && this.kept(name).filter(({ offset }) => offset >= from));
        if (!found) throw cannotKeep(name, 'it was deleted');
        if (found.length === 0 && from < end) throw new Overtaken(name);
        for (const stored of found) {
          store.messagesRead++;
          see(stored);
          if (stored.offset + 1 >= end) return;
        }
      },
      follow: async (name, see, over) => {
        let [stream, next, isOpen] = [undefined, 0, false];
        const deliver = (length) => {
          for (; next < length && !over.signal.aborted; next++, store.messagesRead++) see(stream.all[next]);
        };
        const tell = () => {
          const [length, isGone] = [stream.all.length, this.byName.get(name) !== stream];
          if (over.signal.aborted) return;
          later(() => {
            if (!isOpen) return tell();
            deliver(length);
            if (isGone) over.abort(cannotKeep(name, 'it was deleted'));
          });
        };
        const length = await step(() => {
          stream = this.byName.get(name);
          if (!stream) return undefined;
          next = stream.all.length - Math.min(1, this.kept(name).length);
          stream.readers.push(tell);
          return stream.all.length;
        });
        if (length === undefined) return undefined;
        isOpen = true;
        deliver(length);
        return (text) => void step(() => this.append(name, text));
      },
    };
    return store;
  }
}

export const NAME = 'ledger.table-0a.journal';
/** Bounds at which a journal moves after a few entries. */
export const SMALL = { rootEntry: 32_000, root: 1500, continuation: 300 };
export const large = (next, bytes) => ({ next, parked: { before: 0, offsets: 'x'.repeat(bytes) } });

export async function read(store, clock) {
  const over = new AbortController();
  try {
    return (await findRoute(store, NAME, 'reader', clock, over.signal))?.current.latest?.position;
  } finally {
    over.abort();
  }
}
