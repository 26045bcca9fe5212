// Scenarios in which headers take far more memory than their encoded size suggests.
import { deflateSync } from 'node:zlib';
import { transformFile } from '../orders.ts';
import { label } from '../tally.ts';
import { many, names, outcome, type Scenario, SMALL, shaped } from './scenario.ts';
import { startWorker } from './watch.ts';

const tables = (count: number) => Array(count).fill({});

/** Small bodies with 60 KB of headers. The sinks work until the prefetch window has opened, and then never answer. */
const largeHeaders =
  (value: unknown): Scenario =>
  async (rig) => {
    const queues = await rig.rabbitmq(names(1));
    await queues.send('q0', many(5000), SMALL);
    await queues.send('q0', many(3000), SMALL, { headers: { value } });
    const worker = await startWorker(rig, queues, {});
    await worker.until({ good: 4000, seconds: 60 });
    await rig.children.sinks({ change: { latencyMs: 600_000 } });
    return outcome(Promise.resolve(worker), { good: Infinity, seconds: 20 });
  };

export const HEADERS: Record<string, Scenario> = {
  'hanging-long-header': largeHeaders('x'.repeat(60_000)),
  'hanging-header-numbers': largeHeaders(Array(30_000).fill(1)),
  'hanging-header-tables': largeHeaders(tables(12_000)),
  'hanging-header-bytes': largeHeaders(Array(10_000).fill(Buffer.of(1))),

  /** Four retry queues of copies whose headers were too large for a frame, and so are deflated. */
  async 'headers-replayed'(rig) {
    const retries = names(4).map((queue) => `${queue}.retry`);
    const queues = await rig.rabbitmq([...names(4), ...retries]);
    const headers = { value: tables(13_000), label: label('good', 0) };
    const packed = deflateSync(JSON.stringify({ properties: {}, headers }));
    for (const queue of retries)
      await queues.send(queue, many(1500), SMALL, { headers: { 'x-millrace-metadata': packed } });
    const worker = startWorker(rig, { ...queues, sources: queues.sources.slice(0, 4) }, { latencyMs: 1000 });
    return outcome(worker, { good: 1, rows: 200, seconds: 60 });
  },

  async 'headers-split'(rig) {
    const queues = await rig.rabbitmq(names(1));
    await queues.send('q0', many(3), SMALL, { headers: { value: tables(12_000) } });
    const worker = startWorker(rig, shaped(queues, { transform: transformFile('split') }), { latencyMs: 5000 });
    return outcome(worker, { good: 3, rows: 1200, seconds: 60 });
  },

  /** Each document is 13 MB. */
  async 'headers-mongodb'(rig) {
    const queues = await rig.mongodb(names(8));
    for (const queue of names(8))
      await queues.send(queue, many(2), { payload: 'x', headers: { value: tables(1_100_000) } });
    return outcome(startWorker(rig, queues, { latencyMs: 5000 }), { good: 16, seconds: 150 });
  },
};
