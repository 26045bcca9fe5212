import { BigQuery, type BigQueryOptions } from '@google-cloud/bigquery';
import { googleAuthLibrary } from 'google-gax';
import { emulatorUrl } from '../../google/rest.ts';

/** A row as the REST API writes it. A scalar is text, a RECORD is a row, and a REPEATED value is a list. */
export interface RestRow {
  f: { v: RestCell }[];
}
export type RestCell = string | null | RestRow | { v: RestCell }[];

/** A client for BigQuery's REST API: Google's own, or the URL in BIGQUERY_EMULATOR_HOST with no credentials. */
export function bigqueryClient(
  project: string,
  env: NodeJS.ProcessEnv = process.env,
  limits: { autoRetry?: boolean; timeout?: number } = {},
): BigQuery {
  const url = emulatorUrl('BIGQUERY_EMULATOR_HOST', env);
  const apiEndpoint = url || 'https://bigquery.googleapis.com';
  // The client's types name only the kinds of credential that a JSON file can hold, though it takes any.
  const authClient = new googleAuthLibrary.PassThroughClient() as unknown as NonNullable<BigQueryOptions['authClient']>;
  const client = new BigQuery({
    ...limits,
    projectId: project,
    apiEndpoint,
    // Without a client of its own it searches for credentials, and would send them to the emulator.
    ...(url && { authClient }),
  });
  // The constructor takes this from `process.env`, whatever it is given.
  client.baseUrl = url || `${apiEndpoint}/bigquery/v2`;
  return client;
}
