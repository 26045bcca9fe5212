// A long-running part of Millrace as a process: its signals, its crashes and its exit code.
import { systemClock } from '../lib/clock.ts';
import { describe } from '../lib/errors.ts';
import { createLog, type Log } from '../lib/telemetry/log.ts';

/** Whatever hangs, the process is gone by then. What it has not acked goes back to the queue. */
const EXIT_MS = 7600;

export async function runService(
  name: string,
  start: (log: Log) => Promise<{ stop(): Promise<void> }>,
): Promise<never> {
  const log = createLog();
  // An error's other fields may hold a request, and so a body or a password.
  process.on('uncaughtException', (error) => {
    log.error(`The ${name} crashed, and its messages go back to the queue. ${error?.stack ?? describe(error)}`);
    process.exit(1);
  });
  const signal = new Promise<string>((resolve) => process.on('SIGTERM', resolve).on('SIGINT', resolve));
  const service = await start(log);
  log.info(`Stopping on ${await signal}.`);
  await systemClock.within(EXIT_MS, service.stop());
  log.info('Stopped.');
  process.exit(0);
}
