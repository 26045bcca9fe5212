// Loaded ahead of each worker. Resident memory swings by tens of MiB between garbage collections, which would hide a slow
// leak. What is left after a collection does not.
import { writeSync } from 'node:fs';

process.on('SIGUSR2', () => {
  // Buffers are freed in the background, and a second collection waits for that.
  globalThis.gc?.();
  globalThis.gc?.();
  const { heapUsed, external } = process.memoryUsage();
  writeSync(2, `${JSON.stringify({ severity: 'DEBUG', liveBytes: heapUsed + external })}\n`);
});
