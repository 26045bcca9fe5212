import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { status } from '@grpc/grpc-js';
import { systemClock } from '../../../lib/clock.ts';
import { parseConfig } from '../../../lib/config/load.ts';
import { Channel } from '../../../lib/google/channel.ts';
import { createPubSubSink } from '../../../lib/sinks/pubsub/sink.ts';
import { Sources } from '../../../lib/sources/sources.ts';
import { createLog } from '../../../lib/telemetry/log.ts';
import { startBroker } from '../../../local/rabbitmq/broker.ts';
import { QUICK_TIMERS } from '../../../local/rabbitmq/quick-timers.ts';
import { folderWith } from '../../support/files.ts';
import { outOfOrder, range, STREAM, setUpLedger } from '../../support/streams.ts';
import { until } from '../../support/wait.ts';
import { launch, millrace } from '../../support/worker.ts';

const OWN = 'pipeline="ledger"';

describe('a stream', { concurrency: 2 }, () => {
  test('two workers that both believe they own it, one of them frozen for a while, write each row once', async (t) => {
    const ledger = await setUpLedger(t);
    ledger.google.bigquery.faults.set({ latencyMs: 100 });
    // Under another pipeline's name it holds another lock, and the same journals.
    const [one, other] = [ledger.startWorker(), ledger.startWorker('renamed')];
    for (let round = 0; round < 8; round++) {
      await ledger.publish(range(500, 500 * round));
      if (round === 3 || round === 5) one.process.child.kill(round === 3 ? 'SIGSTOP' : 'SIGCONT');
      await ledger.untilStored(500 * round + 1);
    }
    await Promise.all([ledger.untilStored(4000), ledger.untilPublished(4000), one.logged(/taken it over/)]);
    await Promise.all([one.process.stop(), other.process.stop()]);
    assert.deepEqual([await ledger.stored(), outOfOrder(ledger.entries())], [range(4000), []]);
  });

  test('workers share the partitions, and hand them over without a copy', async (t) => {
    const ledger = await setUpLedger(t, { partitions: 4 });
    const workers = [ledger.startWorker()];
    await workers[0].ready();
    workers.push(ledger.startWorker());
    let sent = 0;
    await until(async () => {
      const before = await Promise.all(workers.map((worker) => worker.metric('delivered_total', OWN)));
      await ledger.publish(range(12, sent));
      sent += 12;
      await ledger.untilPublished(sent);
      await ledger.untilStored(sent);
      const after = await Promise.all(workers.map((worker) => worker.metric('delivered_total', OWN)));
      return after.every((count, index) => count - before[index] === 6);
    });
    assert.deepEqual([ledger.entries().length, await ledger.stored()], [sent, range(sent)]);
    assert.equal((await ledger.run('status', '--json')).json.pipelines[0].workers, 2);
  });

  test('when retention overtakes it, it says which offsets are lost, and goes on', async (t) => {
    const ledger = await setUpLedger(t, {
      args: { 'x-max-length-bytes': 50_000, 'x-stream-max-segment-size-bytes': 10_000 },
    });
    await ledger.publish(range(5));
    const first = ledger.startWorker();
    await ledger.untilStored(5);
    await first.process.stop();
    for (let n = 5; n < 205; n += 5) await ledger.publish(range(5, n), { pad: 'x'.repeat(1000) });
    await until(async () => /retention of ledger has deleted offsets 5 to/.test((await ledger.run('status')).stdout));
    assert.equal((await ledger.run('check')).code, 1);
    const worker = ledger.startWorker();
    const { severity, from, to } = await worker.logged(/messages are lost/);
    await until(async () => (await ledger.stored()).at(-1) === 204);
    assert.deepEqual([severity, from, await worker.metric('overtaken_total', OWN)], ['ERROR', 5, to - 5]);
    assert.equal((await ledger.run('audit')).code, 0);
  });

  for (const [start, first] of [
    ['next', 20],
    ['last', 10],
    [15, 15],
    ['a time', 10],
  ]) {
    test(`starts at ${start}`, async (t) => {
      const ledger = await setUpLedger(t);
      await ledger.publish(range(10));
      const second = Math.ceil(Date.now() / 1000 + 0.1) * 1000;
      await until(() => Date.now() > second);
      await ledger.publish([10]);
      if (start !== 'last') await ledger.publish(range(9, 11));
      ledger.pipeline.rabbitmq.start = start === 'a time' ? new Date(second).toISOString() : start;
      await ledger.startWorker().ready();
      await ledger.publish(start === 'last' ? range(10, 11) : [20]);
      await ledger.untilStored(21 - first);
      assert.deepEqual([await ledger.stored(), (await ledger.run('audit')).code], [range(21 - first, first), 0]);
    });
  }

  test('a new table is backfilled apart, and a plain one has no copy in its view of what is read again', async (t) => {
    const ledger = await setUpLedger(t);
    const { google, pipeline, run } = ledger;
    delete pipeline.pubsub;
    await ledger.publish(range(55_000));
    await run('rewind', '--to', '54990', '--yes');
    pipeline.bigquery = [pipeline.bigquery, { dataset: 'streaming', table: 'events' }];
    google.bigquery.faults.set({ fail: status.UNAVAILABLE, resource: 'events' });
    const worker = ledger.startWorker();
    await ledger.untilStored(10);
    google.bigquery.faults.clear();
    const count = async (what) =>
      Number((await google.bigquery.query(`SELECT COUNT(${what}) AS n FROM \`test-project.streaming.events\``))[0].n);
    await until(async () => (await count('*')) === 55_000, 'the backfill', 60_000);
    assert.equal((await run('audit', '--sink', 'events')).code, 0);
    await run('rewind', '--sink', 'events', '--to', '54000', '--yes');
    await until(async () => (await count('*')) === 56_000);
    await worker.process.stop();
    assert.deepEqual([await count('DISTINCT delivery_id'), await ledger.stored()], [55_000, range(10, 54_990)]);
  });

  test('two tables that each refuse a message during an outage both go on', async (t) => {
    const refusing = (n) => ({ validate: (row) => (row.source_payload.includes(`"n":${n},`) ? 'No' : undefined) });
    const ledger = await setUpLedger(t, { partitions: 2, table: refusing(4) });
    const { google, pipeline } = ledger;
    await ledger.addTable('second', refusing(5));
    pipeline.bigquery = [pipeline.bigquery, { ...pipeline.bigquery, table: 'second' }];
    google.bigquery.faults.set({ fail: status.UNAVAILABLE, writesOnly: true, times: 12 });
    await ledger.publish(range(200));
    ledger.startWorker();
    await Promise.all([ledger.untilStored(199), ledger.untilStored(199, 'second')]);
    const without = (n) => range(200).filter((each) => each !== n);
    assert.deepEqual([await ledger.stored(), await ledger.stored('second')], [without(4), without(5)]);
  });

  test('a position past the end of the stream is never waited for in silence', async (t) => {
    const ledger = await setUpLedger(t);
    await ledger.publish(range(10));
    ledger.pipeline.rabbitmq.start = 50;
    const worker = ledger.startWorker();
    await worker.logged(/has not reached offset 50/);
    await worker.process.stop();
    for (const sink of ['pubsub', 'bigquery']) await ledger.run('rewind', '--sink', sink, '--to', 'next', '--yes');
    await ledger.vhost.channel.deleteQueue('ledger');
    await ledger.vhost.channel.assertQueue('ledger', { arguments: STREAM });
    await ledger.startWorker().logged(/recreated/);
  });

  test('large messages behind small ones keep their order, in a small budget', async (t) => {
    const ledger = await setUpLedger(t);
    await ledger.publish(range(2000));
    await ledger.publish(range(60, 2000), { pad: 'x'.repeat(1_500_000) });
    await ledger.publish(range(2000, 2060));
    const env = ledger.env();
    launch(t, ['worker'], {
      ...env,
      MILLRACE_CONFIG: JSON.stringify({ ...JSON.parse(env.MILLRACE_CONFIG), worker: { buffer_mib: 4 } }),
    });
    await Promise.all([ledger.untilStored(4060), ledger.untilPublished(4060)]);
    assert.deepEqual(
      [await ledger.stored(), outOfOrder(ledger.entries()), ledger.entries().length],
      [range(4060), [], 4060],
    );
  });

  test('check, send and status work on it, and a queue is not taken for one', async (t) => {
    const ledger = await setUpLedger(t, { partitions: 2 });
    ledger.pipeline.rabbitmq.management_url = ledger.vhost.managementUrl;
    assert.equal((await ledger.run('send', '--count', '5')).code, 0);
    const { code, stdout } = await ledger.run('check');
    assert.match(stdout, /stream ledger-0.*offsets 0 to 4: pubsub has not started/s);
    assert.deepEqual([code, (await ledger.run('status', '--json')).json.pipelines[0].depth], [0, 5]);
    ledger.pipeline.rabbitmq = { url: ledger.vhost.url, stream: 'events' };
    assert.match((await ledger.run('check')).stdout, /events is not a stream/);
    await ledger.startWorker().logged(/events is not a stream/);
  });
});

describe('ordering_key on a queue', { concurrency: 2 }, () => {
  async function setUpQueue(t, args) {
    const ledger = await setUpLedger(t);
    await ledger.vhost.channel.deleteQueue('ledger');
    if (args) await ledger.vhost.channel.assertQueue('ledger', { arguments: args });
    ledger.pipeline.rabbitmq = { url: ledger.vhost.url, queue: 'ledger', declare: !args };
    delete ledger.pipeline.bigquery;
    return ledger;
  }

  for (const args of [undefined, { 'x-queue-type': 'classic', 'x-single-active-consumer': true }]) {
    test(`holds through retries, scale-in, a kill and large messages on a ${args ? 'classic' : 'quorum'} queue`, async (t) => {
      const ledger = await setUpQueue(t, args);
      const { google, publish, untilPublished } = ledger;
      ledger.pipeline.pubsub.ordering_buckets = 5;
      const env = ledger.env();
      const start = () =>
        launch(t, ['worker'], {
          ...env,
          MILLRACE_CONFIG: JSON.stringify({ ...JSON.parse(env.MILLRACE_CONFIG), worker: { buffer_mib: 2 } }),
        });
      const workers = [start()];
      await workers[0].ready();
      workers.push(start());
      await workers[1].ready();
      google.pubsub.faults.set({ fail: status.UNAVAILABLE, times: 7 });
      await publish(range(6000));
      await untilPublished(1000);
      google.pubsub.faults.set({ latencyMs: 200 });
      await publish(range(6000, 6000));
      await workers[0].process.stop();
      await untilPublished(new Set(ledger.entries().map(({ n }) => n)).size + 1);
      await workers[1].process.kill();
      google.pubsub.faults.set({ latencyMs: 20 });
      await publish(range(12, 12_000), { pad: 'x'.repeat(1_500_000) });
      await publish(range(1028, 12_012));
      // Among the large ones, where a narrowed window would leave earlier returns in a quorum queue.
      const third = start();
      await untilPublished(12_004);
      await third.process.kill();
      start();
      await untilPublished(13_040);
      assert.deepEqual(outOfOrder(ledger.entries()), []);
      assert.ok(new Set(ledger.entries().map(({ orderingKey }) => orderingKey)).size <= 5);
    });
  }

  for (const [args, why] of [
    [{ 'x-queue-type': 'quorum' }, /workers would share its messages/],
    [{ 'x-queue-type': 'quorum', 'x-single-active-consumer': true }, /its delivery limit could delete/],
  ]) {
    test(`is refused where ${why.source}`, async (t) => {
      const ledger = await setUpQueue(t, args);
      await ledger.publish(range(3));
      await ledger.startWorker().logged(why);
      assert.match((await ledger.run('check')).stdout.replace(/\s+/g, ' '), why);
      assert.equal(await ledger.vhost.ready('ledger'), 3);
    });
  }
});

test("a stream's lag gives the autoscaler its depth, rates and cap", async (t) => {
  const ledger = await setUpLedger(t, { partitions: 2 });
  const { pipelines } = parseConfig(ledger.env().MILLRACE_CONFIG, 'config', {});
  const source = new Sources().open(pipelines.ledger, createLog(), { project: 'test-project', pipeline: 'ledger' });
  const some = async (...keys) => {
    const depth = await source.measure();
    return keys.map((key) => depth[key]);
  };
  assert.deepEqual(await some('ready', 'unacknowledged', 'consumers', 'maxWorkers', 'oldestSeconds'), [0, 0, 0, 2, 0]);
  await ledger.vhost.publish('ledger-1', ['{}', '{}', '{}'], { timestamp: Math.floor(Date.now() / 1000) - 600 });
  const [ready, arrivalRate, throughput, oldestSeconds] = await some(
    'ready',
    'arrivalRate',
    'throughput',
    'oldestSeconds',
  );
  assert.deepEqual([ready, arrivalRate > 0, throughput, Math.floor(oldestSeconds / 60)], [3, true, 0, 10]);
  ledger.startWorker();
  await until(async () => String(await some('ready', 'unacknowledged', 'consumers')) === '0,0,1');
});

test("an ordered topic is published to through its region's own address", async (t) => {
  const hosts = [];
  t.mock.method(Channel.prototype, 'initialize', async function () {
    hosts.push(this.host);
    throw new Error('Not connecting');
  });
  for (const config of [{ topic: 'abc' }, { topic: 'abc', ordering_key: 'id' }]) {
    const context = { project: 'p', region: 'europe-west1', env: {}, timeoutMs: 1000, clock: systemClock, slice: {} };
    await createPubSubSink(config, context).write([{ message: { body: Buffer.from('a'), id: 'a', routingKey: '' } }]);
  }
  assert.deepEqual(hosts, ['pubsub.googleapis.com', 'europe-west1-pubsub.googleapis.com']);
});

test('init writes a config for a stream, which test runs', async (t) => {
  const cwd = folderWith(t, { 'ledger.jsonl': '{"account":"a","n":1}\n{"account":"b","n":2}\n' });
  assert.equal((await millrace(['init', '--stream', 'ledger', '--sample', 'ledger.jsonl'], { cwd })).code, 0);
  const file = join(cwd, 'millrace.yaml');
  writeFileSync(
    file,
    readFileSync(file, 'utf8').replace('topic: ledger', 'topic: ledger\n      ordering_key: account'),
  );
  const { outputs } = (await millrace(['test', 'ledger.jsonl', '--json'], { cwd })).json;
  assert.deepEqual(
    outputs.map(({ ordering_key, row }) => ordering_key ?? 'stream_offset' in row),
    ['a', true, 'b', true],
  );
});

test('on RabbitMQ 3.13, a stream is read once through a kill, and audits clean', async (t) => {
  const broker = await startBroker({ ...QUICK_TIMERS, series: '3.13' });
  const ledger = await setUpLedger(t, { partitions: 2, broker });
  t.after(() => broker.close());
  ledger.google.bigquery.faults.set({ latencyMs: 100 });
  await ledger.publish(range(5000));
  const first = ledger.startWorker();
  await ledger.untilStored(100);
  await first.process.kill();
  const second = ledger.startWorker();
  await Promise.all([ledger.untilStored(5000), ledger.untilPublished(5000)]);
  await second.process.stop();
  assert.deepEqual([await ledger.stored(), outOfOrder(ledger.entries())], [range(5000), []]);
  assert.equal((await ledger.run('audit')).code, 0);
});
