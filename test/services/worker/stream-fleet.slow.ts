// How real workers share the partitions of their pipelines.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { startBroker } from '../../../local/rabbitmq/broker.ts';
import { QUICK_TIMERS } from '../../../local/rabbitmq/quick-timers.ts';
import { range, STREAM, setUpLedger } from '../../support/streams.ts';
import { until } from '../../support/wait.ts';
import { setUpWorld } from '../../support/worker.ts';

const HEARTBEATS = 'ledger.test-project.ledger.live.workers';

/** The partitions that a worker reads, by its log. */
function heldBy(worker) {
  const held = new Set();
  for (const { message } of worker.entries()) {
    const [, step, partition] = /: (Reading|Leaving) ([\w-]+)/.exec(message) ?? [];
    if (step) held[step === 'Reading' ? 'add' : 'delete'](partition);
  }
  return [...held].sort();
}
const countsOf = (workers) => String(workers.map((worker) => heldBy(worker).length).sort());
const warningsOf = (worker) =>
  worker.entries().flatMap(({ severity, message }) => (severity === 'INFO' ? [] : message));

test('four partitions keep three workers busy, and go to the others when one stops or is killed', async (t) => {
  const ledger = await setUpLedger(t, { partitions: 4 });
  const workers = range(3).map(() => ledger.startWorker());
  await until(() => countsOf(workers) === '1,1,2' && new Set(workers.flatMap(heldBy)).size === 4);
  await ledger.publish(range(120));
  await ledger.untilStored(120);
  for (const worker of workers)
    await until(async () => (await worker.metric('delivered_total', 'pipeline="ledger"')) > 0);

  await workers.pop().process.stop();
  await until(() => countsOf(workers) === '2,2');
  assert.deepEqual(workers.flatMap(warningsOf), []);
  await workers.pop().process.kill();
  await until(() => countsOf(workers) === '4');
  await ledger.publish(range(120, 120));
  await ledger.untilStored(240);
  assert.deepEqual(await ledger.stored(), range(240));
});

test('pipelines of one partition each are spread, and two that turn busy do not share a worker', async (t) => {
  const { vhost, google, startWorker } = await setUpWorld(t);
  const pipelines = {};
  for (const name of ['aaa', 'bbb', 'ccc', 'ddd']) {
    await vhost.channel.assertQueue(name, { arguments: STREAM });
    google.pubsub.createTopic('test-project', name);
    pipelines[name] = { rabbitmq: { url: vhost.url, stream: name }, pubsub: { topic: name } };
  }
  const workers = [startWorker({ pipelines })];
  await until(() => countsOf(workers) === '4');
  workers.push(startWorker({ pipelines }));
  await until(() => countsOf(workers) === '2,2');

  const busy = heldBy(workers[0]);
  google.pubsub.faults.set({ latencyMs: 500 });
  await until(async () => {
    await Promise.all(busy.map((name) => vhost.publish(name, ['{}'])));
    const busyCounts = workers.map((worker) => heldBy(worker).filter((name) => busy.includes(name)).length);
    return String(busyCounts) === '1,1' && countsOf(workers) === '2,2';
  });
});

test('a frozen owner is replaced, and one of the two lets go when it wakes', async (t) => {
  const ledger = await setUpLedger(t);
  const frozen = ledger.startWorker();
  await frozen.ready();
  const successor = ledger.startWorker();
  await successor.ready();
  frozen.process.child.kill('SIGSTOP');
  await ledger.publish(range(50));
  await ledger.untilStored(50);
  frozen.process.child.kill('SIGCONT');
  await until(async () => (await ledger.run('status', '--json')).json.pipelines[0].workers === 2);
  await Promise.all([frozen.ready(), successor.ready()]);
  await until(() => countsOf([frozen, successor]) === '0,1');
  await ledger.publish(range(50, 50));
  await ledger.untilStored(100);
  assert.deepEqual(await ledger.stored(), range(100));
  assert.deepEqual(warningsOf(successor), ['ledger: The worker that held ledger has gone silent.']);
});

test('an owner that has been fenced does not take the journals back while another says that it holds them', async (t) => {
  const ledger = await setUpLedger(t);
  const worker = ledger.startWorker();
  await worker.ready();
  // Its id is the higher, so the worker expects it to let go.
  const rival = { worker: '~', number: 1, sentAt: Date.now(), everyMs: 600_000, workers: 2 };
  const say = (more) => ledger.vhost.publish(HEARTBEATS, [JSON.stringify({ ...rival, ...more })]);
  await say({ state: { holds: ['ledger'], takes: ['ledger'], busy: [] } });
  await ledger.run('rewind', '--sink', 'pubsub', '--to', 'first', '--yes');
  await worker.logged(/taken it over/);
  await ledger.publish(range(10));
  const beats = await ledger.vhost.ready(HEARTBEATS);
  await until(async () => (await ledger.vhost.ready(HEARTBEATS)) > beats + 5);
  assert.deepEqual(await ledger.stored(), []);
  await say({ goodbye: true });
  await ledger.untilStored(10);
});

test('heartbeats on a broker of their own', async (t) => {
  const broker = await startBroker({ ...QUICK_TIMERS, config: [...QUICK_TIMERS.config, 'consumer_timeout = 4000'] });
  t.after(() => broker.close());
  const setAlarm = (on) => broker.ctl('set_vm_memory_high_watermark', on ? '0' : '0.6');
  const stateOf = async (worker) => JSON.parse((await worker.get('/readyz')).text).pipelines.ledger;

  await t.test('are acked before the consumer timeout, and an alarm makes no worker look gone', async (t) => {
    t.after(() => t.passed || setAlarm(false));
    const ledger = await setUpLedger(t, { broker });
    const owner = ledger.startWorker();
    await owner.ready();
    const standby = ledger.startWorker();
    await until(async () => (await ledger.vhost.ready(HEARTBEATS)) > 30);
    await standby.ready();
    assert.deepEqual(warningsOf(standby), []);

    await setAlarm(true);
    await standby.logged(/A takeover would have to wait.*blocks publishers/);
    assert.deepEqual([(await stateOf(standby)).problems, heldBy(standby)], [[], []]);
    await owner.process.kill();
    const waits = /Not reading ledger: taking it over waits for the heartbeats.*blocks publishers/;
    await standby.logged(waits);
    assert.match(String((await stateOf(standby)).problems), waits);
    await setAlarm(false);
    await ledger.publish(range(10));
    await Promise.all([ledger.untilStored(10), standby.ready()]);
  });
});
