import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { CheckAccess } from '../../../cli/check/google-access.ts';
import { checkTable } from '../../../lib/sinks/bigquery/check.ts';
import { checkColumns } from '../../../lib/sinks/bigquery/check-columns.ts';
import { checkStaleness } from '../../../lib/sinks/bigquery/check-staleness.ts';
import { STANDARD_COLUMNS } from '../../../lib/sinks/bigquery/table.ts';
import { SINK_EMULATORS } from '../../../lib/sinks/index.ts';
import { startBigQuery } from '../../../local/google/bigquery/server.ts';
import { one, wordsOf } from './support.ts';

const server = await startBigQuery();
after(() => server.close());
const env = { BIGQUERY_STORAGE_EMULATOR_HOST: server.host, BIGQUERY_EMULATOR_HOST: server.restUrl };
const access = new CheckAccess('p', env, SINK_EMULATORS);
const columns = {
  place: { type: 'RECORD', fields: { city: { type: 'STRING' }, zip: { type: 'STRING' } } },
  order: { type: 'RECORD', mode: 'REPEATED', fields: { id: { type: 'INT64' } } },
};
const PLACE = { name: 'place', type: 'RECORD', fields: [{ name: 'city', type: 'STRING' }] };
await server.createTable('p', 'd', 't', [...STANDARD_COLUMNS, PLACE]);
const check = (more) => checkTable(access, { dataset: 'd', table: 't', columns, ...more });

test('columns that workers will add are no fault, and the check adds none', async () => {
  const findings = await check({ keep_body: false });
  one(findings, /^ok .*\(place.zip, order\)\. Workers add them/);
  assert.deepEqual(
    findings.filter(({ level, command }) => level !== 'ok' || command),
    [],
  );
  assert.ok(server.restFaults.calls.every(({ method }) => method === 'get'));
});

test('the permission to update is needed only while a column is missing', async (t) => {
  server.setPermissions('p', 'd', 't', ['bigquery.tables.get', 'bigquery.tables.updateData']);
  t.after(() => server.setPermissions('p', 'd', 't', undefined));
  const { command } = one(await check(), /^error .*lack bigquery.tables.update, which workers need/);
  assert.match(command, /roles\/bigquery.dataEditor p:d.t$/);
  assert.ok((await check({ columns: undefined })).every(({ level }) => level === 'ok'));
});

test('with add_columns: false, each missing column comes with the way to add it', async () => {
  const findings = await check({ add_columns: false });
  assert.equal(
    wordsOf(one(findings, /^error .*\(order\), and add_columns is false/).command).at(-1),
    'ALTER TABLE `p.d.t` ADD COLUMN IF NOT EXISTS `order` ARRAY<STRUCT<`id` INT64>>',
  );
  const { fix, command } = one(findings, /^error .*\(place.zip\)/);
  assert.match(`${fix} ${command}`, /bq update p:d.t schema.json.*bq show --schema .* p:d.t > schema.json$/);
});

test('a table with no room for the columns is an error', () => {
  const fields = Array.from({ length: 9996 }, (_, n) => ({ name: `c${n}`, type: 'BOOL' }));
  const config = { dataset: 'd', table: 't', columns };
  one(checkColumns('p', config, fields), /^error .*more than BigQuery's 10000/);
  one(checkColumns('p', config, fields.slice(1)), /^ok /);
});

test('max_staleness is compared only if the config has it', () => {
  for (const [max_staleness, maxStaleness, expected] of [
    [undefined, '0-0 0 0:15:0', undefined],
    ['0s', undefined, undefined],
    ['1590m', '0-0 1 2:30:0', undefined],
    ['15m', undefined, 'INTERVAL 900 SECOND'],
    ['15m', '0-0 0 0:0:15', 'INTERVAL 900 SECOND'],
    ['0s', '0-1 0 0:0:0', 'NULL'],
  ]) {
    const config = { dataset: 'd', table: 't', upsert: { key: [], max_staleness } };
    const [finding] = checkStaleness('p', config, { maxStaleness });
    assert.equal(finding && /max_staleness = (.*)\)/.exec(finding.command)[1], expected);
  }
});
