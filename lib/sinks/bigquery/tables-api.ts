// The workers' calls on BigQuery's REST API. Its client is avoided: it is slow to load, and it rewrites `{{projectId}}`
// in any text that it sends, such as the description of a column that must go back as it was read.
import { GoogleAuth, PassThroughClient } from 'google-auth-library';
import { UserError } from '../../errors.ts';
import type { TableField } from './schema.ts';

const SCOPE = 'https://www.googleapis.com/auth/cloud-platform';

/** The part of a table's resource, or of an error, that matters here. */
export interface TableBody {
  etag?: string;
  schema?: { fields?: readonly TableField[] };
  error?: { message?: string; errors?: { reason?: string }[] };
}

export interface TableRequest {
  method: 'GET' | 'PATCH';
  /** As `projects/…/datasets/…/tables/…`, with no escapes. */
  path: string;
  headers?: Record<string, string>;
  data?: TableBody;
}

export interface TableAnswer {
  status: number;
  data: TableBody;
}

/** The URL in BIGQUERY_EMULATOR_HOST, if it is set. */
export function restEmulator({ BIGQUERY_EMULATOR_HOST: url }: NodeJS.ProcessEnv): string | undefined {
  if (url && !(/^https?:\/\//.test(url) && URL.canParse(url))) {
    throw new UserError(
      'BIGQUERY_EMULATOR_HOST must be a URL, such as http://localhost:9050. Unset it to use Google Cloud.',
    );
  }
  return url || undefined;
}

export class TablesApi {
  readonly url: string;
  readonly #auth: Pick<GoogleAuth, 'request'>;

  /** Throws a UserError if the environment leaves no API that may be called. */
  constructor(project: string, env: NodeJS.ProcessEnv) {
    const emulator = restEmulator(env);
    // Rows that go to an emulator must not change the real table of the same name.
    if (!emulator && env.BIGQUERY_STORAGE_EMULATOR_HOST) {
      throw new UserError('BIGQUERY_STORAGE_EMULATOR_HOST is set and BIGQUERY_EMULATOR_HOST is not.');
    }
    const google = `https://bigquery.${process.env.GOOGLE_CLOUD_UNIVERSE_DOMAIN || 'googleapis.com'}/bigquery/v2`;
    this.url = emulator?.replace(/\/+$/, '') ?? google;
    this.#auth = emulator
      ? new PassThroughClient({ transporterOptions: { noProxy: [new URL(emulator)] } })
      : new GoogleAuth({ projectId: project, scopes: [SCOPE] });
  }

  /** One attempt. It rejects only if there is no answer, with an error that may quote credentials. */
  async call({ path, ...request }: TableRequest, signal: AbortSignal): Promise<TableAnswer> {
    const url = `${this.url}/${path.split('/').map(encodeURIComponent).join('/')}`;
    const { status, data } = await this.#auth.request<TableBody>({
      ...request,
      url,
      signal,
      validateStatus: () => true,
    });
    // A proxy on the way may answer with a page.
    return { status, data: typeof data === 'object' && data ? data : {} };
  }
}
