// Proposes a config for some samples, and reads them through it as a worker would.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after } from 'node:test';
import { propose } from '../../../cli/init/propose.ts';
import { readSamples } from '../../../cli/init/samples.ts';
import { renderConfig } from '../../../cli/init/template.ts';
import { parseConfig } from '../../../lib/config/load.ts';
import { loadFormat } from '../../../lib/decode/index.ts';
import { RowValues } from '../../../lib/sinks/bigquery/columns/fill.ts';
import { planColumns } from '../../../lib/sinks/bigquery/columns/plan.ts';
import { rabbitmqQueueKind } from '../../../lib/sources/rabbitmq-queue/kind.ts';
import { tempFolder } from '../../../local/processes.ts';
import { openEnvelope } from '../../../terminal/envelopes.ts';

export const SEED = Number(process.env.SEED ?? 1);

const folder = tempFolder('propose');
after(() => folder.remove());

export function samplesIn(text, envelopes) {
  const file = join(folder.path, 'samples.json');
  writeFileSync(file, text);
  return readSamples(file, envelopes);
}

const tableOf = (columns = {}) =>
  Object.entries(columns).map(([name, { type, mode, fields }]) => ({ name, type, mode, fields: tableOf(fields) }));

function assertFilled(planned, rows) {
  for (const [index, { name, repeated, fields }] of planned.entries()) {
    const cells = rows.map((row) => row[index]).filter((cell) => cell !== undefined);
    assert.ok(cells.length > 0, `${name} is never filled`);
    assertFilled(fields, repeated ? cells.flat() : cells);
  }
}

/** The columns as loaded from the config's text, once each has been seen to fill from these lines without an error. */
export async function proposed(lines, envelopes) {
  const { objects, format } = await samplesIn(lines.join('\n'), envelopes);
  const { columns: draft, notes } = propose(objects);
  const settings = { schema: 's', project: 'a', region: 'us-east1', source: rabbitmqQueueKind, queue: 'events' };
  const text = renderConfig({ ...settings, format, columns: draft });
  const { decode, bigquery } = parseConfig(text, 'config', { RABBITMQ_URL: 'amqp://a' }).pipelines.events;
  const { columns = {} } = bigquery;
  const planned = planColumns(tableOf(columns), columns).columns;
  const decoder = await loadFormat(decode);
  function read(json) {
    const line = { number: 1, bytes: Buffer.from(json) };
    const { bytes: body, ...metadata } = envelopes ? openEnvelope(line, 'f') : line;
    const { cells, errors } = new RowValues(planned, { ...metadata, body, format: decoder });
    assert.equal(errors, undefined);
    return cells;
  }
  const rows = lines.map(read);
  assertFilled(planned, rows);
  const types = Object.fromEntries(
    Object.entries(columns).map(([name, { mode, type }]) => [name, mode === 'REPEATED' ? `${mode} ${type}` : type]),
  );
  return { columns, types, rows, notes, read };
}
