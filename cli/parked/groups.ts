// Counts parked messages by pipeline, reason and lacking sinks.
import type { ParkedMessage } from '../../lib/sources/parked.ts';
import { table } from '../../terminal/terminal.ts';
import { cut } from './output.ts';

const DETAIL_CHARACTERS = 100;

interface Group {
  pipeline: string;
  reason: string;
  /** Null means all of them. */
  sinks: string[] | null;
  count: number;
  oldest: string | null;
  newest: string | null;
  example: { id: string; detail: string | null };
}

export class Groups {
  total = 0;
  readonly #groups = new Map<string, Group>();

  /** The largest first. */
  get all(): Group[] {
    return [...this.#groups.values()].sort((a, b) => b.count - a.count);
  }

  add(pipeline: string, { message, reason, sinks, detail, parkedAt }: ParkedMessage): void {
    const time = parkedAt ?? null;
    const example = { id: message.id, detail: detail ?? null };
    this.#join({ pipeline, reason, sinks: sinks?.toSorted() ?? null, count: 1, oldest: time, newest: time, example });
  }

  merge(other: Groups): void {
    for (const group of other.#groups.values()) this.#join(group);
  }

  toTable(): string {
    const time = (iso: string | null) => iso?.replace(/\.\d+Z$/, 'Z') ?? '-';
    return table([
      ['PIPELINE', 'REASON', 'LACKING', 'COUNT', 'OLDEST', 'NEWEST', 'EXAMPLE'],
      ...this.all.map(({ pipeline, reason, sinks, count, oldest, newest, example }) => [
        pipeline,
        cut(reason, DETAIL_CHARACTERS),
        cut(sinks?.join() ?? 'all', DETAIL_CHARACTERS),
        count.toLocaleString('en'),
        time(oldest),
        time(newest),
        cut(example.detail ?? '-', DETAIL_CHARACTERS),
      ]),
    ]);
  }

  #join(more: Group): void {
    this.total += more.count;
    const key = JSON.stringify([more.pipeline, more.reason, more.sinks]);
    const group = this.#groups.get(key);
    if (!group) return void this.#groups.set(key, { ...more });
    group.count += more.count;
    if (more.oldest && (!group.oldest || more.oldest < group.oldest)) group.oldest = more.oldest;
    if (more.newest && (!group.newest || more.newest > group.newest)) group.newest = more.newest;
  }
}
