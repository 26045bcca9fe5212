import assert from 'node:assert/strict';
import { test } from 'node:test';
import { expectedWait } from '../../../functions/autoscaler/wait.ts';
import { HISTORY_SECONDS, ratesOf } from '../../../lib/sources/rabbitmq-queue/rates.ts';

const ARRIVALS = 1000;
const FASTEST = 6000;
const FAILS_AT = 100;

/** How each source makes a throughput of its count of acks, which has one value a second, newest first. */
const meanOver = (seconds) => (acks) => (acks[0] - (acks[seconds] ?? 0)) / seconds;
const SOURCES = {
  "RabbitMQ's statistics": (acks) =>
    ratesOf([{ acks: acks.slice(0, HISTORY_SECONDS), publishes: [], lengths: [] }]).throughput,
  "the workers' metrics": meanOver(60),
  "MongoDB's heartbeats": meanOver(6),
  "a stream's positions": meanOver(1),
};

/** The wait at each second, for a queue whose workers can ack `limitAt(second)` messages. */
function waits(seconds, limitAt, throughputOf = meanOver(10)) {
  const acks = [0];
  let [ready, wait] = [0, undefined];
  return Array.from({ length: seconds }, (_, second) => {
    const acked = Math.min(ready + ARRIVALS, limitAt(second));
    ready += ARRIVALS - acked;
    acks.unshift(acks[0] + acked);
    wait = expectedWait({ ready, unacknowledged: 100, throughput: throughputOf(acks) }, FASTEST, 1000 * second, wait);
    return wait.seconds;
  });
}

for (const [source, throughputOf] of Object.entries(SOURCES)) {
  test(`by ${source}, the wait follows an outage's length, and falls to the time that the backlog needs`, () => {
    // The last ack is a straggler, and the first after the outage is a probe.
    const limits = (second) => ({ 100: 1, 300: 1 })[second] ?? (second > FAILS_AT && second < 300 ? 0 : FASTEST);
    const all = waits(400, limits, throughputOf);
    assert.equal(all[FAILS_AT - 1], 0.1);
    for (let second = FAILS_AT; second < 300; second++) {
      const lasted = second - FAILS_AT + 1;
      assert.ok(Math.abs(all[second] - lasted) < 1, `${all[second]} after ${lasted} s`);
    }
    assert.ok(Math.max(...all) < 215, String(Math.max(...all)));
    assert.ok(all[330] < 20 && all[399] < 0.11, `${all[330]}, ${all[399]}`);
  });
}

test('a trickle of acks, as from a second queue, does not turn an outage into a wait of days', () => {
  const all = waits(700, (second) => (second < FAILS_AT ? FASTEST : 0.2));
  assert.equal(Math.round(all.at(-1)), 600);
});

test('a fleet that is too small has the wait that its throughput gives', () => {
  assert.equal(waits(600, () => 800).at(-1), (600 * 200 + 100) / 800);
});

test('a batch has at once the wait that the largest fleet would need, whatever trickled before it', () => {
  for (const earlier of [undefined, { seconds: 0, time: 0 }]) {
    for (const throughput of [undefined, 0, 1 / 15]) {
      assert.equal(expectedWait({ ready: 600_000, throughput }, FASTEST, 10_000, earlier).seconds, 100);
    }
  }
});

test('a queue that was empty a minute ago has not been stalled for a minute, and an empty one has no wait', () => {
  assert.equal(expectedWait({ ready: 6, throughput: 0 }, FASTEST, 60_000, { seconds: 0, time: 0 }).seconds, 0.001);
  assert.equal(expectedWait({ ready: 0, throughput: 0 }, FASTEST, 60_000, { seconds: 50, time: 0 }).seconds, 0);
});

test('while the throughput is unknown the wait stands, and after three minutes it is forgotten', () => {
  const unknown = (time, earlier) => expectedWait({ ready: 6000 }, FASTEST, time, earlier);
  const kept = unknown(170_000, { seconds: 50, time: 0 });
  assert.equal(kept.seconds, 50);
  assert.equal(expectedWait({ ready: 6000, throughput: 0 }, FASTEST, 180_000, kept).seconds, 230);
  assert.equal(unknown(190_000, kept).seconds, 1);
});
