// Races and limits on simulated time. The tables follow the stand-in's rules, and each call takes a while.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Random, times } from '../../../../dev/simulation/random.ts';
import { Clock } from '../../../../lib/clock.ts';
import { ColumnAdder } from '../../../../lib/sinks/bigquery/column-adder.ts';
import { TablesApi } from '../../../../lib/sinks/bigquery/tables-api.ts';
import { answerOf } from '../../../../local/google/bigquery/rest-failure.ts';
import { RestFaults } from '../../../../local/google/bigquery/rest-faults.ts';
import { getTable, TablePatches } from '../../../../local/google/bigquery/table-calls.ts';
import { ManualClock } from '../../../support/manual-clock.ts';
import { recordedLog } from '../../../support/messages.ts';

const BODY = [{ name: 'source_payload', type: 'STRING' }];
const TEMP = { temp: { type: 'INT64' } };
const LATENCY_MS = 200;

function setUp(t, count = 1) {
  const random = new Random(Number(process.env.SEED ?? 1));
  t.mock.method(Math, 'random', () => random.next());
  const time = new ManualClock();
  const tables = times(count, (n) => ({ id: `p.d.t${n}`, columns: BODY }));
  const [faults, patches, sentAt] = [new RestFaults(), new TablePatches(time), []];
  const call = t.mock.method(TablesApi.prototype, 'call', async ({ method, path, headers, data }) => {
    sentAt.push(time.now());
    await time.pause(LATENCY_MS);
    const table = tables[Number(/\d+$/.exec(path))];
    const work = () => {
      if (method === 'PATCH') table.columns = patches.admit(table.id, table, data, headers['If-Match']);
      return { status: 200, data: getTable(table.id, table) };
    };
    return faults.apply(method.toLowerCase(), table.id, work).catch(answerOf);
  });
  const { log, entries } = recordedLog();
  const newWorker = () => Object.assign(new Clock(), { monotonic: () => time.now(), after: time.after.bind(time) });

  /** It has just read a schema with only the body. */
  function start(wanted, { table = 0, clock = newWorker(), ...more } = {}) {
    const [path, resource] = [`projects/p/datasets/d/tables/t${table}`, `d.t${table}`];
    const parts = { project: 'p', env: {}, timeoutMs: 30_000, mayAdd: true, path, resource, wanted, clock, log };
    const adder = new ColumnAdder({ ...parts, onDone: () => adder.see(tables[table].columns), ...more });
    adder.see(BODY);
    return adder;
  }
  const names = (table = 0) => tables[table].columns.slice(1).map(({ name }) => name);
  const patched = () => faults.calls.filter(({ method }) => method === 'patch').map(({ status }) => status);
  const warnings = () => entries.filter(({ severity }) => severity === 'WARNING').map(({ message }) => message);
  return { time, tables, faults, sentAt, call, start, newWorker, names, patched, warnings };
}

test('twenty workers give sixty tables their columns with one change each, within 100 calls a second', async (t) => {
  const { time, sentAt, start, newWorker, names, patched, warnings } = setUp(t, 60);
  for (const clock of times(20, newWorker)) times(60, (table) => start(TEMP, { table, clock }));
  await time.pass(40_000);
  assert.deepEqual(times(60, names), Array(60).fill(['temp']));
  assert.equal(patched().filter((status) => status === 200).length, 60);
  const busiest = Math.max(...sentAt.map((from) => sentAt.filter((at) => at >= from && at < from + 1000).length));
  t.diagnostic(`${sentAt.length} calls, ${patched().length} of them patches, and at most ${busiest} in a second.`);
  assert.ok(busiest <= 100, String(busiest));
  assert.deepEqual([time.timers.size, warnings()], [0, []]);
});

test('twenty configs that each want another column all get it, past stale etags and the limit on updates', async (t) => {
  const { time, start, names, patched } = setUp(t);
  const wanted = times(20, (n) => `c${n}`);
  const adders = wanted.map((name) => start({ [name]: { type: 'STRING' } }));
  for (let second = 0; second < 90; second++) {
    await time.pass(1000);
    assert.ok(adders.every(({ refusal }) => !refusal));
  }
  assert.deepEqual(names().sort(), wanted.sort());
  assert.deepEqual(new Set(patched()), new Set([200, 403, 412]));
});

for (const [reason, count] of [
  ['conditionNotMet', 12],
  ['rateLimitExceeded', 3],
  ['backendError', 3],
  ['notFound', 3],
  ['invalid', 1],
]) {
  test(`${reason}, ${count} in a row, is no refusal`, async (t) => {
    const { time, faults, start, names, patched } = setUp(t);
    faults.set({ method: 'patch', reason, times: count });
    const adder = start(TEMP);
    const atVerdict = adder.verdict.then(() => names());
    await time.pass(60_000);
    assert.deepEqual([await atVerdict, patched().length], [['temp'], count + 1]);
  });
}

test('invalid is a lost race for as long as the schema keeps changing, and a refusal once it does not', async (t) => {
  const { time, tables, faults, start, patched } = setUp(t);
  faults.set({ method: 'patch', reason: 'invalid', message: 'No such luck' });
  const adder = start(TEMP);
  for (let n = 0; n < 100; n++) {
    tables[0].columns = [...tables[0].columns, { name: `other${n}`, type: 'BOOL' }];
    await time.pass(100);
  }
  assert.ok(patched().length > 3);
  assert.equal(adder.refusal, undefined);
  await time.pass(15_000);
  assert.equal(adder.refusal.details, 'No such luck');
});

test('a patch whose answer is lost is not sent again', async (t) => {
  const { time, faults, start, names, patched } = setUp(t);
  faults.set({ method: 'patch', reason: 'backendError', afterwards: true });
  start(TEMP);
  await time.pass(60_000);
  assert.deepEqual([names(), patched(), time.timers.size], [['temp'], [503], 0]);
});

test('a call that hangs or fails is made again, and its error is not logged', async (t) => {
  const { time, call, start, names, warnings } = setUp(t);
  call.mock.mockImplementationOnce(() => new Promise(() => {}), 0);
  for (let n = 1; n < 9; n++) call.mock.mockImplementationOnce(() => Promise.reject(new Error('hunter2')), n);
  start(TEMP);
  await time.pass(90_000);
  assert.deepEqual(names(), ['temp']);
  assert.equal(warnings().length, 1);
  assert.match(warnings()[0], /REST API does not answer\. Let the worker reach/);
  assert.doesNotMatch(warnings()[0], /hunter2/);
});

test('a refusal is logged once, is tried ever more rarely, and ends with its cause', async (t) => {
  const { time, tables, start, names, patched, warnings } = setUp(t);
  tables[0].permissions = ['bigquery.tables.get'];
  const adder = start(TEMP);
  await time.pass(3_600_000);
  assert.ok(patched().length < 30, String(patched().length));
  assert.equal(warnings().length, 1);
  assert.match(warnings()[0], /\(temp\).*lacks bigquery.tables.update.*Grant roles\/bigquery.dataEditor/);
  tables[0].permissions = undefined;
  await time.pass(302_000);
  assert.deepEqual([names(), adder.refusal], [['temp'], undefined]);
});

test('too many columns is a refusal at once', async (t) => {
  const { time, tables, start, patched } = setUp(t);
  tables[0].columns = times(10_000, (n) => ({ name: `c${n}`, type: 'BOOL' }));
  const adder = start(TEMP);
  await time.pass(2500);
  assert.deepEqual([adder.refusal.cause, patched()], ['the table would have too many columns', [400]]);
});

test('while the Write API lags, the table is only read, and a column that is dropped meanwhile comes back', async (t) => {
  const { time, tables, start, names, patched, faults } = setUp(t);
  start(TEMP, { onDone() {} });
  await time.pass(600_000);
  assert.deepEqual(patched(), [200]);
  assert.ok(faults.calls.length < 12, String(faults.calls.length));
  tables[0].columns = BODY;
  await time.pass(302_000);
  assert.deepEqual(names(), ['temp']);
});

test('no call is made with add_columns: false, with only the Write API emulated, or after closing', async (t) => {
  const { time, call, start } = setUp(t);
  const adders = [
    start(TEMP, { mayAdd: false }),
    start(TEMP, { env: { BIGQUERY_STORAGE_EMULATOR_HOST: 'localhost:1' } }),
    start(TEMP, { env: { BIGQUERY_EMULATOR_HOST: 'localhost:1' } }),
    start(TEMP),
  ];
  adders[3].close();
  adders[3].see(BODY);
  await time.pass(60_000);
  assert.equal(call.mock.callCount(), 0);
  assert.equal(adders[0].refusal.cause, 'add_columns is false');
  assert.match(adders[1].refusal.details, /BIGQUERY_EMULATOR_HOST is not/);
  assert.match(adders[2].refusal.details, /must be a URL/);
});
