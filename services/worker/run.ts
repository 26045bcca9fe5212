import { loadConfig } from '../../lib/config/load.ts';
import { runService } from '../service.ts';
import { limitYoungGeneration } from './young-generation.ts';

export async function runWorker(configFile: string | undefined): Promise<never> {
  const config = loadConfig(configFile);
  limitYoungGeneration();
  // After the config, so that a bad one is reported without the wait for Google's clients to load.
  return runService('worker', async (log) => (await import('./worker.ts')).startWorker(config, log, process.env));
}
