// Typed columns.
import * as z from 'zod';
import { isMap } from '../../../config/faults.ts';
import { valuePath } from '../../../config/parts.ts';
import spellings from '../column-types.json' with { type: 'json' };
import standardColumns from '../standard-columns.json' with { type: 'json' };
import { takesUnit } from './convert.ts';
import { UNITS, type Unit } from './epochs.ts';

/** As many as terraform/bigquery-fit.tf compares. A top-level column is at level 1. */
export const MAX_LEVELS = 4;
// BigQuery's own rules.
export const MAX_DESCRIPTION = 1024;
const RESERVED_PREFIX =
  /^(_TABLE_|_FILE_|_PARTITION|_ROW_TIMESTAMP|__ROOT__|_COLIDENTIFIER|_CHANGE_(SEQUENCE_NUMBER|TYPE|TIMESTAMP))/i;

const TYPE_BY_SPELLING = new Map(Object.entries(spellings));
const TYPES = [...new Set(TYPE_BY_SPELLING.values())];

export interface ColumnConfig {
  /** The standard name, even if the file has an alias such as INTEGER. */
  type: string;
  from?: string | undefined;
  unit?: Unit | undefined;
  mode: 'NULLABLE' | 'REPEATED';
  description?: string | undefined;
  fields?: Record<string, ColumnConfig> | undefined;
}

const columnName = z
  .string()
  .regex(
    /^[A-Za-z_]\w{0,299}$/,
    'a column name must be 1 to 300 ASCII letters, digits or underscores, with no digit first; put the original in from',
  )
  .refine((name) => !RESERVED_PREFIX.test(name), 'BigQuery reserves the start of this name; choose another');

const type = z.preprocess(
  (value) => (typeof value === 'string' && TYPE_BY_SPELLING.get(value.replaceAll(' ', '').toUpperCase())) || value,
  z.enum(TYPES, `must be one of ${TYPES.join(', ')}; for an array, add mode: REPEATED`),
);

const mode = z.preprocess(
  (value) => (typeof value === 'string' ? value.toUpperCase() : value),
  z.enum(['NULLABLE', 'REPEATED'], 'must be NULLABLE or REPEATED, since any message may lack the value'),
);

/** Built level by level, so that the limit on nesting is part of the schema. */
function columnsAt(level: number): z.ZodType<Record<string, ColumnConfig>> {
  const tooDeep = `is more than ${MAX_LEVELS} levels deep; use the type JSON for the inner part`;
  const fields = level < MAX_LEVELS ? columnsAt(level + 1) : z.never(tooDeep);
  const column = z.strictObject({
    type: type.describe('A BigQuery type, or an alias such as `INTEGER`.'),
    from: valuePath.optional().describe("Where the value is in the message. The default is the column's name."),
    unit: z
      .enum(UNITS, `must be one of ${UNITS.join(', ')}`)
      .optional()
      .describe(`What a number counts, in a column of times: ${UNITS.map((name) => `\`${name}\``).join(', ')}.`),
    mode: mode.default('NULLABLE').describe('`NULLABLE`, or `REPEATED` for an array.'),
    description: z
      .string()
      .max(MAX_DESCRIPTION, `must be at most ${MAX_DESCRIPTION} characters long`)
      .optional()
      .describe('Shown in BigQuery. Set when the column is created.'),
    fields: fields
      .optional()
      .describe(`The fields of a \`RECORD\`, written like \`columns\`, to ${MAX_LEVELS} levels in all.`),
  });
  // Zod would skip these rules once a column has a fault, and the user should see every fault in one run.
  return z.record(columnName, column).superRefine((section, context) => checkSection(section, level, context), {
    when: ({ value }) => isMap(value),
  });
}

function checkSection(section: Record<string, unknown>, level: number, context: z.RefinementCtx): void {
  const fault = (path: string[], message: string) => context.addIssue({ code: 'custom', path, message });
  const seen = new Map<string, string>();
  for (const [name, column] of Object.entries(section)) {
    const folded = name.toLowerCase();
    if (level === 1 && standardColumns.some((standard) => standard.name === folded)) {
      const fix = folded.startsWith('source_payload') ? 'with from: $ for the whole body' : 'and put this one in from';
      fault([name], `is a standard column; choose another name, ${fix}`);
    } else if (seen.has(folded)) {
      fault([name], `is the same column as ${seen.get(folded)}, since BigQuery ignores letter case; rename one`);
    }
    seen.set(folded, name);

    if (!isMap(column) || !TYPES.includes(String(column.type))) continue;
    if (column.unit !== undefined && !takesUnit(String(column.type))) {
      fault(
        [name, 'unit'],
        'only a TIMESTAMP, DATETIME, DATE, TIME or RANGE has a unit; remove it, or change the type',
      );
    } else if (column.unit === 'days' && column.type === 'TIME') {
      fault(
        [name, 'unit'],
        'a TIME counts from midnight, so it cannot be in days; use a smaller unit, or the type DATE',
      );
    }
    if (column.type === 'RECORD' && Object.keys(column.fields ?? {}).length === 0) {
      fault([name, 'fields'], 'a RECORD needs at least one field; add one, or use the type JSON');
    } else if (column.type !== 'RECORD' && column.fields !== undefined) {
      fault([name, 'fields'], 'only a RECORD has fields; remove them, or change the type');
    }
  }
}

export const columns = columnsAt(1);
