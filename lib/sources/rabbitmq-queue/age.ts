// How long the oldest message has waited, without taking one. Reading a message would count as a delivery of it.

import type { Depth } from '../source.ts';
import { timestampMs } from '../timestamps.ts';
import { HISTORY_SECONDS } from './rates.ts';
import type { Row, Statistics } from './statistics.ts';

/** The spans and steps in which the broker keeps its history by default. */
const LONGER_HISTORIES = [
  { seconds: 600, step: 5 },
  { seconds: 3600, step: 60 },
  { seconds: 28_800, step: 600 },
  { seconds: 86_400, step: 1800 },
];

const lengthOf = (row: Row) => (row.messages_ready ?? 0) + (row.messages_unacknowledged ?? 0);

/**
 * How many steps back the history proves that a message which is still there had already come. It has if fewer were
 * published since than the queue holds. Dead letters arrive uncounted, so it must also have held more than were acked.
 */
export function stepsWaited(row: Row): number {
  const { messages_details: lengths = [], message_stats: stats } = row;
  const since = (counter: number[] = [], steps: number) => (counter[0] ?? 0) - (counter[steps] ?? counter[0] ?? 0);
  const hadCome = (length: number, steps: number) =>
    since(stats?.publish_details, steps) < lengthOf(row) && since(stats?.ack_details, steps) < length;
  const first = lengths.findIndex((length, steps) => steps > 0 && !hadCome(length, steps));
  return Math.max(0, (first < 0 ? lengths.length : first) - 1);
}

async function secondsWaited(row: Row, statistics: Statistics): Promise<number> {
  let [waited, span] = [stepsWaited(row), HISTORY_SECONDS];
  for (const { seconds, step } of LONGER_HISTORIES) {
    if (waited < 0.9 * span) break;
    const longer = await statistics.history(row.name, seconds, step).catch(() => undefined);
    if (!longer) break;
    // The newest sample may be up to a step old, and is not the present.
    [waited, span] = [Math.max(waited, (stepsWaited(longer) - 1) * step), seconds];
  }
  return waited;
}

export async function ageOf(
  rows: Row[],
  statistics: Statistics,
  now: number,
): Promise<Pick<Depth, 'oldestSeconds' | 'waitedSeconds'>> {
  const holding = rows.filter((row) => lengthOf(row) > 0);
  // Only a classic queue reports this, and only if the producer sets it.
  const stamps = holding.map(({ head_message_timestamp: stamp }) => (stamp ? timestampMs(stamp) : undefined));
  if (holding.length === 0) return {};
  if (stamps.every((stamp) => stamp !== undefined))
    return { oldestSeconds: Math.max(0, (now - Math.min(...stamps)) / 1000) };
  const waitedSeconds = Math.max(...(await Promise.all(holding.map((row) => secondsWaited(row, statistics)))));
  return waitedSeconds > 0 ? { waitedSeconds } : {};
}
