// How workers reach the REST APIs that they call without a generated client.
import { GoogleAuth, PassThroughClient } from 'google-auth-library';
import { UserError } from '../errors.ts';

const SCOPE = 'https://www.googleapis.com/auth/cloud-platform';

/** It remembers a failure to sign in, so each new try needs a new one. Its errors may quote credentials. */
export type RestClient = Pick<GoogleAuth, 'request'>;

/** The URL in the variable, if it is set, with no slash at its end. */
export function emulatorUrl(variable: string, env: NodeJS.ProcessEnv): string | undefined {
  const url = env[variable];
  if (url && !(/^https?:\/\//.test(url) && URL.canParse(url))) {
    throw new UserError(`${variable} must be a URL, such as http://localhost:9050. Unset it to use Google Cloud.`);
  }
  return url?.replace(/\/+$/, '') || undefined;
}

export const googleUrl = (service: string) =>
  `https://${service}.${process.env.GOOGLE_CLOUD_UNIVERSE_DOMAIN || 'googleapis.com'}`;

/** An emulator gets no credentials. */
export function restClient(emulator: string | undefined, project?: string): RestClient {
  if (emulator) return new PassThroughClient({ transporterOptions: { noProxy: [new URL(emulator)] } });
  return new GoogleAuth({ scopes: [SCOPE], ...(project && { projectId: project }) });
}
