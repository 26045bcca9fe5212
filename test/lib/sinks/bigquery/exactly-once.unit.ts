// The real protocol and journal, between a model of a log and the stand-in's rules for write streams. Every call out is a
// step, whose effect and whose reply a seeded scheduler delivers in any order, however late.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { test } from 'node:test';
import { setImmediate as turn } from 'node:timers/promises';
import { seeded } from '../../../../dev/seeded.ts';
import { systemClock } from '../../../../lib/clock.ts';
import { ExactlyOnce } from '../../../../lib/sinks/bigquery/exactly-once.ts';
import { JournalLog } from '../../../../lib/sources/rabbitmq-stream/journal/journal-log.ts';
import { CommittedStreams } from '../../../../local/google/bigquery/committed.ts';
import { Streams } from '../../../support/journal-store.ts';

const MESSAGES = 14;
const FIRST_SEED = Number(process.env.SEED ?? 1);
const RETRY = { kind: 'retry', problem: 'Lost' };

/** The first worker dies at its step `crashAt`. Others start at random, whether or not the last is alive. */
async function play(seed, crashAt, { fence = true, secondFinalize = 'counts again' } = {}) {
  const random = seeded(seed);
  const chance = (share) => random() < share;
  const bigquery = Object.assign(new CommittedStreams(), { secondFinalize });
  const [logs, table, events, workers] = [new Streams(), [], [], []];
  logs.createRoot('journal');
  // A new journal would first measure its segments, in many steps that have nothing to do with rows.
  logs.append('journal', '{"id":"","number":1,"size":{"total":0,"segment":0,"limit":99000}}');
  const [parked, dropped, errors] = [new Set(), new Set(), []];
  const post = (run) => events.push({ run, slow: chance(0.15) });
  let crashed = false;

  function start() {
    const worker = { steps: 0, dead: false, over: new AbortController() };
    const isFirst = workers.push(worker) === 1;
    /** A worker that dies has sent its request, or has not. */
    function step(effect) {
      if (isFirst && worker.steps++ === crashAt >> 1) {
        worker.dead = crashed = true;
        if (crashAt % 2 === 0) return new Promise(() => {});
      } else if (worker.dead) return new Promise(() => {});
      return new Promise((resolve) =>
        post(() => {
          const answer = effect();
          post(() => worker.dead || resolve(answer));
        }),
      );
    }
    const store = logs.store(step, (run) => post(() => worker.dead || run()));
    const journal = new JournalLog({ store, name: 'journal', clock: systemClock, over: worker.over, warn() {} });

    function append(name, offset, messages) {
      const refusal = bigquery.refusal(name, offset);
      if (refusal) {
        const stored = /expected offset/.test(refusal.message) && offset < bigquery.find(name).rows;
        return { outcome: stored ? { kind: 'accepted' } : RETRY, inDoubt: false, closed: !stored };
      }
      if (chance(0.15)) {
        const refusals = [{ index: Math.floor(random() * messages.length) }];
        return { outcome: { kind: 'refused', refusals }, inDoubt: false, closed: false };
      }
      bigquery.find(name).rows += messages.length;
      table.push(...messages);
      return { outcome: { kind: 'accepted' }, inDoubt: false, closed: false };
    }
    function finalize(name) {
      try {
        return fence ? bigquery.finalize(name) : bigquery.find(name).rows;
      } catch {
        return 'lost';
      }
    }
    /** The caller may give up at once, while its request is still on the way. */
    const unreliable = (effect, failure) => {
      const answer = step(effect);
      return chance(0.15) && !worker.dead ? failure : answer;
    };
    const streams = {
      create: async () => unreliable(() => bigquery.create('table'), RETRY),
      append: async (...request) =>
        unreliable(() => append(...request), { outcome: RETRY, inDoubt: true, closed: false }),
      finalize: async (name) => unreliable(() => finalize(name), RETRY),
      release() {},
    };

    async function run() {
      await journal.takeOver((position) => position ?? { next: 0 });
      const cursor = await ExactlyOnce.takeOver('table', journal, streams, systemClock);
      function park(mark) {
        const noted = Promise.resolve(cursor.willPark(mark));
        const copied = noted.then(() =>
          worker.over.signal.aborted ? new Promise(() => {}) : step(() => parked.add(mark.next - 1)),
        );
        cursor.awaitParking(mark, copied);
        parking.push(copied);
      }
      /** A transform that splits, and differently each time. */
      function rowsOf(offset, count) {
        const [mark, attempt] = [{ next: offset + 1 }, random()];
        return Array.from({ length: count }, (_, part) => ({ mark, message: { offset, part, count, attempt } }));
      }
      /** Any copy can come at any time, and twice. */
      async function replay(offsets) {
        const rows = offsets.flatMap((offset) => rowsOf(offset, 1 + Math.floor(random() * 2)));
        for (let outcome = RETRY; outcome.kind !== 'accepted'; ) {
          outcome = await cursor.replay(rows);
          if (!outcome) throw worker.over.signal.reason;
        }
      }
      const parking = [];
      let rows = [];
      for (let offset = journal.checkpoint.next; offset < MESSAGES; offset++) {
        const count = Math.floor(random() * 3);
        if (count === 0) chance(0.5) ? dropped.add(offset) : park({ next: offset + 1 });
        rows.push(...rowsOf(offset, count));
      }
      for (let size = 3; rows.length > 0; size = chance(0.5) ? size : 1 + Math.floor(random() * 5)) {
        if (chance(0.3)) await replay([...parked, ...parked].filter(() => chance(0.4)));
        const batch = rows.filter(({ mark }) => mark.next <= rows[Math.min(size, rows.length) - 1].mark.next);
        const outcome = await cursor.write(batch);
        if (!outcome) throw worker.over.signal.reason;
        if (outcome.kind === 'accepted') rows = rows.slice(batch.length);
        if (outcome.kind !== 'refused') continue;
        const { mark } = batch[outcome.refusals[0].index];
        rows = rows.filter((row) => row.mark !== mark);
        park(mark);
      }
      await Promise.race([Promise.all(parking), once(worker.over.signal, 'abort')]);
      await replay([...parked]);
      await cursor.advance({ next: MESSAGES });
      await replay([...parked]);
    }
    worker.done = run().then(
      () => (worker.finished = true),
      (error) => {
        errors.push(error.code);
        worker.dead = true;
      },
    );
  }

  for (let steps = 0; steps < 5000; steps++) {
    const stopped = errors.includes('position_unknown');
    const wanted = !stopped && !workers.some(({ finished }) => finished);
    if (wanted && (workers.every(({ dead }) => dead) || (workers.length < 4 && chance(0.02)))) start();
    await turn();
    if (events.length === 0 && !wanted) break;
    const prompt = events.findIndex(({ slow }) => !slow);
    events.splice(prompt < 0 || chance(0.1) ? Math.floor(random() * events.length) : prompt, 1)[0]?.run();
  }

  const stopped = errors.includes('position_unknown');
  const byOffset = Map.groupBy(table, ({ offset }) => offset);
  const isWhole = (rows) => rows.length === rows[0].count && rows.every(({ attempt }) => attempt === rows[0].attempt);
  const reached = stopped
    ? Math.max(0, ...byOffset.keys())
    : Math.max(0, ...logs.kept('journal').map(({ entry }) => entry.position?.next ?? 0));
  const all = Array.from({ length: reached }, (_, offset) => offset);
  return {
    crashed,
    stopped,
    finished: workers.some(({ finished }) => finished),
    doubled: [...byOffset].filter(([, rows]) => !isWhole(rows)).map(([offset]) => offset),
    lost: all.filter((offset) => !byOffset.has(offset) && !(stopped && parked.has(offset)) && !dropped.has(offset)),
    unforeseen: errors.filter((code) => !['taken_over', 'sink_failed', 'position_unknown'].includes(code)),
  };
}

/** Every seed's run, once with a crash before and once after each of the first worker's steps. */
async function playAll(options) {
  const results = [];
  for (let seed = FIRST_SEED; seed < FIRST_SEED + 16; seed++) {
    for (let crashAt = 0, crashed = true; crashed; crashAt++) {
      const result = await play(seed, crashAt, options);
      results.push({ seed, crashAt, ...result });
      crashed = result.crashed;
    }
  }
  return results;
}

const wrong = (results) =>
  results.filter(({ doubled, lost, unforeseen }) => doubled.length + lost.length + unforeseen.length > 0);

test('with a crash at every step, rivals, replays and lost replies, each message has its rows once, and the work ends', async () => {
  const results = await playAll();
  assert.deepEqual(wrong(results), []);
  assert.deepEqual(
    results.filter(({ finished }) => !finished),
    [],
  );
  assert.ok(results.length > 500);
});

test('if BigQuery refuses a second finalize, it may stop, but loses and doubles nothing', async () => {
  const results = await playAll({ secondFinalize: 'fails' });
  assert.deepEqual(wrong(results), []);
  assert.deepEqual(
    results.filter(({ finished, stopped }) => !finished && !stopped),
    [],
  );
  assert.ok(results.some(({ stopped }) => stopped));
});

test('the control, which counts rows without shutting out their writer, doubles some', async () => {
  assert.ok((await playAll({ fence: false })).some(({ doubled }) => doubled.length > 0));
});
