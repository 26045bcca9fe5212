// Reads the journals as a new owner would, to know where each sink would go on in each partition.
import type { Process, Run } from '../run.ts';

interface Entry {
  number: number;
  movedTo?: string;
  position?: { next: number; plan?: { writeStream: string; to: number; mark: { next: number } } };
}

interface Journal {
  partition: string;
  target: string;
  /** The one in which it goes on. */
  stream: string;
  by: Process;
  next: number;
}

/** The offsets from `from` up to `to` will never be read again for this topic or table. */
export type Passed = (partition: string, target: string, from: number, to: number, by: Process) => void;

export class Journals {
  readonly #run: Run;
  readonly #journals = new Map<string, Journal>();
  /** By stream: the last entry that counts. */
  readonly #latest = new Map<string, Entry>();
  readonly #rows = new Map<string, number>();
  readonly #listeners: Passed[] = [];

  constructor(run: Run) {
    this.#run = run;
    run.on('enqueued', (queue, { content }, by) => {
      const [, partition, target] = /^([^.]+)\..*\.(\w+)-[\da-f]+\.(\w+\.)?journal$/.exec(queue) ?? [];
      if (!partition || !target || !by) return;
      const entry: Entry = JSON.parse(content.toString());
      // Only the first entry with each number counts.
      if (entry.number <= (this.#latest.get(queue)?.number ?? 0)) return;
      this.#latest.set(queue, entry);
      const known = this.#journals.get(`${partition} ${target}`);
      const journal = { partition, target, stream: queue, next: 0, ...known, by };
      this.#journals.set(`${partition} ${target}`, journal);
      if (queue !== journal.stream) return;
      journal.stream = entry.movedTo ?? queue;
      const { next, plan } = entry.position ?? {};
      const what = entry.movedTo ? 'a move' : `${next}${plan ? `, planning ${plan.mark.next},` : ''}`;
      run.note(by.name, `records ${what} for ${target} in ${partition}`);
      this.#review(journal);
    });
    run.on('stored', (_target, _arrivals, _by, writeStream) => {
      if (!writeStream) return;
      this.#rows.set(writeStream.name, writeStream.rows);
      for (const journal of this.#journals.values()) this.#review(journal);
    });
  }

  onPassed(listener: Passed): void {
    this.#listeners.push(listener);
  }

  next(partition: string, target: string): number {
    return this.#journals.get(`${partition} ${target}`)?.next ?? 0;
  }

  #review(journal: Journal): void {
    const { partition, target, stream, by, next: from } = journal;
    const { next = from, plan } = this.#latest.get(stream)?.position ?? {};
    // A planned append that has landed moves the position, with no further entry.
    journal.next = plan && this.#rows.get(plan.writeStream) === plan.to ? plan.mark.next : next;
    if (journal.next < from)
      this.#run.fail(
        'no position is lost',
        `${by.name} took ${target} back from ${from} to ${journal.next} in ${partition}.`,
      );
    if (journal.next > from) for (const tell of this.#listeners) tell(partition, target, from, journal.next, by);
  }
}
