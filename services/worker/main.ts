// The image's entry. Its config is the one that MILLRACE_DEPLOYMENT names, or the text in MILLRACE_CONFIG.
import { describe, UserError } from '../../lib/errors.ts';
import { createLog } from '../../lib/telemetry/log.ts';
import { runWorker } from './run.ts';

try {
  await runWorker(undefined);
} catch (error) {
  // As JSON, so that Cloud Logging shows one entry with a severity.
  const crashed = error instanceof Error && !(error instanceof UserError);
  createLog().error(`The worker cannot start. ${crashed ? error.stack : describe(error)}`);
  process.exit(1);
}
