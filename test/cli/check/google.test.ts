import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { status } from '@grpc/grpc-js';
import { CheckAccess, identify } from '../../../cli/check/google-access.ts';
import { checkTable } from '../../../lib/sinks/bigquery/check.ts';
import { checkShape } from '../../../lib/sinks/bigquery/check-schema.ts';
import { STANDARD_COLUMNS } from '../../../lib/sinks/bigquery/table.ts';
import { SINK_EMULATORS } from '../../../lib/sinks/index.ts';
import { checkTopic } from '../../../lib/sinks/pubsub/check.ts';
import { startGoogle } from '../../../local/google/index.ts';
import { tempFolder } from '../../../local/processes.ts';
import { at, one, wordsOf } from './support.ts';

process.env.METADATA_SERVER_DETECTION = 'none';
const google = await startGoogle();
after(() => google.close());
const access = new CheckAccess('p', google.env, SINK_EMULATORS);
const checkSink = (data, pipeline = {}) => checkTopic(access, data, [{ path: [], data, pipeline }]);
const PUBLISHER = ['pubsub.topics.publish'];

const TOPICS = [
  ['with a subscription is fine', { subscriptions: ['s'] }, /^ok .*has a subscription/, 0],
  ['that discards messages is an error', {}, /^error .*discards every message/, 1],
  ['with only retention is a warning', { retentionSeconds: 600 }, /^warning .*for 600 s/, 0],
  [
    'passes with only the publisher role',
    { permissions: PUBLISHER },
    /^warning .*Could not check that it exists.*not authorized/,
    0,
  ],
  ['that cannot be read is not said to exist', { permissions: PUBLISHER }, /^ok [^:]*: IAM lets/, 0],
  ['that may not be published to is an error', { permissions: [] }, /^error .*may not publish/, 1],
  ['that is missing is an error', undefined, /^error .*does not exist/, 1],
];
for (const [index, [title, options, expected, errors]] of TOPICS.entries()) {
  test(`a topic ${title}`, async () => {
    const topic = `topic-${index}`;
    if (options) google.pubsub.createTopic('p', topic, options);
    const findings = await checkSink({ topic });
    one(findings, expected);
    assert.equal(at(findings, 'error').length, errors);
    if (options) assert.deepEqual(google.pubsub.messages('p', topic), []);
  });
}

test('a subscription that the config lists is looked for, and the advice creates it as Terraform would', async () => {
  google.pubsub.createTopic('p', 'bus', { subscriptions: ['audit'] });
  const findings = await checkSink({ topic: 'bus', subscriptions: ['audit', 'billing'], ordering_key: 'id' });
  assert.deepEqual(wordsOf(one(findings, /^warning .*lacks the subscription billing/).command).slice(3, -1), [
    'create',
    'billing',
    '--topic=bus',
    '--expiration-period=never',
    '--message-retention-duration=31d',
    '--enable-message-ordering',
  ]);
  const advice = async (pipeline) =>
    one(await checkSink({ topic: 'bus', subscriptions: 'billing' }, pipeline), /lacks/).command;
  assert.match(await advice({ transform: 'key.js', rabbitmq: { stream: 'ledger' } }), /--enable-message-ordering/);
  assert.doesNotMatch(await advice({ transform: 'key.js', rabbitmq: { queue: 'ledger' } }), /ordering/);
});

test('a call that a server lacks is "could not check", and an outage is an error', async (t) => {
  t.after(() => google.pubsub.faults.clear());
  google.pubsub.faults.set({ fail: status.UNIMPLEMENTED });
  assert.equal(one(await checkSink({ topic: 'any' }), /./).level, 'warning');
  google.pubsub.faults.set({ fail: status.UNAVAILABLE });
  one(await checkSink({ topic: 'any' }), /^error .*UNAVAILABLE/);
  google.pubsub.faults.set({ fail: status.PERMISSION_DENIED, message: 'The API has not been used in project p' });
  assert.match(one(await checkSink({ topic: 'any' }), /^error/).fix, /Enable pubsub/);
});

test('beside an emulator, a service without one is skipped and no client is made', async () => {
  const target = { subject: 'topic', service: 'Pub/Sub', variable: 'PUBSUB_EMULATOR_HOST' };
  for (const variable of ['BIGQUERY_STORAGE', 'BIGQUERY', 'MONITORING', 'CLOUD_RUN']) {
    const partial = new CheckAccess('p', { [`${variable}_EMULATOR_HOST`]: google.bigquery.host }, SINK_EMULATORS);
    one(await partial.visit(target, assert.fail, assert.fail), /^warning topic: Skipped/);
    one(await partial.credentials(), /None were tried/);
  }
});

test('credentials are named by their account, and a broken key file is not quoted', async (t) => {
  const folder = tempFolder('key');
  t.after(() => folder.remove());
  const file = join(folder.path, 'key.json');
  process.env.GOOGLE_APPLICATION_CREDENTIALS = file;
  t.after(() => delete process.env.GOOGLE_APPLICATION_CREDENTIALS);
  writeFileSync(file, JSON.stringify({ type: 'service_account', client_email: 'a@p.invalid', private_key: 'hunter2' }));
  assert.match((await identify('p')).finding.message, /^Tried as a@p.invalid\./);
  writeFileSync(file, 'hunter2');
  const { finding } = await identify('p');
  assert.equal(finding.level, 'error');
  assert.doesNotMatch(JSON.stringify(finding), /hunter2/);
});

test('a table is fine once it exists and may be written to', async (t) => {
  const config = { dataset: 'd', table: 't' };
  const { command } = one(await checkTable(access, config), /^error .*: It does not exist\..*Not found: Table p:d.t/);
  assert.match(
    wordsOf(command).at(-1),
    /^CREATE TABLE `p.d.t` \(`source_payload` STRING, .*DATE\(ingested_at\) CLUSTER BY `queue`/,
  );
  await google.bigquery.createTable('p', 'd', 't', STANDARD_COLUMNS);
  assert.deepEqual(
    (await checkTable(access, config)).map(({ level }) => level),
    ['ok', 'ok'],
  );
  t.after(() => google.bigquery.faults.clear());
  google.bigquery.faults.set({ fail: status.PERMISSION_DENIED });
  const denied = one(await checkTable(access, config), /^error .*It exists, but.*Injected PERMISSION_DENIED/);
  assert.equal(denied.command, undefined);
  const detail = { type: 'google.rpc.ErrorInfo', value: { reason: 'SERVICE_DISABLED', domain: 'googleapis.com' } };
  google.bigquery.faults.set({ fail: status.PERMISSION_DENIED, message: 'Switched off', detail });
  assert.match(one(await checkTable(access, config), /SERVICE_DISABLED.*Switched off/).fix, /^Enable bigquerystorage/);
});

test('a table needs both permissions', async () => {
  for (const [table, expected] of [
    ['get', /^error .*It exists, but these credentials lack bigquery.tables.updateData\.$/],
    ['updateData', /^error .*may not read it, or it does not exist.*TABLES_GET/],
  ]) {
    await google.bigquery.createTable('p', 'd', table, STANDARD_COLUMNS, { permissions: [`bigquery.tables.${table}`] });
    const { command } = one(await checkTable(access, { dataset: 'd', table }), expected);
    assert.ok(command.endsWith(`roles/bigquery.dataEditor p:d.${table}`), command);
  }
});

test('without the REST API, nothing is claimed about writing to a table or about why it is denied', async () => {
  const env = { ...google.env, BIGQUERY_EMULATOR_HOST: undefined };
  await google.bigquery.createTable('p', 'd', 'plain', STANDARD_COLUMNS);
  for (const more of [{}, { BIGQUERY_EMULATOR_HOST: `http://${google.pubsub.host}` }]) {
    const partial = new CheckAccess('p', { ...env, ...more }, SINK_EMULATORS);
    const findings = await checkTable(partial, { dataset: 'd', table: 'plain' });
    one(findings, /^ok .*: It exists\.$/);
    one(findings, /^warning .*Could not check the permission to write/);
    one(await checkTable(partial, { dataset: 'd', table: 'none' }), /^error .*may not read it, or it does not exist/);
  }
});

const shape = (fields, columns) => checkShape('p', { dataset: 'd', table: 't', columns }, fields);
const sql = (finding) => wordsOf(finding.command).at(-1).replaceAll('ALTER TABLE `p.d.t` ', '');

test("each fault of a table's standard columns comes with its SQL, and hides no other", () => {
  const findings = shape([
    { name: 'Published_At', type: 'TIMESTAMP', mode: 'REQUIRED' },
    { name: 'redelivered', type: 'INT64' },
    { name: 'headers', type: 'STRING' },
  ]);
  assert.equal(sql(one(findings, /^error .*REQUIRED/)), 'ALTER COLUMN `Published_At` DROP NOT NULL');
  assert.match(sql(one(findings, /^error .*no column for a message's body/)), /`source_payload` STRING/);
  assert.equal(
    sql(one(findings, /^warning .*is INT64, not BOOL/)),
    'RENAME COLUMN `redelivered` TO `redelivered_old`; ADD COLUMN IF NOT EXISTS `redelivered` BOOL',
  );
  assert.match(one(findings, /is INT64, not BOOL/).fix, /renames no partitioning or clustering column/);
  assert.doesNotMatch(sql(one(findings, /^warning .*lacks standard/)), /headers|published_at/);
  assert.equal(findings.length, 4);
  assert.deepEqual(at(shape([{ name: 'source_payload', type: 'STRING' }]), 'error'), []);
});

test('configured columns are compared by name in any case, by type and by nested field', () => {
  const record = { type: 'RECORD', mode: 'REPEATED', fields: { id: { type: 'INT64' } } };
  const findings = shape(
    [
      ...STANDARD_COLUMNS,
      { name: 'TEMP', type: 'DOUBLE' },
      { name: 'stay', type: 'RANGE', rangeElementType: { type: 'DATE' } },
      { name: 'count', type: 'STRING' },
      { name: 'parts', type: 'STRUCT', mode: 'REPEATED', fields: [{ name: 'sku', type: 'STRING' }] },
    ],
    {
      temp: { type: 'FLOAT64' },
      stay: { type: 'RANGE<DATE>' },
      count: { type: 'INT64' },
      parts: record,
      order: record,
    },
  );
  one(findings, /^ok .*lacks configured columns \(parts.id, order\)\. Workers add them/);
  one(findings, /^warning .*count is STRING in the table and INT64 in the config/);
  assert.equal(findings.length, 2);
});

test('a table of typed columns alone works, with a warning for each thing that parks a message', () => {
  const findings = shape([
    { name: 'id', type: 'INT64', mode: 'REQUIRED' },
    { name: 'conversion_errors', type: 'BOOL' },
  ]);
  assert.deepEqual(at(findings, 'error'), []);
  one(findings, /^warning .*no column for a message's body/);
  one(findings, /^warning .*conversion_errors is BOOL/);
  assert.equal(sql(one(findings, /^warning .*REQUIRED column \(id\)/)), 'ALTER COLUMN `id` DROP NOT NULL');
});

test('an upserted table must have the config’s primary key, in the sink’s own project', async () => {
  const columns = { id: { type: 'STRING' }, at: { type: 'INT64' } };
  const config = {
    project: 'other',
    dataset: 'keys',
    columns,
    keep_body: false,
    upsert: { key: ['id'], sequence: ['at'], max_staleness: '15m' },
  };
  const typed = Object.entries(columns).map(([name, { type }]) => ({ name, type }));
  const bodyless = STANDARD_COLUMNS.filter(({ name }) => !name.startsWith('source_payload'));
  const checked = async (table, primaryKey) => {
    await google.bigquery.createTable('other', 'keys', table, [...bodyless, ...typed], {
      primaryKey,
      maxStaleness: '0-0 0 0:15:0',
    });
    return (await checkTable(access, { ...config, table })).filter(({ level }) => level !== 'ok');
  };
  assert.deepEqual(await checked('right', ['id']), []);
  one(await checked('wrong', ['at']), /^error .*primary key is at, not id/);
  assert.match(
    one(await checked('none'), /^error .*no primary key/).command,
    /`other.keys.none` ADD PRIMARY KEY \(`id`\)/,
  );
  assert.match(
    one(await checkTable(access, { ...config, table: 'missing' }), /^error/).command,
    /PRIMARY KEY \(`id`\) NOT ENFORCED\) CLUSTER BY `id` OPTIONS \(max_staleness = INTERVAL 900 SECOND\)/,
  );
});
