// Under a backlog a message lives for about a tenth of a second, and is cheap only if it dies in V8's young generation.
// These settings are the whole process's, so a worker inside another program goes without them.
import v8 from 'node:v8';
import { runInNewContext } from 'node:vm';

/** A full prefetch window of 1 KB messages allocates about this much, in the heap and in Buffers together. */
const GARBAGE_BYTES = 28 * 2 ** 20;

/**
 * Returns a function to call after each write, which collects the young generation when that is due. V8 would go by the
 * heap alone, and let that grow by 128 MiB. Buffers lie outside it, and for every 64 MiB of those V8 collects the whole
 * heap, though most are gRPC's copies of requests and were garbage at once.
 */
export function garbageCollector(): () => void {
  // V8 would conclude that messages are long-lived, and put them straight into the old generation.
  v8.setFlagsFromString('--no-allocation-site-pretenuring');
  v8.setFlagsFromString('--expose-gc');
  const collect: (options: { type: 'minor' }) => void = runInNewContext('gc');
  let least = Number.POSITIVE_INFINITY;
  return () => {
    const { used_heap_size: heap, external_memory: buffers } = v8.getHeapStatistics();
    least = Math.min(least, heap + buffers);
    if (heap + buffers - least < GARBAGE_BYTES) return;
    collect({ type: 'minor' });
    least = Number.POSITIVE_INFINITY;
  };
}
