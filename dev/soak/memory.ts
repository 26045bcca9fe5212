// Whether one worker's memory is flat over the second half of a run. It is sampled after each round, when it holds nothing.

export interface MemorySample {
  pid: number;
  /** Since it started. */
  delivered: number;
  /** So far. A transform's process that leaks is replaced, which would hide its growth. */
  transformCrashes: number;
  /** With the processes that run its transform. */
  residentMib: number;
  /** Its heap and buffers, after a garbage collection. */
  liveMib: number;
}

/** Medians of the first and the last third of the samples. */
interface Trend {
  earlyMib: number;
  lateMib: number;
  peakMib: number;
}

export interface Memory {
  delivered: number;
  transformCrashes: number;
  resident: Trend;
  live: Trend;
}

/** V8 keeps pages that it has once needed, so resident memory is allowed far more than what is really held. */
export const FLAT_WITHIN_MIB = { resident: 64, live: 8 };

export function summariseMemory(samples: readonly MemorySample[]): Memory {
  const [first, last] = [samples[0], samples.at(-1)];
  if (!first || !last || first.pid !== last.pid) throw new Error('No worker lived through the whole second half');
  const third = Math.ceil(samples.length / 3);
  const tenths = (mib = 0) => Math.round(10 * mib) / 10;
  function median(part: number[]): number {
    const sorted = part.toSorted((a, b) => a - b);
    const [low = 0, high = 0] = [sorted[(part.length - 1) >> 1], sorted[part.length >> 1]];
    return tenths((low + high) / 2);
  }
  const trend = (mibs: number[]) => ({
    earlyMib: median(mibs.slice(0, third)),
    lateMib: median(mibs.slice(-third)),
    peakMib: tenths(Math.max(...mibs)),
  });
  return {
    delivered: last.delivered - first.delivered,
    transformCrashes: last.transformCrashes - first.transformCrashes,
    resident: trend(samples.map(({ residentMib }) => residentMib)),
    live: trend(samples.map(({ liveMib }) => liveMib)),
  };
}

export function memoryBreaches(memory: Memory): string[] {
  if (memory.delivered === 0) return ['the worker whose memory is watched delivered nothing in the second half'];
  if (memory.transformCrashes > 0)
    return ["a transform's process crashed in the second half, as it does when it leaks"];
  return (['resident', 'live'] as const).flatMap((kind) => {
    const growth = Math.round(memory[kind].lateMib - memory[kind].earlyMib);
    return growth > FLAT_WITHIN_MIB[kind] ? `${kind} memory grew by ${growth} MiB over the second half` : [];
  });
}
