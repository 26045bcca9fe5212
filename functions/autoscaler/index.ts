// The deployed function. The framework finds the handler by this export's name.
import { systemClock } from '../../lib/clock.ts';
import { loadServiceConfig } from '../../lib/config/deployed.ts';
import { UserError } from '../../lib/errors.ts';
import { createLog } from '../../lib/telemetry/log.ts';
import { Autoscaler } from './autoscaler.ts';
import { createHandler } from './handler.ts';

const log = createLog();

/**
 * Runs on import, so that a revision with a bad config or secret never starts and the one before it stays. Google's
 * buildpack may import this file too, with no config, to fill a compile cache; it goes on if that fails.
 */
async function createAutoscaler(): Promise<Autoscaler> {
  try {
    const context = { log, env: process.env, clock: systemClock };
    return new Autoscaler(await loadServiceConfig(undefined, context, { withBundle: false }), context);
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    log.error(`The autoscaler cannot start. ${error.message}`);
    // The framework would report a thrown error as a likely syntax error.
    process.exit(1);
  }
}

export const autoscaler = createHandler(await createAutoscaler(), log);
