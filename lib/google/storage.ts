// Reads an object from Cloud Storage: Google's own, or the URL in STORAGE_EMULATOR_HOST with no credentials.
import { GoogleAuth, PassThroughClient } from 'google-auth-library';
import type { Clock } from '../clock.ts';
import { codeOf, UserError } from '../errors.ts';
import type { Log } from '../telemetry/log.ts';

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
  const emulator = env.STORAGE_EMULATOR_HOST;
  if (emulator && !(/^https?:\/\//.test(emulator) && URL.canParse(emulator))) {
    throw new UserError(
      'STORAGE_EMULATOR_HOST must be a URL, such as http://localhost:4443. Unset it to use Google Cloud.',
    );
  }
  const path = `/storage/v1/b/${encodeURIComponent(bucket)}/o/${encodeURIComponent(object)}?alt=media`;
  const url = new URL(path, emulator || 'https://storage.googleapis.com');
  const giveUpAt = clock.monotonic() + PATIENCE_MS;
  for (;;) {
    // A new one each time, since a client remembers that it found no credentials.
    const client = emulator
      ? new PassThroughClient()
      : new GoogleAuth({ scopes: 'https://www.googleapis.com/auth/devstorage.read_only' });
    try {
      const { data } = await clock.deadline(ATTEMPT_MS, (signal) =>
        client.request<string>({ url, responseType: 'text', signal }),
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
