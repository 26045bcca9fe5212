// One attempt to give a table its columns: read it, extend its schema, and patch it if nobody else has changed it since.
import { excerpt } from '../../google/errors.ts';
import { extendSchema, type WantedColumns } from './schema.ts';
import type { TableAnswer, TablesApi } from './tables-api.ts';

/** Why columns have not been added. It is safe to log. */
export interface Obstacle {
  /** A clause that follows "since". */
  cause: string;
  fix: string;
  details?: string | undefined;
}

export type Attempt =
  /** The table has them all. `added` is empty if it had them already. */
  | { kind: 'done'; added: string[] }
  /** `failed` may pass by itself, and the patch may even have landed. `refused` lasts until somebody acts. */
  | ({ kind: 'failed' | 'refused' } & Obstacle)
  /** BigQuery says this of a lost race too. `schema` is the one that the patch began from, as JSON. */
  | ({ kind: 'invalid'; schema: string } & Obstacle);

export const BY_HAND = 'set add_columns: false and run `millrace check`, which says how to add them by hand';

/** A stale etag, a table that is being created again, and the usual reasons to try again. */
const PASSING_STATUSES = [401, 404, 408, 409, 412, 429, 500, 502, 503, 504];

/** Rejects if a call gets no answer. */
export async function addColumns(
  api: TablesApi,
  path: string,
  wanted: WantedColumns,
  signal: AbortSignal,
): Promise<Attempt> {
  const read = await api.call({ method: 'GET', path }, signal);
  const { etag, schema } = read.data;
  // With no etag this is no table, and a patch could undo somebody's change.
  if (read.status !== 200 || !etag) return classify(read, '');
  const { fields, added } = extendSchema(schema?.fields ?? [], wanted);
  if (added.length === 0) return { kind: 'done', added };

  // A patch replaces a list whole, so every field goes back, with whatever properties it came with.
  const data = { schema: { ...schema, fields } };
  const patched = await api.call({ method: 'PATCH', path, headers: { 'If-Match': etag }, data }, signal);
  return patched.status === 200 ? { kind: 'done', added } : classify(patched, JSON.stringify(schema ?? {}));
}

function classify({ status, data: { error } }: TableAnswer, schema: string): Attempt {
  const reason = error?.errors?.[0]?.reason;
  const details = error?.message && excerpt(String(error.message));
  const cause = `BigQuery's REST API answers ${status}${reason ? ` (${excerpt(String(reason))})` : ''}`;
  if (PASSING_STATUSES.includes(status) || reason === 'rateLimitExceeded') {
    return { kind: 'failed', cause, fix: 'Trying again.', details };
  }
  if (reason === 'accessDenied') {
    const fix = `Grant roles/bigquery.dataEditor on the table, or ${BY_HAND}.`;
    return { kind: 'refused', cause: 'the worker lacks bigquery.tables.update on the table', fix, details };
  }
  if (reason !== 'invalid') {
    return { kind: 'refused', cause, fix: `Remove the cause in the details, or ${BY_HAND}.`, details };
  }
  if (/^Too many (columns|total leaf fields)/i.test(details ?? '')) {
    const fix = 'Drop columns from the table, or remove these from the config.';
    return { kind: 'refused', cause: 'the table would have too many columns', fix, details };
  }
  return { kind: 'invalid', schema, cause, fix: `Correct the config by the details, or ${BY_HAND}.`, details };
}
