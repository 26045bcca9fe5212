import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { FAULTS } from '../../dev/soak/faults.ts';
import { CHANGES, REPLAYS } from '../../dev/soak/incidents.ts';
import { Ledger } from '../../dev/soak/ledger.ts';
import { memoryBreaches, summariseMemory } from '../../dev/soak/memory.ts';
import { bodyOf, idOf, spreadFlaws } from '../../dev/soak/messages.ts';
import { planRounds } from '../../dev/soak/plan.ts';
import { breaches } from '../../dev/soak/report.ts';
import { auditTable, auditView, collector, DATASET, NAME, PROJECT, startSinks } from '../../dev/soak/sinks.ts';
import { Stalls } from '../../dev/soak/stalls.ts';
import { spawnOwned } from '../../local/processes.ts';

const MAIN = fileURLToPath(new URL('../../dev/soak/main.ts', import.meta.url));

async function soak(t, ...args) {
  const run = spawnOwned(process.execPath, [MAIN, '--messages', '24000', '--json', ...args], { stdio: 'pipe' });
  t.after(() => run.kill());
  const [output, errors, exit] = await Promise.all([text(run.child.stdout), text(run.child.stderr), run.exited]);
  assert.equal(exit.code, 0, errors + output);
  const report = JSON.parse(output);
  assert.deepEqual(report.lost, { pubsub: 0, bigquery: 0, added: 0 });
  assert.deepEqual([report.parked, report.altered, report.outOfOrder], [0, 0, 0]);
  const audits = report.audits.map(({ name, lost, doubled }) => [name, lost, doubled]);
  return { ...report, audits, faults: Object.fromEntries(report.faults.map((each) => [each.fault, each])) };
}

test('under every kind of fault, nothing is lost and the view has no duplicate', async (t) => {
  const { audits, faults, memory } = await soak(t);
  assert.deepEqual(audits, [['the view', 0, 0]]);
  for (const name of Object.keys(FAULTS)) assert.equal(faults[name].times, 1, name);
  // So the faults did strike, and the view had copies to drop.
  assert.ok(faults['Pub/Sub loses replies'].duplicates.pubsub > 0);
  assert.ok(faults['BigQuery loses replies'].duplicates.bigquery > 0);
  assert.ok(memory.resident.earlyMib > memory.live.earlyMib && memory.live.earlyMib > 0);
});

test('on streams, nothing is lost, doubled or out of order under the same faults', async (t) => {
  assert.deepEqual((await soak(t, '--stream')).audits, [['the table events', 0, 0]]);
});

test('nor with nodes that stay down, parking, replays and config changes', { timeout: 360_000 }, async (t) => {
  // The test above has the brief faults, which would double the length of this one.
  const { audits, faults, journals, flawed } = await soak(t, '--incidents', '--without', ...Object.keys(FAULTS));
  assert.deepEqual(audits, [
    ['the table events', 0, 0],
    ['the table added', 0, 0],
  ]);
  for (const name of Object.keys({ ...REPLAYS, ...CHANGES })) assert.ok(faults[name].times > 0, name);
  assert.ok(flawed > 1000 && journals.count > 0 && journals.largestKib > 0);
});

test('a late first copy counts as out of order, but not a second one, or one that the transform parked', () => {
  const ledger = new Ledger(10, 1, (number) => ({ 1: 'throws', 2: 'unfit' })[number]);
  const arrive = (...offsets) => {
    for (const offset of offsets) ledger.recordOrder(idOf(offset), 'a', offset);
    return ledger.outOfOrder;
  };
  assert.deepEqual([arrive(0, 5, 0, 1), arrive(3), arrive(2), arrive(3, 6)], [0, 1, 2, 2]);
  ledger.recordOrder(idOf(7), '', 7);
  assert.equal(ledger.outOfOrder, 3, 'a message with no key cannot be shown to be in order');
});

test('the accounting reports a loss, a duplicate and an altered body when there is one', async (t) => {
  const google = await startSinks(true);
  t.after(() => google.close());
  const ledger = new Ledger(3);
  ledger.sinks.add('added');
  const collect = collector(google, ledger);
  async function store(table, number, body = bodyOf(number), headers = '{}') {
    await google.bigquery.query(
      `INSERT INTO \`${PROJECT}.${DATASET}.${table}\` (message_id, source_payload, stream_offset, headers)
       VALUES ('${idOf(number)}', '${body}', ${number}, '${headers}')`,
    );
    await collect();
  }
  for (const number of [0, 1, 2, 2, 2]) ledger.record('pubsub', idOf(number), bodyOf(number));
  for (const number of [0, 0, 1]) await store(NAME, number);
  // The view keeps this one, since its body differs.
  await store(NAME, 1, 'altered');
  for (const number of [0, 1, 1]) await store('added', number, undefined, '{"flaw":"added"}');

  assert.deepEqual(ledger.duplicates(), { pubsub: 2, bigquery: 1, added: 1 });
  assert.deepEqual(ledger.duplicates({ from: 0, to: 1 }), { pubsub: 0, bigquery: 1, added: 0 });
  const audits = [await auditView(google, 'bigquery', 3), await auditTable(google, 'added', 3)];
  const memory = summariseMemory(samplesOf([200, 200], [30, 30]));
  assert.deepEqual(
    breaches({ lost: ledger.missing(), audits, altered: ledger.altered, parked: 1, outOfOrder: 2, memory }),
    [
      '2 lost from BigQuery',
      '1 lost from the view',
      '1 doubled in the view',
      '1 lost from the table added',
      '1 doubled in the table added (1 of flawed messages)',
      '1 altered',
      '1 left parked',
      '2 out of order',
    ],
  );
});

test('a partition that nobody reads is a stall, however well the others move', () => {
  const ledger = new Ledger(100, 2);
  const stalls = new Stalls(ledger, [50, 50]);
  for (let number = 0; number < 10; number += 2) {
    for (const sink of ledger.sinks) ledger.record(sink, idOf(number), bodyOf(number));
    stalls.observe(1000 * number);
  }
  assert.deepEqual(stalls.longest, { ms: 8000, where: 'pubsub, partition 1' });
});

const samplesOf = (resident, live) =>
  resident.map((residentMib, index) => ({
    pid: 1,
    delivered: index,
    transformCrashes: 0,
    residentMib,
    liveMib: live[index],
  }));

test('memory that grows fails the run, and a spike does not', () => {
  const judge = (samples) => memoryBreaches(summariseMemory(samples));
  const [flat, rising] = [Array(9).fill(30), [30, 32, 34, 36, 38, 40, 42, 44, 46]];
  assert.deepEqual(judge(samplesOf(flat.with(8, 500), flat.with(8, 60))), []);
  assert.deepEqual(judge(samplesOf(flat, rising)), ['live memory grew by 12 MiB over the second half']);
  const resident = rising.map((mib) => 10 * mib);
  assert.deepEqual(judge(samplesOf(resident, flat)), ['resident memory grew by 120 MiB over the second half']);
  assert.deepEqual(judge(samplesOf([200, 200, 200, 200, 200, 300], flat)), []);
  const samples = samplesOf(flat, flat);
  assert.match(judge(samples.with(8, { ...samples[8], transformCrashes: 1 }))[0], /transform's process crashed/);
  assert.match(judge(samples.map((each) => ({ ...each, delivered: 5 })))[0], /delivered nothing/);
  assert.throws(() => judge(samples.with(8, { ...samples[8], pid: 2 })), /No worker lived through/);
});

test('a seed fixes the plan, and every message is in exactly one round', () => {
  const plan = (seed) => planRounds({ messages: 1_000_003, seed });
  const rounds = plan(7);
  assert.deepEqual(rounds, plan(7));
  assert.notDeepEqual(rounds, plan(8));
  assert.deepEqual([...rounds.map(({ from }) => from), 1_000_003], [0, ...rounds.map(({ to }) => to)]);
});

test('with incidents, two nodes are never down at once, and no config changes in the second half', () => {
  for (const messages of [5000, 3_000_000, 5_000_000, 10_000_000]) {
    const rounds = planRounds({ messages, seed: messages, incidents: true });
    const onNodes = rounds.map(({ fault }) => fault).filter((fault) => /node|leader/.test(fault));
    assert.deepEqual(onNodes, ['leader lost', 'node stays down', 'node returns', 'leader lost', 'node stays down']);
    const [added, fixed] = ['table added', 'transform fixed'].map((name) => rounds.find(({ fault }) => fault === name));
    assert.ok(added.to <= fixed.from && fixed.to < messages / 2);
  }
});

test('every flaw comes in every partition', () => {
  for (const messages of [5000, 1_000_000, 5_000_000]) {
    const flawOf = spreadFlaws(messages, messages);
    const pairs = Array.from({ length: 5000 }, (_, number) => `${flawOf(number)} ${number % 4}`);
    assert.equal(new Set(pairs).size, 5 * 4);
  }
});

test('a count that is not a whole number in range is refused, with the range', () => {
  const { status, stderr } = spawnSync(process.execPath, [MAIN, '--messages', '1e6'], { encoding: 'utf8' });
  assert.equal(status, 1);
  assert.match(stderr, /--messages.*whole number from 5000 to 10000000/);
});
