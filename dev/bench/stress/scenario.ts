// What the scenarios have in common.
import { gzipSync } from 'node:zlib';
import { body, type Role } from '../tally.ts';
import type { Rig } from './rig.ts';
import type { Goal, Queues, startWorker } from './watch.ts';

export type Scenario = (rig: Rig) => Promise<string>;

export const SMALL = body(0, 200);
export const GZIP = { contentEncoding: 'gzip' };
export const many = (count: number, role: Role = 'good') => Array<Role>(count).fill(role);
export const names = (count: number) => Array.from({ length: count }, (_, n) => `q${n}`);
export const gzipped = (value: unknown) => gzipSync(JSON.stringify({ value }));
export const readings = (count: number) => Array.from({ length: count }, (_, n) => ({ t: n % 60, v: (n % 7) + 0.5 }));

export async function outcome(worker: ReturnType<typeof startWorker>, goal: Goal): Promise<string> {
  const { line, latency, done, log } = await (await worker).until(goal);
  return [line, goal.trickle && `neighbour's median: ${latency}`, !done && log].filter(Boolean).join('  ');
}

/** Adds the same settings to each pipeline, or those that its number calls for. */
export const shaped = (queues: Queues, shape: object | ((n: number) => object)): Queues => ({
  ...queues,
  sources: queues.sources.map((source, n) => ({ ...source, ...(typeof shape === 'function' ? shape(n) : shape) })),
});

/** A pipeline whose only sink is a table that is down. */
export const failing = (columns?: object) => ({
  pubsub: undefined,
  bigquery: { dataset: 'bench', table: 'down', columns },
});
export const TABLE_DOWN = { downTable: 'down' };
