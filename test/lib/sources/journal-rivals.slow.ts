// The real journal on a model of streams and their retention. Every call out is a step, whose effect and whose reply a
// seeded scheduler delivers in any order, however late.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setImmediate as turn } from 'node:timers/promises';
import { seeded } from '../../../dev/seeded.ts';
import { Clock } from '../../../lib/clock.ts';
import { JournalLog } from '../../../lib/sources/rabbitmq-stream/journal/journal-log.ts';
import { large, NAME, read, SMALL, Streams } from '../../support/journal-store.ts';

const FIRST_SEED = Number(process.env.SEED ?? 1);
const SEEDS = Number(process.env.SEEDS ?? 25);

/** Each owner counts on from the position that it found, so a number that is saved twice is a row that is doubled. */
async function play(seed, { policy, bounds, bytes = 0, saves = 30, crashes = 0.02 }) {
  const random = seeded(seed);
  const chance = (share) => random() < share;
  const streams = new Streams(policy);
  const [events, workers, saved, wrong] = [[], [], [], []];
  const seen = { lost: 0, moves: 0, stale: 0 };
  const post = (run) => events.push({ run, slow: chance(0.03) });
  const clock = Object.assign(new Clock(), {
    monotonic: () => 0,
    after(_ms, run) {
      post(run);
      return { cancel() {} };
    },
  });
  let [isUsed, isCalm, tried] = [false, false, 0];
  const highest = new Map();
  streams.createRoot(NAME);
  streams.onStored = (name, { entry }) => {
    if (entry?.number && entry.number <= highest.get(name)) seen.stale++;
    highest.set(name, Math.max(entry?.number ?? 0, highest.get(name) ?? 0));
    if (entry?.movedTo) seen.moves++;
  };

  function spawn(work) {
    const worker = { dead: false, over: new AbortController() };
    /** A worker that dies has sent its request, or has not. */
    function step(effect) {
      const dies = !isCalm && chance(crashes);
      const isSent = !worker.dead && (!dies || chance(0.5));
      worker.dead ||= dies;
      return new Promise((resolve) => {
        if (!isSent) return;
        post(() => {
          const before = streams.byName.size;
          const answer = effect();
          if (streams.byName.size > before) worker.created = [...streams.byName.keys()].at(-1);
          post(() => worker.dead || resolve(answer));
        });
      });
    }
    workers.push(worker);
    work(
      streams.store(step, (run) => post(() => worker.dead || run())),
      worker.over,
    )
      .catch((error) => ['taken_over', 'channel_closed'].includes(error.code) || wrong.push(error))
      .finally(() => {
        worker.dead = worker.ended = true;
        worker.over.abort();
      });
  }

  async function own(store, over, count = 1 + Math.floor(random() * 12)) {
    const journal = new JournalLog({ store, name: NAME, clock, over, warn() {}, bounds });
    const [least, wasUsed] = [Math.max(0, ...saved), isUsed];
    await journal.takeOver((position) => {
      if (position || !isUsed) return position ?? { next: 0 };
      if (wasUsed) seen.lost++;
      // As a rewind does, to a place that the test can tell from all others.
      tried += 1000;
      return { next: tried };
    });
    isUsed = true;
    if (journal.checkpoint.next < least) wrong.push(`took over at ${journal.checkpoint.next}, after ${least}`);
    for (let left = count; left > 0; left--) {
      const next = journal.checkpoint.next + 1;
      tried = Math.max(tried, next);
      await journal.save(bytes && chance(0.7) ? large(next, bytes) : { next });
      if (saved.includes(next)) wrong.push(`saved ${next} twice`);
      saved.push(next);
      if (chance(0.6)) await journal.tidy();
    }
  }

  async function look(store) {
    const least = Math.max(0, ...saved);
    const position = await read(store, clock);
    if (position?.next < least) wrong.push(`read ${position.next}, after ${least}`);
    if (!position && least > 0) seen.lost++;
  }

  async function advance() {
    await turn();
    const prompt = events.findIndex(({ slow }) => !slow);
    events.splice(prompt < 0 || chance(0.01) ? Math.floor(random() * events.length) : prompt, 1)[0]?.run();
  }
  async function settle() {
    do await advance().then(turn);
    while (events.length > 0);
  }

  for (let steps = 0; saved.length < saves; steps++) {
    assert.ok(steps < 20_000, `seed ${seed} makes no progress`);
    const alive = workers.filter(({ dead }) => !dead).length;
    if (alive === 0 || (alive < 3 && chance(0.02))) spawn(chance(0.25) ? look : own);
    if (chance(0.004)) streams.append([...streams.byName.keys()].at(chance(0.5) ? 0 : -1), 'junk');
    await advance();
  }
  await settle();
  isCalm = true;
  for (const work of [(store, over) => own(store, over, 1), look]) {
    spawn(work);
    await settle();
  }
  if (workers.some(({ dead }) => !dead)) wrong.push('a worker hangs');
  // Beside the root and the stream in use, there may be only what a worker created after it was replaced, and then died.
  const left = [...streams.byName].slice(1);
  const isOrphan = ([name, { all }]) =>
    !all.some(({ entry }) => entry?.position && entry.number > 1 && !entry.unused) &&
    workers.some(({ created, ended }) => created === name && !ended);
  const leaked = Math.max(0, left.filter((each) => !isOrphan(each)).length - 1);
  return { seed, wrong, leaked, left: left.length, ...seen };
}

async function playAll(options) {
  const results = [];
  for (let seed = FIRST_SEED; seed < FIRST_SEED + SEEDS; seed++) results.push(await play(seed, options));
  assert.deepEqual(
    results.filter(({ wrong }) => wrong.length > 0),
    [],
  );
  const sum = (key) => results.reduce((total, each) => total + each[key], 0);
  assert.ok(sum('stale') > SEEDS / 4, 'few entries came too late');
  return sum;
}

test('with rivals, crashes and no policy, the journal has one owner and never moves', async () => {
  const sum = await playAll({});
  assert.deepEqual([sum('lost'), sum('moves'), sum('left')], [0, 0, 0]);
});

test('under a policy that keeps everything, it moves on, loses no position and deletes what it leaves', async () => {
  const sum = await playAll({ policy: { mostBytes: 2e10, segmentBytes: 5e8 }, bounds: SMALL });
  assert.deepEqual([sum('lost'), sum('leaked')], [0, 0]);
  assert.ok(sum('moves') > SEEDS * 4);
});

test('an entry that is larger than the root keeps is never lost', async () => {
  const sum = await playAll({ bytes: 250_000, saves: 8 });
  assert.deepEqual([sum('lost'), sum('leaked')], [0, 0]);
});

test('under a policy that keeps next to nothing, a crash may cost the position but never gives an older one', async () => {
  const sum = await playAll({ policy: { mostBytes: 1, segmentBytes: 1500 }, bounds: SMALL });
  assert.ok(sum('lost') > 0);
});
