// The config's `evolve`, and the column that it gives a table.
import * as z from 'zod';
import { oneOrList } from '../../../config/parts.ts';
import { parsePath } from '../../../decode/path.ts';
import type { ColumnConfig } from '../columns/config.ts';

export const PENDING_COLUMN = 'pending_fields';
/** A row lists no more of its gaps. A backfill finds the rest in the body. */
export const MAX_PENDING = 20;
export const PENDING: ColumnConfig = {
  type: 'STRING',
  mode: 'REPEATED',
  description: "The body's fields that had no column when Millrace wrote this row.",
};

/** `pending_fields` writes an array's elements as `items[].price`, so that form is taken too. */
const parseExcluded = (text: string) => parsePath(text.replace(/\[\](?=$|[.[])/g, ''));

const excludedPath = z.string().superRefine((text, context) => {
  const path = parseExcluded(text);
  if ('error' in path || path.root === 'headers' || path.steps.length === 0 || /\[\d+\]/.test(text)) {
    const message = 'must be a path in the body with no position, such as customer.email, items.note or *.token';
    context.addIssue({ code: 'custom', message });
  }
});

const settings = z.strictObject({
  exclude: oneOrList(excludedPath, 0)
    .default([])
    .describe('Paths that get no column, such as `customer.email`. A `*` stands for any one key.'),
  // https://cloud.google.com/bigquery/quotas#standard_tables
  max_columns: z
    .int()
    .min(20)
    .max(10_000)
    .default(1000)
    .describe("The most columns that a table may grow to, standard ones and records' fields included."),
  max_changes_per_hour: z
    .int()
    .min(1)
    .default(60)
    .describe('How often all workers together may add columns to one table.'),
});

export const evolve = z.union([settings, z.boolean()], 'must be true, false, or a section with keys such as exclude');

/** Each is a list of keys in lower case, where `*` is any key. */
export type Exclusions = readonly (readonly string[])[];

export interface Evolve {
  excluded: Exclusions;
  maxColumns: number;
  maxChangesPerHour: number;
}

/** Undefined if the table does not evolve. */
export function evolveOf({ evolve: given }: { evolve?: z.output<typeof evolve> | undefined }): Evolve | undefined {
  if (!given) return undefined;
  const { exclude, max_columns, max_changes_per_hour } = given === true ? settings.parse({}) : given;
  const paths = exclude.map(parseExcluded).filter((path) => 'steps' in path);
  return {
    excluded: paths.map(({ steps }) => steps.map(({ key }) => key.toLowerCase())),
    maxColumns: max_columns,
    maxChangesPerHour: max_changes_per_hour,
  };
}
