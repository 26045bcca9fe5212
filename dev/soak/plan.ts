// The seed fixes the order of the faults, their victims, their moments and their lengths. It cannot fix how the
// processes interleave, so the counts of duplicates vary from run to run.
import { seeded } from '../seeded.ts';
import { FAULTS, type FaultChoices } from './faults.ts';
import { CHANGES, REPLAYS } from './incidents.ts';
import type { Range } from './messages.ts';

export const INJECTIONS = { none: async () => {}, ...FAULTS, ...REPLAYS, ...CHANGES };
export type FaultName = keyof typeof INJECTIONS;

/** Every kind of fault is injected once for each so many messages, and at least once. Incidents take time of their own. */
const MESSAGES_A_CYCLE = { plain: 500_000, incidents: 2_500_000 };

/**
 * Each of these comes after that share of the other faults. The last rolling restart is early, so that one worker has
 * warmed up by the second half and lives through it. A leader is lost only while all nodes are up, to keep a majority.
 */
const SCRIPT: [number, FaultName][] = [
  [0, 'leader lost'],
  [0.05, 'node stays down'],
  [0.1, 'table added'],
  [0.15, 'replay, replies lost'],
  [0.25, 'transform fixed'],
  [0.25, 'replay killed'],
  [0.25, 'replay, workers killed'],
  [0.45, 'node returns'],
  [0.55, 'leader lost'],
  [0.65, 'node stays down'],
];

/** Each round has messages of its own and one fault at most, so a duplicate's number tells its cause. */
export interface Round extends Range, FaultChoices {
  fault: FaultName;
  /** The number of the message at which the fault is injected. */
  injectAt: number;
}

export interface PlanOptions {
  messages: number;
  seed: number;
  incidents?: boolean | undefined;
  /** Their rounds are left out. */
  without?: readonly FaultName[] | undefined;
}

export function planRounds({ messages, seed, incidents, without = [] }: PlanOptions): Round[] {
  const random = seeded(seed);
  const kinds = (Object.keys({ ...FAULTS, ...(incidents && REPLAYS) }) as FaultName[]).filter(
    (fault) => !incidents || fault !== 'leader lost',
  );
  const shuffled = () =>
    kinds
      .map((fault) => ({ fault, place: random() }))
      .sort((a, b) => a.place - b.place)
      .map(({ fault }) => fault);
  const cycles = Math.max(1, Math.round(messages / MESSAGES_A_CYCLE[incidents ? 'incidents' : 'plain']));
  const drawn = Array.from({ length: cycles }, shuffled).flat();
  const scriptedAt = (index: number) =>
    incidents ? SCRIPT.filter(([share]) => Math.floor(share * drawn.length) === index).map(([, fault]) => fault) : [];
  const planned = drawn.flatMap((fault, index) => [...scriptedAt(index), fault]);
  // The calm round is the control, and lets the queues settle: one whose node dies just after it was declared can be
  // left with no leader.
  const faults = ['none' as const, ...planned.filter((fault) => !without.includes(fault))];
  const edge = (index: number) => Math.floor((messages * index) / faults.length);
  return faults.map((fault, index) => {
    const [from, to] = [edge(index), edge(index + 1)];
    const injectAt = from + Math.floor((to - from) * (0.2 + 0.3 * random()));
    return { fault, from, to, injectAt, victim: random(), holdMs: 500 + 1000 * random() };
  });
}
