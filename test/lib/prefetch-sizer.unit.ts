import assert from 'node:assert/strict';
import { test } from 'node:test';
import { PrefetchSizer } from '../../lib/sources/prefetch-sizer.ts';

/** The window's size after each of so many turns, given how long a window of some size takes. */
function turns(window, count, bytes, msFor) {
  return Array.from({ length: count }, () => {
    const { size } = window;
    for (let i = 0; i < size; i++) window.settled(msFor(size));
    window.review({ count: size, bytes: size * bytes });
    return window.size;
  });
}

const open = () => new PrefetchSizer({ count: 5000, bytes: 128e6 });

test('grows in two steps for small messages and prompt sinks', () => {
  assert.deepEqual(
    turns(open(), 4, 1000, () => 60),
    [512, 4096, 4096, 4096],
  );
});

test('starts at 64 at most, and settles on more than half of any cap', () => {
  for (let count = 1; count <= 1000; count++) {
    const window = new PrefetchSizer({ count, bytes: 128e6 });
    assert.equal(window.size, Math.min(count, 64));
    const [before, last] = turns(window, 8, 1000, () => 60).slice(-2);
    assert.ok(last === before && last > count / 2 && last <= count, `${before}, then ${last} of ${count}`);
  }
});

test('follows the size of the messages down and up again', () => {
  const window = open();
  turns(window, 3, 1000, () => 60);
  assert.equal(turns(window, 2, 25_000, () => 60).at(-1), 2560);
  assert.ok(turns(window, 4, 1000, () => 60).at(-1) > 3000);
});

test('holds about two seconds of work for a slow worker, but grows for a sink that is merely far away', () => {
  assert.equal(turns(open(), 5, 1000, (size) => size * 10).at(-1), 200);
  assert.ok(turns(open(), 8, 1000, () => 3000).at(-1) >= 2048);
});

test('after an overflow, allows for the largest message until as many as were handed back have passed', () => {
  const window = open();
  for (let i = 0; i < 200; i++) window.overflowed(i === 0 ? 1e6 : 1000);
  assert.deepEqual(
    turns(window, 6, 1000, () => 60),
    [8, 64, 64, 64, 512, 4096],
  );
});

test('comes back to near the cap after an outage, and stays there', () => {
  const window = open();
  turns(window, 3, 1000, () => 60);
  turns(window, 1, 1000, () => 30_000);
  assert.deepEqual(
    turns(window, 5, 1000, () => 60),
    [2184, 500, 4000, 4000, 4000],
  );
});
