// Loaded ahead of each worker. Its memory swings with the load of the last few seconds, by 64 MiB in V8's young generation
// alone. That would hide a slow leak, or pass for one, so memory is read after a collection.
import { writeSync } from 'node:fs';

process.on('SIGUSR2', () => {
  // This kind of collection gives free pages back to the system. Buffers are freed in the background, and a second one waits for that.
  for (let round = 0; round < 2; round++) globalThis.gc?.({ type: 'major', execution: 'sync', flavor: 'last-resort' });
  const { heapUsed, external } = process.memoryUsage();
  writeSync(2, `${JSON.stringify({ severity: 'DEBUG', liveBytes: heapUsed + external })}\n`);
});
