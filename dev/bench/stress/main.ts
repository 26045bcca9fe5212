// `npm run bench:stress -- [--runs N] [--worker PATH]... [SCENARIO...]`: input that could stall or exhaust a worker.
// A message is delivered once both sinks have it. Memory is peak RSS, which needs Linux. Time includes the start.
import { BSONRegExp } from 'mongodb';
import { order, SHAPES, TABLES, transformFile } from '../orders.ts';
import { inTurn, runParts } from '../parts.ts';
import { body, type Role, type SinkSettings } from '../tally.ts';
import { BROKEN_TRANSFORMS } from './broken-transforms.ts';
import { COMPRESSED } from './compressed.ts';
import { HEADERS } from './headers.ts';
import { OUTAGES } from './outages.ts';
import { partitionsInOutage } from './partitions.ts';
import { type Rig, startRig } from './rig.ts';
import { GZIP, gzipped, many, names, outcome, readings, type Scenario, SMALL, shaped } from './scenario.ts';
import { startWorker } from './watch.ts';

const TEXT = { payload: SMALL.toString() };

const large =
  (pipelines: number, each: number, megabytes: number): Scenario =>
  async (rig) => {
    const queues = await rig.rabbitmq(names(pipelines));
    for (const queue of names(pipelines)) await queues.send(queue, many(each), body(0, megabytes * 1e6));
    return outcome(startWorker(rig, queues, { latencyMs: 1000 }), { good: pipelines * each, seconds: 120 });
  };

/** Each small message becomes many outputs of this size. The figures count outputs. */
const multiplied =
  (count: number, outputs: number, bytes: number): Scenario =>
  async (rig) => {
    const queues = await rig.rabbitmq(['q0']);
    for (let n = 0; n < count; n++) {
      await queues.send('q0', many(1), Buffer.from(JSON.stringify({ first: n * outputs, outputs, bytes })));
    }
    const worker = startWorker(rig, shaped(queues, { transform: transformFile('multiply') }), { latencyMs: 200 });
    return outcome(worker, { good: count * outputs, seconds: 120 });
  };

/** Every message goes to all 50 tables. */
const copied =
  (count: number, bytes: number): Scenario =>
  async (rig) => {
    const queues = await rig.rabbitmq(['q0']);
    await queues.send('q0', many(count), body(0, bytes));
    const worker = startWorker(rig, shaped(queues, { bigquery: TABLES }), { latencyMs: 200 });
    return outcome(worker, { good: count, rows: count * TABLES.length, seconds: 120 });
  };

const refused =
  (refuser: NonNullable<SinkSettings['refuser']>, roles: Role[]): Scenario =>
  async (rig) => {
    const queues = await rig.rabbitmq(['q0']);
    await queues.send('q0', roles, SMALL);
    const bad = roles.filter((role) => role === 'bad').length;
    return outcome(startWorker(rig, queues, { refuser }), { good: roles.length - bad, parked: bad, seconds: 60 });
  };
const BAD_RUN = [...many(300, 'bad'), ...many(2000)];
const SCATTERED = many(30_000).map((role, n) => (n % 1000 === 500 ? 'bad' : role));

/** One queue of many gets lone messages, and then a backlog. */
const manyQueues =
  (count: number): Scenario =>
  async (rig) => {
    const queues = await rig.mongodb(names(count));
    await queues.send('q0', many(1), TEXT);
    const worker = await startWorker(rig, queues, { latencyMs: 0 });
    await worker.until({ good: 1, seconds: 30 });
    const { latency } = await worker.until({
      good: Infinity,
      seconds: 10,
      trickle: () => queues.send('q0', ['timed'], TEXT),
    });
    const [{ line, rate }] = await Promise.all([
      worker.until({ good: 10_001, seconds: 20 }),
      queues.send('q0', many(10_000), TEXT),
    ]);
    return `${line}  ${rate.toFixed(0)} a second; a lone message's median: ${latency}`;
  };

const SCENARIOS: Record<string, Scenario> = {
  '1x24x9mb': large(1, 24, 9),
  '12x3x8mb': large(12, 3, 8),
  '40x3x8mb': large(40, 3, 8),
  '100x3x2mb': large(100, 3, 2),
  '128-partitions': partitionsInOutage,

  /** Each body is about 19 KB, and inflates to 3.7 MB. */
  async gzip(rig) {
    const queues = await rig.rabbitmq(names(3));
    const content = gzipped(
      '2026-01-02T03:04:05Z INFO GET /orders?page=1 answered 200 in 12 ms from the cache\n'.repeat(45_000),
    );
    for (const queue of names(3)) await queues.send(queue, many(120), content, GZIP);
    return outcome(startWorker(rig, queues, { latencyMs: 2000 }, 'STRING'), { good: 360, seconds: 180 });
  },

  /** Each body inflates to 100,000 small objects. A second pipeline gets small messages. */
  async 'wide-json'(rig) {
    const queues = await rig.rabbitmq(names(2));
    await queues.send(
      'q0',
      many(200),
      gzipped(readings(100_000).map((each) => ({ ...each, sensor: 's-north' }))),
      GZIP,
    );
    const trickle = () => queues.send('q1', ['timed'], SMALL);
    return outcome(startWorker(rig, queues, {}, 'JSON'), { good: 200, seconds: 40, trickle });
  },

  'transform-large': multiplied(150, 8, 1e6),
  'transform-many': multiplied(300, 1000, 200),

  async '100-transforms'(rig) {
    const queues = await rig.rabbitmq(names(100));
    for (const queue of names(100)) await queues.send(queue, many(500), order(0));
    return outcome(startWorker(rig, shaped(queues, SHAPES.redacted)), { good: 50_000, seconds: 120 });
  },

  async '50-tables-routed'(rig) {
    const queues = await rig.rabbitmq(['q0']);
    // In short runs, so that every table has a batch under way.
    for (let n = 0; n < 1000; n++) await queues.send('q0', many(100), order(n));
    const worker = startWorker(rig, shaped(queues, SHAPES['50 tables by transform']), { latencyMs: 1000 });
    return outcome(worker, { good: 100_000, seconds: 120 });
  },
  '50-tables-1kb': copied(10_000, 1000),
  '50-tables-2mb': copied(20, 2e6),

  'no-row-named': refused('bigquery, naming no row', SCATTERED),
  'bad-run-pubsub': refused('pubsub', BAD_RUN),
  'bad-run-bigquery': refused('bigquery', BAD_RUN),
  'bad-run-no-row-named': refused('bigquery, naming no row', BAD_RUN),

  async 'topic-refuses-all'(rig) {
    const queues = await rig.rabbitmq(['q0']);
    await queues.send('q0', many(5000, 'bad'), SMALL);
    const worker = await startWorker(rig, queues, { refuser: 'pubsub' });
    const { line, log } = await worker.until({ good: 5000, seconds: 20 });
    return `${line}  /readyz: ${await worker.readyz()}  ${log}`;
  },

  /** The alarm blocks publishing, so nothing can be parked. */
  async alarm(rig) {
    const queues = await rig.rabbitmq(['q0']);
    await queues.send('q0', [...many(70, 'bad'), ...many(19_930)], SMALL);
    await queues.raiseAlarm();
    return outcome(startWorker(rig, queues, { refuser: 'bigquery' }), { good: 19_930, seconds: 25 });
  },

  /** Each document is about 1.5 MB. */
  async 'mongodb-structured'(rig) {
    const queues = await rig.mongodb(['q0']);
    await queues.send('q0', many(100), { payload: { readings: readings(50_000) } });
    return outcome(startWorker(rig, queues), { good: 100, seconds: 120 });
  },

  async 'mongodb-validator'(rig) {
    const queues = await rig.mongodb(['q0']);
    await queues.send('q0', ['bad'], TEXT);
    await queues.db.command({ collMod: 'messages', validator: { $jsonSchema: { required: ['tenant'] } } });
    await queues.send('q0', many(2000), { ...TEXT, tenant: 'north' });
    return outcome(startWorker(rig, queues), { good: 2000, parked: 1, seconds: 25 });
  },

  /** The server stores a regular expression with any flags, and Node's driver cannot read `g`. */
  async 'mongodb-undecodable'(rig) {
    const queues = await rig.mongodb(['q0']);
    await queues.send('q0', ['bad'], { payload: { pattern: Object.assign(new BSONRegExp('a'), { options: 'g' }) } });
    await queues.send('q0', many(2000), TEXT);
    return outcome(startWorker(rig, queues), { good: 2000, parked: 1, seconds: 25 });
  },

  'mongodb-20-queues': manyQueues(20),
  'mongodb-150-queues': manyQueues(150),

  ...BROKEN_TRANSFORMS,
  ...OUTAGES,
  ...HEADERS,
  ...COMPRESSED,
};

const parts = Object.entries(SCENARIOS).map(([name, scenario]) => {
  const run = (rig: Rig) =>
    inTurn({ [name]: scenario }, async (label) =>
      console.log(label.padEnd(24), await scenario(rig).finally(rig.clear)),
    );
  return [name, run] as const;
});
await runParts('bench:stress', Object.fromEntries(parts), startRig, 1);
