// Reads an object from Cloud Storage: Google's own, or the URL in STORAGE_EMULATOR_HOST with no credentials.
import type { Clock } from '../clock.ts';
import { codeOf, UserError } from '../errors.ts';
import type { Log } from '../telemetry/log.ts';
import { emulatorUrl, googleUrl, restClient } from './rest.ts';

const ATTEMPT_MS = 20_000;
const PAUSE_MS = 2000;
/** A new instance may wait over a minute for its network, and a new grant as long. Cloud Run allows 240 s for a start. */
const PATIENCE_MS = 200_000;

const FIXES: Record<string, string> = {
  403: 'Run terraform apply, which grants roles/storage.objectViewer on its bucket.',
  404: 'Run terraform apply, which uploads it again.',
};
const NETWORK_FIX = 'With network.all_traffic, the subnetwork needs Private Google Access.';

export interface StorageContext {
  env: NodeJS.ProcessEnv;
  clock: Clock;
  log: Log;
}

/** Tries again for as long as an instance may take to start. Then it throws a `UserError`. */
export async function downloadText(bucket: string, object: string, { env, clock, log }: StorageContext) {
  const emulator = emulatorUrl('STORAGE_EMULATOR_HOST', env);
  const path = `/storage/v1/b/${encodeURIComponent(bucket)}/o/${encodeURIComponent(object)}?alt=media`;
  const url = (emulator ?? googleUrl('storage')) + path;
  const giveUpAt = clock.monotonic() + PATIENCE_MS;
  for (;;) {
    try {
      const { data } = await clock.deadline(ATTEMPT_MS, (signal) =>
        restClient(emulator).request<string>({ url, responseType: 'text', signal }),
      );
      return data;
    } catch (error) {
      // The error's own text is left out, since one about signing in may quote a key file.
      const cause = String((error as { status?: number }).status ?? codeOf(error) ?? 'no credentials');
      const problem = `Cannot read gs://${bucket}/${object} (${cause}).`;
      const fix = FIXES[cause] ?? NETWORK_FIX;
      if (cause === '404' || clock.monotonic() > giveUpAt) throw new UserError(`${problem} ${fix}`);
      log.warn(`${problem} Trying again.`);
      await clock.pause(PAUSE_MS);
    }
  }
}
