// An alarm blocks the publishes that a stream's journals need, and the worker must say so.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { startBroker } from '../../../local/rabbitmq/broker.ts';
import { range, setUpLedger } from '../../support/streams.ts';
import { until } from '../../support/wait.ts';

async function stateOf(worker) {
  const { status, text } = await worker.get('/readyz');
  return { status, ...JSON.parse(text).pipelines.ledger };
}
const shown = (worker, list, pattern) =>
  until(async () => {
    const state = await stateOf(worker);
    return state[list].some((each) => pattern.test(each)) && state;
  }, `${list} like ${pattern}`);
const timesLogged = (worker, pattern) => worker.entries().filter(({ message }) => pattern.test(message)).length;

test('under an alarm', async (t) => {
  const broker = await startBroker();
  t.after(() => broker.close());
  const setAlarm = (on) => broker.ctl('set_vm_memory_high_watermark', on ? '0' : '0.6');

  async function setUp(t, partitions) {
    t.after(() => t.passed || setAlarm(false));
    const ledger = await setUpLedger(t, { broker, partitions });
    await ledger.publish(range(100));
    return ledger;
  }

  await t.test('a takeover says what it waits for, once for all partitions, and goes on afterwards', async (t) => {
    const ledger = await setUp(t, 3);
    await setAlarm(true);
    const worker = ledger.startWorker();
    const waits = /Not reading ledger: taking it over waits for the heartbeats .*blocks publishers \(low on memory\)/;
    assert.equal((await shown(worker, 'problems', waits)).status, 503);
    await worker.logged(waits);
    await setAlarm(false);
    await Promise.all([ledger.untilStored(100), worker.ready()]);
    assert.equal(timesLogged(worker, waits), 1);
  });

  /** The messages are published first, since an alarm stops the test's own publishing too. */
  async function runUntilAlarm(ledger) {
    ledger.google.pubsub.faults.set({ hang: true });
    ledger.google.bigquery.faults.set({ hang: true, writesOnly: true });
    const worker = ledger.startWorker();
    await until(async () => (await stateOf(worker)).held === 64);
    await setAlarm(true);
    for (const sink of [ledger.google.pubsub, ledger.google.bigquery]) sink.faults.clear();
    return worker;
  }

  await t.test('an exactly_once table that waits for its checkpoint is a problem', async (t) => {
    const ledger = await setUp(t, 1);
    const worker = await runUntilAlarm(ledger);
    const waits = /Not writing ledger to bigquery: its checkpoint waits .*blocks publishers/;
    assert.equal((await shown(worker, 'problems', waits)).status, 503);
    await worker.logged(waits);
    await setAlarm(false);
    await Promise.all([ledger.untilStored(100), worker.ready()]);
    assert.deepEqual(await ledger.stored(), range(100));
  });

  await t.test('any other sink goes on, and its checkpoint is a warning', async (t) => {
    const ledger = await setUp(t, 1);
    delete ledger.pipeline.bigquery;
    const worker = await runUntilAlarm(ledger);
    await ledger.untilPublished(100);
    const waits = /Still writing ledger to pubsub.*its checkpoint waits .*blocks publishers/;
    assert.equal((await shown(worker, 'warnings', waits)).status, 200);
    await worker.logged(waits);
    await setAlarm(false);
    await until(async () => (await stateOf(worker)).warnings.length === 0);
  });
});
