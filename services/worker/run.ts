import { systemClock } from '../../lib/clock.ts';
import { loadServiceConfig } from '../../lib/config/deployed.ts';
import { createLog } from '../../lib/telemetry/log.ts';
import { runService } from '../service.ts';

export async function runWorker(configFile: string | undefined): Promise<never> {
  const context = { env: process.env, clock: systemClock, log: createLog() };
  const config = await loadServiceConfig(configFile, context, { withBundle: true });
  // After the config, so that a bad one is reported without the wait for Google's clients to load.
  return runService('worker', async (log) => (await import('./worker.ts')).startWorker(config, log, process.env));
}
