// Runs the page's SQL in the local BigQuery.
import express, { type Router } from 'express';
import { describe } from '../../lib/errors.ts';
import { toText } from '../../terminal/values.ts';
import type { Google } from '../google/index.ts';

const MAX_ROWS = 200;
const MAX_CHARACTERS = 2000;

/** For a page, where a body of 10 MB would only be in the way. */
export const excerpt = (text: string) =>
  text.length > MAX_CHARACTERS ? `${text.slice(0, MAX_CHARACTERS).toWellFormed()}… (${text.length} characters)` : text;

export function serveSql(api: Router, { bigquery }: Google, project: () => string): void {
  const unreadable: express.ErrorRequestHandler = (_error, _request, response, _next) => {
    response.status(400).json({ error: 'Send JSON such as {"sql": "SELECT 1"}, of at most 1 MB.' });
  };
  api.use('/sql', express.json({ limit: '1mb', type: () => true }), unreadable);
  api.post('/sql', async ({ body }, response) => {
    try {
      const { fields, rows } = await bigquery.restQuery(String(body?.sql ?? ''), project());
      response.json({
        columns: fields.map(({ name }) => name),
        rows: rows.slice(0, MAX_ROWS).map(({ f }) => fields.map((field, i) => excerpt(toText(field, f[i]?.v ?? null)))),
        total: rows.length,
      });
    } catch (error) {
      // A mistake in the SQL is an answer, and a browser would log any other status as a fault of the page.
      response.json({ error: describe(error) });
    }
  });
}
