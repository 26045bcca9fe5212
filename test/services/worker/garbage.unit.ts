import assert from 'node:assert/strict';
import { test } from 'node:test';
import { GCProfiler } from 'node:v8';
import { garbageCollector } from '../../../services/worker/garbage.ts';

test('collects once enough Buffers have been made, and only then', () => {
  const afterWrite = garbageCollector();
  const collectsAfter = (mib) => {
    Buffer.allocUnsafeSlow(mib * 2 ** 20);
    const profiler = new GCProfiler();
    profiler.start();
    afterWrite();
    return profiler.stop().statistics.length > 0;
  };
  assert.deepEqual([0, 10, 10, 15, 0].map(collectsAfter), [false, false, false, true, false]);
});
