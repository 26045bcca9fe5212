// Scenarios in which small gzip bodies inflate to about 1 MB. Each has a plain twin, whose figures it should match.
import { gzipSync } from 'node:zlib';
import { GZIP, gzipped, many, names, type Scenario, shaped } from './scenario.ts';
import { startWorker } from './watch.ts';

const TABLE = { dataset: 'bench', table: 'events', columns: { value: { type: 'STRING' } } };

/** One pipeline reads all the partitions. Its table has a typed column, so that the plain twin decodes too. */
const inflating =
  (partitions: number, each: number, content: Buffer, latencyMs: number) =>
  (sinks: object): Scenario =>
  async (rig) => {
    const queues = await rig.rabbitmq(names(partitions), 'stream');
    for (const stream of names(partitions)) await queues.send(stream, many(1), gzipped('north'), GZIP);
    const sources = [{ rabbitmq: { url: queues.url, stream: names(partitions), start: 'first' } }];
    const worker = await startWorker(rig, shaped({ ...queues, sources }, sinks), { latencyMs }, 'STRING');
    // A worker loads modules for its first messages, which is a stall too.
    await worker.until({ good: partitions, seconds: 60 });
    const stallsBefore = worker.stallsMs.length;
    for (const stream of names(partitions)) await queues.send(stream, many(each), content, GZIP);
    const { line, done, log } = await worker.until({ good: partitions * (each + 1), seconds: 120 });
    return `${line}  longest stall: ${Math.max(0, ...worker.stallsMs.slice(stallsBefore))} ms  ${done ? '' : log}`;
  };

/** Many small objects take long to parse. */
const wide = inflating(1, 64, gzipSync(JSON.stringify({ value: 'north', rest: Array(125_000).fill({ t: 0 }) })), 50);
/** Text is quick to parse, so its requests pile up before a slow table. */
const long = inflating(32, 18, gzipped('GET /orders answered 200\n'.repeat(38_000)), 1000);

export const COMPRESSED: Record<string, Scenario> = {
  'gzip-wide-plain': wide({}),
  'gzip-wide-ordering-key': wide({ pubsub: { topic: 'events', ordering_key: 'value' } }),
  'gzip-long-plain': long({}),
  'gzip-long-exactly-once': long({ bigquery: { ...TABLE, exactly_once: true } }),
};
