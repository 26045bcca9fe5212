import assert from 'node:assert/strict';
import { test } from 'node:test';
import { GCProfiler } from 'node:v8';
import { garbageCollector } from '../../../services/worker/garbage.ts';

test('Buffers that are garbage at once go in a few collections of the young generation', () => {
  const [afterWrite, profiler] = [garbageCollector(), new GCProfiler()];
  profiler.start();
  for (let mib = 0; mib < 300; mib++) {
    Buffer.allocUnsafeSlow(2 ** 20);
    afterWrite();
  }
  const { length } = profiler.stop().statistics.filter(({ gcType }) => gcType === 'Scavenge');
  // V8 by itself makes none, and collects the whole heap instead.
  assert.ok(length >= 2 && length <= 15, `There were ${length}.`);
});
