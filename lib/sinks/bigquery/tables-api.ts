// The workers' calls on BigQuery's REST API. Its client is avoided: it is slow to load, and it rewrites `{{projectId}}`
// in any text that it sends, such as the description of a column that must go back as it was read.
import { UserError } from '../../errors.ts';
import { emulatorUrl, googleUrl, type RestClient, restClient } from '../../google/rest.ts';
import type { TableField } from './schema.ts';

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

export class TablesApi {
  readonly url: string;
  readonly #auth: RestClient;

  /** Throws a UserError if the environment leaves no API that may be called. */
  constructor(project: string, env: NodeJS.ProcessEnv) {
    const emulator = emulatorUrl('BIGQUERY_EMULATOR_HOST', env);
    // Rows that go to an emulator must not change the real table of the same name.
    if (!emulator && env.BIGQUERY_STORAGE_EMULATOR_HOST) {
      throw new UserError('BIGQUERY_STORAGE_EMULATOR_HOST is set and BIGQUERY_EMULATOR_HOST is not.');
    }
    this.url = emulator ?? `${googleUrl('bigquery')}/bigquery/v2`;
    this.#auth = restClient(emulator, project);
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
