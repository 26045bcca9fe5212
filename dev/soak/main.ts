// `npm run soak -- [--messages N] [--seed N] [--stream] [--incidents] [--json]`. docs/performance.md explains the method.
import { Command, InvalidArgumentError, Option } from 'commander';
import { describe } from '../../lib/errors.ts';
import { INJECTIONS } from './plan.ts';
import { breaches, formatReport, inSeconds } from './report.ts';
import { type SoakOptions, soak } from './soak.ts';

/** Enough that every fault meets traffic. */
const FEWEST_MESSAGES = 5000;
/** The local BigQuery keeps every row in memory. */
const MOST_MESSAGES = 10_000_000;

const between = (least: number, most: number) => (text: string) => {
  if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
  throw new InvalidArgumentError(`Give a whole number from ${least} to ${most}.`);
};

const { json, ...options } = new Command('npm run soak --')
  .description('Sends numbered messages through three workers and a three-node queue under faults, and counts them.')
  .option('--messages <N>', 'how many to send', between(FEWEST_MESSAGES, MOST_MESSAGES), 1_000_000)
  .option('--seed <N>', 'picks the order, victims and timing of the faults', between(0, 2 ** 32 - 1), 1)
  .option('--stream', 'read four streams, with exactly_once and ordering_key')
  .option('--incidents', 'read streams too, with nodes that stay down, parking, replays and config changes')
  .addOption(
    new Option('--without <fault...>', 'leave these out, to narrow down a failure').choices(
      Object.keys(INJECTIONS).filter((fault) => fault !== 'none'),
    ),
  )
  .option('--json', 'print the report as JSON')
  .parse()
  .opts<SoakOptions & { json?: true }>();

try {
  const report = await soak({
    ...options,
    onRound: ({ fault, stall, endedMs, memory }, index, rounds) =>
      console.error(
        `Round ${index + 1} of ${rounds} (${fault}) ended at ${inSeconds(endedMs)}. Longest stall: ${inSeconds(stall.ms)} (${stall.where}). ` +
          `First worker: ${memory.residentMib.toFixed(0)} MiB resident, ${memory.liveMib.toFixed(1)} live.`,
      ),
  });
  console.log(json ? JSON.stringify(report, null, 2) : formatReport(report));
  const broken = breaches(report);
  if (broken.length > 0) throw new Error(broken.join(', '));
} catch (error) {
  console.error(`The soak failed, with seed ${options.seed}: ${describe(error)}`);
  process.exitCode = 1;
}
