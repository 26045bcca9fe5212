// `npm run simulation -- [--minutes N] [--seed N] [--steps]`. CONTRIBUTING.md explains it.
import { randomInt } from 'node:crypto';
import { Command, InvalidArgumentError } from 'commander';
import { describeFailure } from './report.ts';
import { simulate } from './simulate.ts';

const REPORT_MS = 30_000;

const matching = (pattern: RegExp, wanted: string) => (text: string) => {
  if (pattern.test(text)) return Number(text);
  throw new InvalidArgumentError(`Give ${wanted}.`);
};

const options = new Command('npm run simulation --')
  .description('Runs real workers against a simulated broker and sinks, and stops at the first broken promise.')
  .option('--minutes <N>', 'run one seed after another for this long (default: 1)', matching(/^\d*\.?\d+$/, 'a number'))
  .option(
    '--seed <N>',
    'run only this seed, or with --minutes, start at it',
    matching(/^\d{1,9}$/, 'up to nine digits'),
  )
  .option('--steps', 'print what happens in each run')
  .parse()
  .opts<{ minutes?: number; seed?: number; steps?: true }>();

const { seed: first = randomInt(900_000_000), minutes = options.seed === undefined ? 1 : 0 } = options;
const began = performance.now();
let [seed, simulatedMs, reportedAt] = [first, 0, began];

for (; ; seed++) {
  const result = await simulate(seed, options.steps && console.log);
  if (result.failure) {
    console.error(describeFailure(result));
    process.exitCode = 1;
    break;
  }
  simulatedMs += result.simulatedMs;
  const now = performance.now();
  const isOver = now - began >= minutes * 60_000;
  if (isOver || now - reportedAt >= REPORT_MS) {
    reportedAt = now;
    const seeds = seed === first ? `Seed ${seed}, with the digest ${result.digest},` : `Seeds ${first} to ${seed}`;
    const took = `${Math.round(simulatedMs / 1000)} simulated seconds in ${((now - began) / 1000).toFixed(1)}`;
    console.log(`${seeds} kept every promise: ${took}.`);
  }
  if (isOver) break;
}
