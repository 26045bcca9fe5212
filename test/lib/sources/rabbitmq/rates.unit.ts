import assert from 'node:assert/strict';
import { test } from 'node:test';
import { HISTORY_SECONDS, ratesOf } from '../../../../lib/sources/rabbitmq-queue/rates.ts';

const NOW = 600;
const series = (valueAt, now = NOW) => Array.from({ length: HISTORY_SECONDS + 1 }, (_, age) => valueAt(now - age));
/** A counter of `rate` a second that is brought up to date every `period` seconds. */
const every = (period, rate) => (time) => Math.floor(time / period) * period * rate;
const rates = (history) => ratesOf([{ publishes: [], acks: [], lengths: [], ...history }]);

test('bursts and long statistics intervals read as their mean rate at every moment', () => {
  for (const period of [1, 5, 10, 15, 30]) {
    for (let now = NOW; now < NOW + period; now++) {
      const counter = series(every(period, 200), now);
      const { arrivalRate, throughput } = rates({ publishes: counter, acks: counter });
      assert.deepEqual([arrivalRate, throughput], [200, 200], `every ${period} s, at ${now}`);
    }
  }
});

test('the lag follows how often the broker counts', () => {
  const lags = [1, 5, 30].map((period) => rates({ acks: series(every(period, 200)) }).lagSeconds);
  assert.deepEqual(lags, [6, 15, 35]);
});

test('a lone message shows for longer than the time between samples, and then no more', () => {
  const after = (seconds) => rates({ publishes: series((time) => Number(time >= NOW - seconds)) }).arrivalRate;
  for (let seconds = 0; seconds <= 12; seconds++) assert.ok(after(seconds) > 0);
  assert.equal(after(20), 0);
});

test('a counter that is reset gives no negative rate', () => {
  const acks = series((time) => (time > NOW - 3 ? 0 : every(5, 200)(time)));
  assert.equal(rates({ acks }).throughput, 100);
});

test('messages that were never counted as publishes still count as arrivals', () => {
  assert.equal(rates({ acks: series(every(5, 150)), lengths: series(every(5, 50)) }).arrivalRate, 200);
});

test('a backlog that reappears after a restart, or drains, is not taken for arrivals', () => {
  const drained = (time) => Math.min(40_000, Math.max(0, every(5, 1000)(time - NOW)));
  for (let now = NOW; now < NOW + 70; now++) {
    assert.equal(rates({ lengths: series((time) => (time > NOW ? 1e6 : 0), now) }).arrivalRate, 0);
    for (const skew of [-4, 4]) {
      const lengths = series((time) => 40_000 - drained(time + skew), now);
      assert.equal(rates({ acks: series(drained, now), lengths }).arrivalRate, 0, `at ${now}, skewed by ${skew}`);
    }
  }
});
