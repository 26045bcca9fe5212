// Reads the journals as a new owner would, to know where each sink would go on in each partition.
import type { Process, Run } from '../run.ts';

interface Entry {
  number: number;
  position?: { next: number; plan?: { writeStream: string; to: number; mark: { next: number } } };
}

interface Journal {
  partition: string;
  target: string;
  latest: Entry;
  by: Process;
  next: number;
}

/** The offsets from `from` up to `to` will never be read again for this topic or table. */
export type Passed = (partition: string, target: string, from: number, to: number, by: Process) => void;

export class Journals {
  readonly #run: Run;
  readonly #journals = new Map<string, Journal>();
  readonly #rows = new Map<string, number>();
  readonly #listeners: Passed[] = [];

  constructor(run: Run) {
    this.#run = run;
    run.on('enqueued', (queue, { content }, by) => {
      const [, partition, target] = /^([^.]+)\..*\.(\w+)-[\da-f]+\.journal$/.exec(queue) ?? [];
      if (!partition || !target || !by) return;
      const entry: Entry = JSON.parse(content.toString());
      const known = this.#journals.get(`${partition} ${target}`);
      // Only the first entry with each number counts.
      if (entry.number <= (known?.latest.number ?? 0)) return;
      const { next, plan } = entry.position ?? {};
      run.note(by.name, `records ${next}${plan ? `, planning ${plan.mark.next},` : ''} for ${target} in ${partition}`);
      const journal = { partition, target, latest: entry, by, next: known?.next ?? 0 };
      this.#journals.set(`${partition} ${target}`, journal);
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
    const { partition, target, latest, by, next: from } = journal;
    const { next = 0, plan } = latest.position ?? {};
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
