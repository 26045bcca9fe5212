import type { Journals } from './journals.ts';
import type { PerSink } from './ledger.ts';
import { type Memory, memoryBreaches } from './memory.ts';
import type { FaultName } from './plan.ts';
import type { Audit } from './sinks.ts';

export interface FaultReport {
  fault: FaultName;
  times: number;
  duplicates: PerSink;
  /** Sent again by the producer, for want of a confirm. */
  resent: number;
  /** See stalls.ts. */
  longestStallMs: number;
}

export interface Report {
  messages: number;
  seed: number;
  seconds: number;
  lost: PerSink;
  audits: Audit[];
  altered: number;
  /** How many messages were meant to be parked, and how many still are at the end. */
  flawed: number;
  parked: number;
  outOfOrder: number;
  longestStallMs: number;
  faults: FaultReport[];
  memory: Memory;
  /** Only on streams. */
  journals?: Journals | undefined;
  /** Of the soak's own process, which has the ledger and every row of the local BigQuery. */
  ownPeakMib: number;
}

const afterParking = ({ doubledFlawed }: Audit) => (doubledFlawed ? ` (${doubledFlawed} of flawed messages)` : '');

/** The promises that the run broke. */
export function breaches({ lost, audits, altered, parked, outOfOrder, memory }: Report): string[] {
  const counts: [number, string][] = [
    [lost.pubsub, 'lost from Pub/Sub'],
    [lost.bigquery + lost.added, 'lost from BigQuery'],
    ...audits.flatMap((audit): [number, string][] => [
      [audit.lost, `lost from ${audit.name}`],
      [audit.doubled, `doubled in ${audit.name}${afterParking(audit)}`],
    ]),
    [altered, 'altered'],
    // A bad sink is no reason to park a message, and by the last replay every flaw is mended.
    [parked, 'left parked'],
    [outOfOrder, 'out of order'],
  ];
  return [...counts.flatMap(([count, what]) => (count === 0 ? [] : `${count} ${what}`)), ...memoryBreaches(memory)];
}

export const inSeconds = (ms: number) => `${(ms / 1000).toFixed(1)} s`;

export function formatReport(report: Report): string {
  const { lost, memory, journals } = report;
  const row = (name: string, ...cells: (string | number)[]) =>
    name.padEnd(24) + cells.map((cell) => String(cell).padStart(16)).join('');
  const trend = ({ earlyMib, lateMib, peakMib }: Memory['live']) => `${earlyMib} to ${lateMib} MiB, peak ${peakMib}`;
  return [
    `${report.messages} messages in ${report.seconds} s, seed ${report.seed}. Real RabbitMQ; local stand-ins for Google.`,
    '',
    row('Fault', 'Times', 'Pub/Sub dups', 'BigQuery dups', 'Resent', 'Longest stall'),
    ...report.faults.map(({ fault, times, duplicates: { pubsub, bigquery, added }, resent, longestStallMs }) =>
      row(fault, times, pubsub, bigquery + added, resent, inSeconds(longestStallMs)),
    ),
    '',
    `Lost: ${lost.pubsub} from Pub/Sub, ${lost.bigquery + lost.added} from BigQuery`,
    ...report.audits.map((each) => `In ${each.name}: ${each.lost} lost, ${each.doubled} doubled${afterParking(each)}`),
    `Altered: ${report.altered}`,
    `Flawed on purpose: ${report.flawed}. Left parked: ${report.parked}`,
    `Out of order: ${report.outOfOrder}`,
    `Longest stall: ${inSeconds(report.longestStallMs)}`,
    `Memory over the second half, of a worker that delivered ${memory.delivered} messages in it:`,
    `  resident, with its children: ${trend(memory.resident)}`,
    `  live, after a garbage collection: ${trend(memory.live)}`,
    ...(journals
      ? [
          `Journals: ${journals.count}, with ${journals.totalKib} KiB on each node. ` +
            `The largest has ${journals.largestKib} KiB, and the longest ${journals.mostEntries} entries`,
        ]
      : []),
    `Peak memory of the soak itself, with the tables: ${report.ownPeakMib} MiB`,
  ].join('\n');
}
