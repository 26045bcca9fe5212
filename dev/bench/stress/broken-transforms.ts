// Scenarios in which a transform leaks, loops or throws.
import { transformFile } from '../orders.ts';
import { body } from '../tally.ts';
import type { Fault } from '../transforms/faulty.ts';
import { failing, many, names, outcome, type Scenario, SMALL, shaped, TABLE_DOWN } from './scenario.ts';
import { startWorker } from './watch.ts';

const FAULTY = { transform: transformFile('faulty') };
const withFault = (fault: Fault, bytes = 0) => ({ headers: { fault, bytes } });

const leaking =
  (pipelines: number, each: number, fault: Fault, bytes: number): Scenario =>
  async (rig) => {
    const queues = await rig.rabbitmq(names(pipelines));
    const content = fault === 'keep body' ? body(0, bytes) : SMALL;
    for (const queue of names(pipelines)) await queues.send(queue, many(each), content, withFault(fault, bytes));
    const worker = await startWorker(rig, shaped(queues, FAULTY));
    const { line, log } = await worker.until({ good: pipelines * each, seconds: 120 });
    return `${line}  ${log}`;
  };

/** The last pipeline is healthy, and has a file of its own. The loops begin once it runs, and its messages are timed. */
const looping =
  (count: number): Scenario =>
  async (rig) => {
    const queues = await rig.rabbitmq(names(count + 1));
    const shape = (n: number) => (n < count ? FAULTY : { transform: transformFile('pass') });
    await queues.send(`q${count}`, many(1), SMALL);
    const worker = await startWorker(rig, shaped(queues, shape));
    await worker.until({ good: 1, seconds: 30 });
    const trickle = () => queues.send(`q${count}`, ['timed'], SMALL);
    const before = await worker.until({ good: Infinity, seconds: 3, trickle });
    await worker.until({ good: Infinity, seconds: 1 });
    for (const queue of names(count)) await queues.send(queue, many(100, 'bad'), SMALL, withFault('loop'));
    const { line, latency, slowest } = await worker.until({ good: Infinity, seconds: 30, trickle });
    return `${line}  neighbour's median: ${latency} (${before.latency} before the loops), slowest: ${slowest}`;
  };

export const BROKEN_TRANSFORMS: Record<string, Scenario> = {
  'leak-buffers': leaking(1, 5000, 'leak', 500_000),
  'leak-bodies': leaking(1, 8000, 'keep body', 100_000),
  'leak-fast': leaking(1, 200, 'leak', 20e6),
  'leak-6-pipelines': leaking(6, 1000, 'leak', 500_000),

  /** Four pipelines leak, while four whose table is down fill the worker with bodies of 1 MB. */
  async 'leak-full-worker'(rig) {
    const queues = await rig.rabbitmq(names(8));
    for (const queue of names(8).slice(4)) await queues.send(queue, many(150), body(0, 1e6));
    for (const queue of names(4)) await queues.send(queue, many(750), body(0, 100_000), withFault('leak', 500_000));
    const pipelines = shaped(queues, (n) => (n < 4 ? FAULTY : failing()));
    return outcome(startWorker(rig, pipelines, TABLE_DOWN), { good: 3000, seconds: 180 });
  },

  /** The same, but the other pipelines have bodies of 3 MB, and slow sinks keep the budget for requests full too. */
  async 'leak-full-requests'(rig) {
    const queues = await rig.rabbitmq(names(8));
    for (const queue of names(8).slice(4)) await queues.send(queue, many(20), body(0, 3e6));
    for (const queue of names(4)) await queues.send(queue, many(750), body(0, 10_000), withFault('leak', 2e6));
    const pipelines = shaped(queues, (n) => (n < 4 ? FAULTY : {}));
    return outcome(startWorker(rig, pipelines, { latencyMs: 2000 }), { good: 3080, seconds: 180 });
  },

  /** In each of two pipelines, three calls allocate Buffers without end. */
  async 'leak-in-one-call'(rig) {
    const queues = await rig.rabbitmq(names(2));
    for (const queue of names(2)) {
      await queues.send(queue, many(3, 'bad'), SMALL, withFault('hoard', 1e9));
      await queues.send(queue, many(1000), SMALL);
    }
    return outcome(startWorker(rig, shaped(queues, FAULTY)), { good: 2000, parked: 6, seconds: 60 });
  },

  'loops-2': looping(2),
  'loops-8': looping(8),

  async 'throws-always'(rig) {
    const queues = await rig.rabbitmq(['q0']);
    await queues.send('q0', many(10_000, 'bad'), SMALL, withFault('throw'));
    const worker = await startWorker(rig, shaped(queues, FAULTY));
    const { line, log } = await worker.until({ good: 10_000, seconds: 20 });
    return `${line}  ${10_000 - (await queues.parked())} held or queued  /readyz: ${await worker.readyz()}  ${log}`;
  },

  async 'bad-run-transform'(rig) {
    const queues = await rig.rabbitmq(['q0']);
    await queues.send('q0', many(300, 'bad'), SMALL, withFault('throw'));
    await queues.send('q0', many(2000), SMALL);
    return outcome(startWorker(rig, shaped(queues, FAULTY)), { good: 2000, parked: 300, seconds: 60 });
  },
};
