// Compares a table's schema with what the worker fills and what the config asks for.

import { about, type Finding } from '../../config/findings.ts';
import type { ColumnConfig } from './columns/config.ts';
import type { BigqueryConfig } from './config.ts';
import { alterTable, defineColumn, repeat } from './ddl.ts';
import { addedColumns } from './definition.ts';
import { type TableField as Field, ONLY_METADATA, planLayout, typeName } from './layout.ts';
import { STANDARD_COLUMNS } from './table.ts';
import { UnfitTable } from './unfit-table.ts';

type Columns = [name: string, column: ColumnConfig][];

const STANDARD: Columns = STANDARD_COLUMNS.map((column) => [column.name, column]);

// The Storage API's schema does not say which columns partition or cluster a table, so every rename gets this caveat.
const NO_RENAME =
  'BigQuery renames no partitioning or clustering column: for one of those, copy the rows to a new table.';

const named = (fields: readonly Field[], name: string) =>
  fields.find((field) => field.name?.toLowerCase() === name.toLowerCase());
const relaxed = (field: Field): Field => (field.mode === 'REQUIRED' ? { ...field, mode: 'NULLABLE' } : field);
const namesOf = (columns: Columns) => columns.map(([name]) => name).join(', ');
const typeOf = (field: Field) => repeat(typeName(field), field.mode);

export function checkShape(project: string, config: BigqueryConfig, fields: readonly Field[]): Finding[] {
  const { dataset, table } = config;
  const say = about(`table ${dataset}.${table}`);
  const alter = (...changes: string[]) => alterTable(project, config, ...changes);
  const add = (missing: Columns) =>
    missing.map((column) => `ADD COLUMN IF NOT EXISTS ${defineColumn(column)}`).join(', ');
  // BigQuery can only widen a column's type, so any other change needs a new column.
  const replace = (column: Columns[number]) =>
    alter(`RENAME COLUMN \`${column[0]}\` TO \`${column[0]}_old\``, add([column]));
  const allowNull = (some: Field[]) =>
    alter(some.map(({ name }) => `ALTER COLUMN \`${name}\` DROP NOT NULL`).join(', '));
  const findings: Finding[] = [];

  // The worker's `planLayout` stops at the first fault. So each column is planned on its own, to find
  // them all. A plan needs a body column, and ignores conversion_errors unless it also has a typed column.
  const typed = fields.filter(({ name }) => !named(STANDARD_COLUMNS, name ?? ''));
  const plan = (field: Field) => {
    const body = field.name?.toLowerCase() === 'source_payload' ? 'source_payload_bytes' : 'source_payload';
    return tryLayout([
      field,
      { name: body, type: 'BYTES', mode: 'NULLABLE' },
      ...typed
        .slice(0, 1)
        .filter((each) => each !== field)
        .map(relaxed),
    ]);
  };
  const required = fields.filter((field) => plan(field) instanceof UnfitTable);
  if (required.length > 0) {
    const names = required.map(({ name }) => name);
    findings.push(
      say.error(
        `It has REQUIRED columns that the worker cannot fill (${names.join(', ')}), so no row can be stored.`,
        'Make them NULLABLE:',
        allowNull(required),
      ),
    );
  }
  const bodies = STANDARD.filter(([name]) => name.startsWith('source_payload'));
  const whole = tryLayout(fields.map(relaxed));
  const absent = bodies.filter(([name]) => !named(fields, name));
  const addBodies = absent.length > 0 ? alter(add(absent)) : undefined;
  if (config.keep_body === false) {
    if (typed.length === 0) findings.push(say.warning(`${ONLY_METADATA}.`, 'Add columns, or remove keep_body.'));
  } else if (whole instanceof UnfitTable) {
    findings.push(say.error(`It ${whole.message}.`, whole.fix, addBodies));
  } else if (!whole.payload && !whole.payloadBytes) {
    const message = "It has no column for a message's body, so a message is parked unless the columns take all of it.";
    findings.push(say.warning(message, 'Add a STRING column named source_payload.', addBodies));
  }
  const strict = typed.filter(
    (field) => field.mode === 'REQUIRED' && !field.defaultValueExpression && !required.includes(field),
  );
  if (strict.length > 0) {
    const message = `A message with no value for a REQUIRED column (${strict.map(({ name }) => name).join(', ')}) is parked.`;
    findings.push(say.warning(message, 'Make them NULLABLE:', allowNull(strict)));
  }

  for (const column of STANDARD) {
    const field = named(fields, column[0]);
    if (!field || typeOf(field) === column[1].type) continue;
    const layout = plan(relaxed(field));
    const [warning] = layout instanceof UnfitTable ? [] : layout.warnings;
    if (warning)
      findings.push(
        say.warning(`${warning}.`, `${NO_RENAME} Otherwise set it aside, and add a new one:`, replace(column)),
      );
  }
  const needed = STANDARD.filter((column) => config.keep_body !== false || !bodies.includes(column));
  const lacking = needed.filter(([name]) => !named(fields, name));
  if (lacking.length > 0) {
    const parks =
      config.keep_body === false || named(fields, 'source_payload_bytes')
        ? ''
        : ' A body that source_payload cannot hold is parked.';
    findings.push(
      say.warning(`It lacks standard columns: ${namesOf(lacking)}.${parks}`, 'Add them:', alter(add(lacking))),
    );
  }

  const configured = Object.entries(addedColumns(config));
  const missing = configured.filter(([name]) => !named(fields, name));
  if (missing.length > 0) {
    const message = `It lacks configured columns, so their values are not delivered: ${namesOf(missing)}.`;
    findings.push(say.error(message, 'Apply Terraform, or add them:', alter(add(missing))));
  }
  for (const column of configured) {
    const field = named(fields, column[0]);
    const found = field ? differences(column, field) : [];
    if (found.length === 0) continue;
    const fix = `Correct the config, or replace the column. ${NO_RENAME} Otherwise set it aside, and add a new one:`;
    findings.push(say.warning(`${found.join('; ')}. The table decides.`, fix, replace(column)));
  }
  return findings.length > 0 ? findings : [say.ok('It has every standard and configured column.')];
}

function tryLayout(fields: readonly Field[]) {
  try {
    return planLayout(fields);
  } catch (error) {
    if (error instanceof UnfitTable) return error;
    throw error;
  }
}

function differences([path, column]: Columns[number], field: Field): string[] {
  const wanted = repeat(column.type, column.mode);
  if (typeOf(field) !== wanted) return [`${path} is ${typeOf(field)} in the table and ${wanted} in the config`];
  return Object.entries(column.fields ?? {}).flatMap(([name, inner]) => {
    const found = named(field.fields ?? [], name);
    return found ? differences([`${path}.${name}`, inner], found) : `${path}.${name} is not in the table`;
  });
}
