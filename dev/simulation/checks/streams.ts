// What docs/streams.md promises of a fleet on a cluster, over weeks: takeovers, the spread, and what it keeps and spends.
import { pipelineIn } from '../scenario/expected.ts';
import { isPlain } from '../scenario/messages.ts';
import { Stream } from '../world/stream.ts';
import type { Evidence } from './evidence.ts';
import type { Account } from './ledger.ts';

const RESUME_MS = 30_000;
/** Of the entries that were there before it. */
const MOST_READ = 10_000;
/** A stream that Millrace has created may pass this, but must soon be deleted or left. */
const MOST_BYTES = 10_000_000;
const LEAVE_MS = 60_000;
/** A stream that has been left may still be told where its successor is. */
const LATE_ENTRIES = 5;

/** Call it every second. It judges only runs in which nothing but a node can be blamed for a wait. */
export function checkFailover({ run }: Evidence, [oldest]: readonly Account[]): void {
  const { faults, messages, deploys, bareTables } = run.scenario;
  if (!oldest || faults.length === 0 || deploys.length > 0 || bareTables?.length) return;
  if (!faults.every((fault) => 'node' in fault || fault.kind === 'restart') || !messages.every(isPlain)) return;
  // The cluster itself takes a minute to miss a node that has fallen silent.
  const struckAt = faults.flatMap(({ kind, at, ms }) => (at > run.now ? [] : kind === 'node-killed' ? at : at + ms));
  const { at, number, queue } = oldest.plan;
  if (run.now - Math.max(at, ...struckAt) > RESUME_MS)
    run.fail('delivery resumes within 30 s', `Message ${number} has waited in ${queue} since ${at / 1000} s.`);
}

/** What is wrong with how the partitions are shared out just now, if anything is. */
export function unevenness({ fleet, broker }: Evidence): string | undefined {
  const partitions = fleet.release.pipelines.flatMap(({ source, queues }) => (source === 'stream' ? queues : []));
  const readers = broker.streams.filter(({ name }) => partitions.includes(name)).flatMap(({ readers }) => readers);
  const shares = fleet.alive.map(({ process }) => readers.filter((reader) => reader === process).length);
  if (Math.max(...shares) - Math.min(...shares) < 2) return undefined;
  return `The workers read ${shares.join(', ')} partitions.`;
}

export function checkFootprint({ run, broker }: Evidence): void {
  const bloated = new Map<object, { since: number; late: number }>();
  run.on('enqueued', (name, _envelope, by) => {
    const stream = by && broker.queue(name);
    if (!(stream instanceof Stream) || stream.bytes <= MOST_BYTES) return;
    const spell = bloated.get(stream) ?? { since: run.now, late: 0 };
    bloated.set(stream, spell);
    if (run.now - spell.since > LEAVE_MS && ++spell.late > LATE_ENTRIES)
      run.fail('what Millrace keeps in the broker is bounded', `${name} has ${stream.bytes} bytes, and still grows.`);
  });
}

export function checkTakeovers({ run }: Evidence): void {
  run.on('caughtUp', (stream, by, entries) => {
    if (entries > MOST_READ)
      run.fail("a takeover does not depend on a journal's length", `${by.name} has read ${entries} of ${stream}.`);
  });
  run.on('timedOut', (queue, by) => {
    if (run.scenario.faults.length === 0)
      run.fail('a quiet partition does not restart', `${by.name} left a message of ${queue} unacked for too long.`);
  });
}

/** A lone worker that has met no fault needs one write stream for each partition and table, whatever rows are refused. */
export function checkWriteStreams({ run, fleet }: Evidence): void {
  const { workers, faults, release, bareTables } = run.scenario;
  if (workers > 1) return;
  const created = new Map<string, number>();
  run.on('created', (target, by) => {
    if (fleet.release !== release || faults.some(({ at }) => at <= run.now)) return;
    // Appends that are refused for long do cost a write stream. Rows that wait unsent must not.
    if (bareTables?.some((table) => table.target === target && table.appendLagMs > table.schemaLagMs)) return;
    const count = (created.get(target) ?? 0) + 1;
    created.set(target, count);
    if (count > pipelineIn(release, target.replace(/_.*/, '')).queues.length)
      run.fail('finding a bad row creates no write stream', `${by.name} has created ${count} for ${target}.`);
  });
}
