// A soak is a series of rounds. Each publishes its own messages, injects one fault while they flow, and ends when the queue
// is empty and the cluster and the fleet are whole again, but for a node that is to stay down.
import { setTimeout as sleep } from 'node:timers/promises';
import { describe } from '../../lib/errors.ts';
import { measureJournals } from './journals.ts';
import { Ledger, perSink } from './ledger.ts';
import { type MemorySample, summariseMemory } from './memory.ts';
import { type FlawOf, spreadFlaws } from './messages.ts';
import { INJECTIONS, type PlanOptions, planRounds, type Round } from './plan.ts';
import { startReplay } from './replay.ts';
import type { FaultReport, Report } from './report.ts';
import { type Rig, startRig } from './rig.ts';
import { type Audit, auditTable, auditView, collector } from './sinks.ts';
import { soakSource } from './source.ts';
import { Stalls } from './stalls.ts';
import { PATIENCE_MS, POLL_MS, waitFor } from './wait.ts';
import type { Worker } from './worker.ts';

/** Small rounds are spread over this long, so that traffic still flows during the fault. */
const SHORTEST_ROUND_SECONDS = 2;
/** The broker's counts lag, so with messages missing an empty queue is believed only after this long. */
const LOST_AFTER_MS = 10_000;

export interface Played extends Round {
  resent: number;
  stall: Stalls['longest'];
  /** Since the run began. */
  endedMs: number;
  memory: MemorySample;
}

export interface SoakOptions extends PlanOptions {
  stream?: boolean | undefined;
  onRound?(round: Played, index: number, rounds: number): void;
}

export async function soak(options: SoakOptions): Promise<Report> {
  const { messages, incidents } = options;
  const rounds = planRounds(options);
  const fixedAt = rounds.find(({ fault }) => fault === 'transform fixed')?.to;
  const flawOf = incidents ? spreadFlaws(messages, fixedAt ?? 0) : () => undefined;
  // If the fix is left out of the plan, the transform is never broken.
  const transform = incidents ? (fixedAt ? 'broken' : 'fixed') : undefined;
  const source = soakSource(Boolean(options.stream || incidents));
  const rig = await startRig(source, { tables: ['bigquery'], transform }, flawOf);
  try {
    return await run(rig, rounds, flawOf, options);
  } catch (cause) {
    const warnings = rig.workers.flatMap((worker, index) => worker.warnings.map((text) => `Worker ${index}: ${text}`));
    throw new Error([describe(cause), ...warnings].join('\n'), { cause });
  } finally {
    await rig.close();
  }
}

async function run(rig: Rig, rounds: Round[], flawOf: FlawOf, options: SoakOptions): Promise<Report> {
  const { messages, seed, incidents, onRound } = options;
  const { producer, google, source, over } = rig;
  const began = performance.now();
  const ledger = new Ledger(messages, source.names.length, flawOf);
  const collect = collector(google, ledger, source.isStream);
  const stalls = new Stalls(ledger, producer.sound);

  /** Keeps the ledger while `work` lasts. */
  async function watch(what: string, work: Promise<void>): Promise<void> {
    let working = true;
    async function observe(): Promise<void> {
      while (working) {
        await sleep(POLL_MS, undefined, { signal: over });
        await collect();
        stalls.observe(performance.now());
        if (stalls.currentMs < PATIENCE_MS) continue;
        const lanes = stalls
          .waiting()
          .map((each) => `${each.sink} lacks ${each.lacking} of ${source.names[each.partition]}`);
        throw new Error(`Stalled for ${PATIENCE_MS / 1000} s: ${lanes.join(', ')}`);
      }
    }
    await Promise.all([work.finally(() => (working = false)), observe()]).catch((cause) => {
      const down = rig.outages.flatMap(({ node, isOver }) => (isOver ? [] : `, with ${node} down`)).join('');
      throw new Error(`In ${what}${down}: ${describe(cause)}`, { cause });
    });
  }

  const played: Played[] = [];
  for (const [index, round] of rounds.entries()) {
    const before = producer.resent;
    stalls.writeOff(performance.now());
    await watch(`round ${index + 1} (${round.fault})`, play(rig, round, ledger, stalls));
    const memory = await (rig.workers[0] as Worker).memory(over);
    const result = {
      ...round,
      resent: producer.resent - before,
      stall: stalls.longest,
      endedMs: performance.now() - began,
      memory,
    };
    played.push(result);
    onRound?.(result, index, rounds.length);
  }
  if (incidents) {
    stalls.writeOff(performance.now());
    const hasAll = () => Object.values(ledger.missing()).every((count) => count === 0);
    const replayed = startReplay(rig).succeeded();
    await watch(
      'the last replay',
      replayed.then(() => drain(rig, hasAll)),
    );
  }

  // With the workers gone, nothing more can reach a sink.
  await Promise.all(rig.workers.map((worker) => worker.stop()));
  await collect();
  const audits: Audit[] = [];
  for (const sink of rig.release.tables)
    audits.push(await (source.isStream ? auditTable : auditView)(google, sink, messages));
  let flawed = 0;
  for (let number = 0; number < messages; number++) if (flawOf(number)) flawed++;
  return {
    messages,
    seed,
    seconds: Math.round((performance.now() - began) / 1000),
    lost: ledger.missing(),
    audits,
    altered: ledger.altered,
    flawed,
    parked: await producer.ready(source.parked),
    outOfOrder: ledger.outOfOrder,
    longestStallMs: Math.max(...played.map(({ stall }) => stall.ms)),
    faults: byFault(played, ledger),
    memory: summariseMemory(played.filter(({ to }) => to > messages / 2).map(({ memory }) => memory)),
    journals: source.isStream ? await measureJournals(rig) : undefined,
    ownPeakMib: Math.round(process.resourceUsage().maxRSS / 1024),
  };
}

async function play(rig: Rig, round: Round, ledger: Ledger, stalls: Stalls): Promise<void> {
  let inject = () => {};
  const fault = new Promise<void>((resolve) => (inject = resolve)).then(() => INJECTIONS[round.fault](rig, round));
  const perSecond = (round.to - round.from) / SHORTEST_ROUND_SECONDS;
  await Promise.all([fault, rig.producer.publish(round, perSecond, (number) => number === round.injectAt && inject())]);
  for (const sink of rig.release.tables) ledger.sinks.add(sink);
  const hasAll = () => stalls.waiting().length === 0;
  // A new table has the whole stream to read, so only a stall limits this wait.
  while (!hasAll() && (stalls.currentMs < LOST_AFTER_MS || !(await rig.isEmpty().catch(() => false))))
    await sleep(POLL_MS, undefined, { signal: rig.over });
  await drain(rig, hasAll);
  await rig.whole();
}

async function drain(rig: Rig, hasAll: () => boolean): Promise<void> {
  let busyAt = performance.now();
  async function drained(): Promise<boolean> {
    if (await rig.isEmpty()) return hasAll() || performance.now() - busyAt > LOST_AFTER_MS;
    busyAt = performance.now();
    return false;
  }
  await waitFor('the queue to drain', drained, rig.over);
}

function byFault(played: Played[], ledger: Ledger): FaultReport[] {
  const sum = (counts: number[]) => counts.reduce((total, count) => total + count, 0);
  return (Object.keys(INJECTIONS) as Round['fault'][]).flatMap((fault) => {
    const rounds = played.filter((round) => round.fault === fault);
    if (rounds.length === 0) return [];
    const duplicates = rounds.map((round) => ledger.duplicates(round));
    return {
      fault,
      times: rounds.length,
      duplicates: perSink((sink) => sum(duplicates.map((each) => each[sink]))),
      resent: sum(rounds.map(({ resent }) => resent)),
      longestStallMs: Math.max(...rounds.map(({ stall }) => stall.ms)),
    };
  });
}
