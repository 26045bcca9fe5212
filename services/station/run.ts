import { loadStationConfig } from '../../lib/config/load.ts';
import { runService } from '../service.ts';
import { startStation } from './station.ts';

export async function runStation(configFile: string | undefined): Promise<never> {
  const config = loadStationConfig(configFile);
  return runService('station', (log) => startStation(config, log, process.env));
}
