// Promise 6, as far as it shows from outside. A worker says how many messages it holds, and those weigh at least as much
// as that many of the lightest that it could be holding.
import type { Evidence } from './evidence.ts';
import type { Account } from './ledger.ts';

const PROMISE = 'promise 6: memory is bounded';
/** What docs/performance.md lets a worker borrow for bodies, beyond `buffer_mib`. */
const POOL_MIB = 48;

/** Call it every second. */
export function checkMemory({ run, fleet }: Evidence, waiting: readonly Account[]): void {
  for (const { process, worker } of fleet.alive) {
    let bytes = 0;
    for (const { name, held } of worker?.state() ?? []) {
      const sizes = waiting.flatMap(({ plan, original }) => (plan.pipeline === name ? original.content.length : []));
      for (const size of sizes.sort((a, b) => a - b).slice(0, held)) bytes += size;
    }
    if (bytes > (fleet.release.bufferMib + POOL_MIB) * 2 ** 20)
      run.fail(PROMISE, `${process.name} holds ${Math.round(bytes / 2 ** 20)} MiB of bodies or more.`);
  }
}
