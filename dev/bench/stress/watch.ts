// Runs one worker until it has done its work, died, grown too large or run out of time, and says what happened.
import { createInterface } from 'node:readline';
import { systemClock } from '../../../lib/clock.ts';
import { freePort, LOOPBACK } from '../../../local/processes.ts';
import { here, toBothSinks } from '../children.ts';
import { peakMibOf } from '../family.js';
import { currentWorker } from '../parts.ts';
import { clock, type SinkSettings } from '../tally.ts';
import type { Rig } from './rig.ts';

/** V8 sizes its heap from the machine's memory. These stand in for an instance of 1 GiB. */
const NODE_FLAGS = ['--max-old-space-size=512', '--max-semi-space-size=32'];
const STALLS = ['--import', here('stress/stalls.js')];
const KILL_MIB = 1400;
const TICK_MS = 100;

export interface Queues {
  sources: object[];
  parked(): Promise<number>;
}

export interface Goal {
  good: number;
  parked?: number;
  /** In all tables together, if a message goes to several. */
  rows?: number;
  /** How many timed messages must arrive. */
  timed?: number;
  seconds: number;
  /** Sends one timed message. It is called ten times a second. */
  trickle?: () => Promise<unknown>;
}

/** `column` is the type of a typed column named `value`. */
export async function startWorker(rig: Rig, queues: Queues, sinks: Partial<SinkSettings> = {}, column?: string) {
  const { children } = rig;
  const columns = [{ name: 'stream_offset', type: 'INT64' }, ...(column ? [{ name: 'value', type: column }] : [])];
  await children.sinks({ reset: { latencyMs: 50, labelled: true, columns, ...sinks } });
  const pipelines = queues.sources.map((source, n) => [
    `p${n}`,
    toBothSinks(source, column ? { value: { type: column } } : undefined),
  ]);
  const port = await freePort();
  const worker = children.startPipelines([...NODE_FLAGS, ...STALLS, currentWorker()], Object.fromEntries(pipelines), {
    port,
    piped: true,
  });
  let complaint = '';
  const stallsMs: number[] = [];
  for (const input of [worker.child.stdout, worker.child.stderr].filter((stream) => stream !== null)) {
    createInterface(input).on('line', (line) => {
      if (/"severity":"(WARNING|ERROR)"/.test(line)) complaint = JSON.parse(line).message;
      else if (/^(FATAL ERROR|\w*Error)\b/.test(line)) complaint = line;
      else if (line.startsWith('stall ')) stallsMs.push(Number(line.slice(6)));
    });
  }
  let peakMib = 0;
  const measure = () => {
    peakMib = Math.max(peakMib, peakMibOf(worker.child.pid ?? 0));
    if (peakMib > KILL_MIB) void worker.kill();
  };
  // From outside and on a timer of its own, since a worker in trouble answers nothing.
  const guard = systemClock.every(TICK_MS / 2, measure);
  void worker.exited.then(() => guard.cancel());

  /** Its status, and what it says of one pipeline. */
  const readyz = (pipeline = 'p0') =>
    fetch(`http://${LOOPBACK}:${port}/readyz`, { signal: AbortSignal.timeout(2000) }).then(
      async (response) => `${response.status} ${JSON.stringify(JSON.parse(await response.text()).pipelines[pipeline])}`,
      () => 'no answer',
    );

  async function until({ good, parked = 0, rows = 0, timed = 0, seconds, trickle }: Goal) {
    const began = clock();
    const before = (await children.sinks({ read: true })).delaysMs.length;
    for (let ticks = 0; ; ticks++) {
      const { inBoth, bigquery, delaysMs } = await children.sinks({ read: true });
      const delivered = inBoth - delaysMs.length;
      const delays = delaysMs.slice(before).sort((a, b) => a - b);
      const arrived = delivered >= good && bigquery >= rows && delays.length >= timed;
      const done = arrived && (parked === 0 || (await queues.parked()) >= parked);
      const elapsed = (clock() - began) / 1000;
      if (done || !worker.running || elapsed > seconds) {
        measure();
        const death = peakMib > KILL_MIB ? 'killed' : 'died';
        const end = worker.running ? (done ? 'done' : 'time up') : death;
        // Messages that have yet to arrive count as the slowest.
        const median = delays[ticks >> 1];
        const latency = median === undefined ? 'most never arrived' : `${median.toFixed(0)} ms`;
        const figures =
          `${delivered}${good < Infinity ? `/${good}` : ''} delivered`.padEnd(28) +
          `${await queues.parked()} parked`.padEnd(13);
        const line = `${end.padEnd(8)}${figures}${peakMib.toFixed(0).padStart(4)} MiB ${elapsed.toFixed(1).padStart(5)} s`;
        return {
          line,
          latency,
          slowest: `${delays.at(-1)?.toFixed(0)} ms`,
          timed: delays.length,
          rate: delivered / elapsed,
          log: `log: ${complaint.slice(0, 300) || 'no warning'}`,
          done,
        };
      }
      await Promise.all([trickle?.(), systemClock.pause(TICK_MS)]);
    }
  }

  return { until, readyz, stallsMs };
}
