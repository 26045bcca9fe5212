// Scenarios in which pipelines whose table is down hold memory that a healthy one needs.
import { transformFile } from '../orders.ts';
import { body } from '../tally.ts';
import type { Rig } from './rig.ts';
import { failing, GZIP, gzipped, many, names, outcome, type Scenario, SMALL, shaped, TABLE_DOWN } from './scenario.ts';
import { startWorker } from './watch.ts';

type Filled = Awaited<ReturnType<Rig['rabbitmq']>>;
type Worker = Awaited<ReturnType<typeof startWorker>>;

/** Once the failing pipelines have filled up, a healthy queue gets one large message, and then small ones. */
async function largeThenSmall(worker: Worker, queues: Filled, queue: string, large: Buffer, count: number) {
  // This one shows that the pipelines are running, since a stream takes a while to find its owner.
  await queues.send(queue, many(1), SMALL);
  await worker.until({ good: 1, seconds: 60 });
  await worker.until({ good: Infinity, seconds: 10 });
  await queues.send(queue, ['timed'], large);
  await queues.send(queue, many(count), SMALL);
  const { line, timed } = await worker.until({ good: count + 1, timed: 1, seconds: 40 });
  const readyz = await worker.readyz(`p${queue.slice(1)}`);
  return `${line}  the large one ${timed ? 'arrived' : 'did not arrive'}  /readyz: ${readyz}  and of a failing one: ${await worker.readyz()}`;
}

/** There are enough pipelines that a body of 9 MB is larger than a share, which takes more of them on streams. */
const largeBodies =
  (down: number, all: number, kind: 'classic' | 'stream' = 'classic'): Scenario =>
  async (rig) => {
    const queues = await rig.rabbitmq(names(all), kind);
    for (const queue of names(down)) await queues.send(queue, many(3), body(0, 9e6));
    const pipelines = shaped(queues, (n) => (n < down ? failing() : {}));
    return largeThenSmall(await startWorker(rig, pipelines, TABLE_DOWN), queues, `q${all - 1}`, body(0, 9e6), 1000);
  };

/** Sinks that never answer keep every budget full. Half of the pipelines have bodies of 9 MB, and others inflate or multiply. */
const hanging =
  (withTransforms: boolean): Scenario =>
  async (rig) => {
    const queues = await rig.rabbitmq(names(16));
    const inflating = gzipped('GET /orders answered 200\n'.repeat(300_000));
    const multiplying = Buffer.from(JSON.stringify({ first: 0, outputs: 8, bytes: 2e6 }));
    const multiplies = (n: number) => withTransforms && n > 12;
    for (const [n, queue] of names(16).entries()) {
      if (n < 8) await queues.send(queue, many(4), body(0, 9e6));
      else if (n < 11) await queues.send(queue, many(40), inflating, GZIP);
      else await queues.send(queue, many(150), multiplies(n) ? multiplying : body(0, 3e5));
    }
    const pipelines = shaped(queues, (n) => (multiplies(n) ? { transform: transformFile('multiply') } : {}));
    return outcome(startWorker(rig, pipelines, { latencyMs: 600_000 }, 'STRING'), { good: Infinity, seconds: 70 });
  };

const numbers = (count: number, each: number) => Buffer.from(JSON.stringify({ value: Array(count).fill(each) }));

/** Ten queues have small messages for a table that takes none, each between large ones that are acked at once. */
const smallAmongLarge =
  (sinks: object): Scenario =>
  async (rig) => {
    const queues = await rig.rabbitmq(names(10));
    const large = body(0, 15_000);
    for (const queue of names(10)) {
      const turn = () => [queues.send(queue, many(1), SMALL), queues.send(queue, many(4), large)];
      for (let sent = 0; sent < 3000; sent += 100) await Promise.all(Array.from({ length: 100 }, turn).flat());
    }
    const pipelines = shaped(queues, { ...failing(), transform: transformFile('small') });
    return outcome(startWorker(rig, pipelines, sinks), { good: Infinity, seconds: 20 });
  };

export const OUTAGES: Record<string, Scenario> = {
  'outage-mixed-sizes': smallAmongLarge(TABLE_DOWN),
  'hanging-mixed-sizes': smallAmongLarge({ latencyMs: 600_000 }),
  hanging: hanging(false),
  'hanging-transforms': hanging(true),
  'outage-5-of-16': largeBodies(5, 16),
  'outage-12-of-16': largeBodies(12, 16),
  'outage-streams': largeBodies(5, 24, 'stream'),

  /** The failing pipeline holds the decoded values of many bodies of 2 KB. The large body is 4.3 MB of numbers. */
  async 'outage-values'(rig) {
    const queues = await rig.rabbitmq(names(3));
    const pipelines = shaped(queues, (n) => (n === 0 ? failing({ value: { type: 'JSON' } }) : {}));
    // The prefetch window opens only after acks, so the table works at first.
    await queues.send('q0', many(10_000), numbers(1000, 7));
    const worker = await startWorker(rig, pipelines, {}, 'JSON');
    await worker.until({ good: 0, rows: 3000, seconds: 60 });
    await rig.children.sinks({ change: TABLE_DOWN });
    return largeThenSmall(worker, queues, 'q1', numbers(480_000, 12_345_678), 50);
  },
};
