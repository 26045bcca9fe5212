import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { STANDARD_COLUMNS } from '../../lib/sinks/bigquery/table.ts';
import { ACCEPTED, BINARY, setUpBigQuery, TABLE } from '../lib/sinks/support.ts';
import { message } from '../support/messages.ts';
import { summary } from './deployment.ts';
import { setUpStorage } from './storage-rig.ts';

const DATASET = 'datasets/streaming';
const EVENTS = `${DATASET}/tables/events`;
const STORED = [DATASET, EVENTS, `${EVENTS}_deduplicated`, 'subscriptions/events', 'topics/events'];

const writer = (columns) => ({
  pubsub: { topic: 'events' },
  bigquery: { dataset: 'streaming', table: 'events', columns },
});
const nested = (levels) => ({ a: levels === 1 ? { type: 'INT64' } : { type: 'RECORD', fields: nested(levels - 1) } });

// Side by side, because the provider spends much of the time polling.
describe('storage', { concurrency: true, timeout: 600_000 }, () => {
  test('the worker fills the table that Terraform creates, and the view and function drop its copies', async (t) => {
    const { get, stored: paths, apply, destroy } = await setUpStorage(t);
    const pipelines = { one: writer({ temperature: { type: 'FLOAT' } }) };
    const writes = await apply(pipelines);
    const columns = writes.find(({ body }) => body.schema).body.schema.fields;
    const { sink, server, stored } = await setUpBigQuery(t, { columns });

    const text = message('{"temperature":21.5}', {
      id: 'a',
      exchange: 'x',
      routingKey: 'k',
      contentType: 'c',
      headers: { h: 1 },
    });
    const batch = [{ ...text, publishedAt: text.receivedAt }, message(BINARY)];
    assert.deepEqual([await sink.write(batch), await sink.write(batch)], [ACCEPTED, ACCEPTED]);
    const rows = await stored();
    const empty = columns.map(({ name }) => name).filter((name) => rows.every((row) => row[name] === null));
    assert.deepEqual(empty, []);
    for (const row of rows) {
      const errors = row.conversion_errors && Object.keys(JSON.parse(row.conversion_errors));
      assert.deepEqual([row.temperature, errors], row.message_id === 'a' ? [21.5, null] : [null, ['$body']]);
    }

    const local = (sql) => sql.replaceAll('my-project.streaming.events', TABLE.join('.'));
    await server.query(`CREATE VIEW v AS ${local(get(`${EVENTS}_deduplicated`).view.query)}`);
    const routine = get(`${DATASET}/routines/events_deduplicated_between`);
    const parameters = routine.arguments.map(({ name }) => name);
    await server.query(`CREATE MACRO f(${parameters}) AS TABLE ${local(routine.definitionBody)}`);
    await server.addColumn(...TABLE, { name: 'later', type: 'STRING' });
    for (const source of ['v', "f(DATE '1970-01-01', DATE '2999-01-01')"]) {
      const kept = await server.query(`SELECT * FROM ${source}`);
      assert.equal(kept.length, 2);
      assert.deepEqual(Object.keys(kept[0]), [...STANDARD_COLUMNS.map(({ name }) => name), 'temperature', 'later']);
    }

    await t.test('a destroy deletes the data when that is allowed', async () => {
      assert.deepEqual(await apply(pipelines, { allow_data_deletion: true }), []);
      await destroy();
      assert.deepEqual(paths(), []);
    });
  });

  test('max_staleness is set on a new table, changed and cleared, and only when it differs', async (t) => {
    const { get, apply } = await setUpStorage(t);
    const columns = { id: { type: 'STRING' }, at: { type: 'TIMESTAMP' } };
    const table = { dataset: 'streaming', table: 'events', columns };
    for (const [max_staleness, statements, stored] of [
      ['90s', 1, '0-0 0 0:1:30'],
      [undefined, 0, '0-0 0 0:1:30'],
      ['90s', 0, '0-0 0 0:1:30'],
      ['0s', 1, undefined],
    ]) {
      const writes = await apply({
        one: { bigquery: { ...table, upsert: { key: 'id', sequence: 'at', max_staleness } } },
      });
      assert.equal(writes.filter(({ method }) => method === 'bq query').length, statements);
      assert.equal(get(EVENTS).maxStaleness, stored);
    }
  });

  test('a table that is created again gets its options again', async (t) => {
    const { store, get, apply } = await setUpStorage(t);
    const columns = { id: { type: 'STRING' }, at: { type: 'TIMESTAMP' } };
    const upsert = { key: 'id', sequence: 'at', max_staleness: '90s' };
    const pipelines = { one: { bigquery: { dataset: 'streaming', table: 'events', columns, upsert } } };
    await apply(pipelines);
    store.delete(`projects/my-project/${EVENTS}`);
    await apply(pipelines);
    assert.equal(get(EVENTS).maxStaleness, '0-0 0 0:1:30');
  });

  test('a saved plan that writes a table drops no column that a worker has added since', async (t) => {
    const { folder, get, apply, plan, terraform } = await setUpStorage(t);
    await apply({ one: writer(nested(2)) });
    writeFileSync(join(folder, 'labels_override.tf'), 'provider "google" { default_labels = { team = "data" } }');
    await plan('-target=module.millrace.google_bigquery_table.this');
    get(EVENTS).schema.fields.push({ name: 'later', type: 'STRING', mode: 'NULLABLE' });
    await assert.rejects(terraform('apply', 'saved.tfplan'), /later/);
    assert.equal(get(EVENTS).schema.fields.at(-1).name, 'later');
  });

  // The one change for which the provider writes a whole table, since a module cannot ignore it without a warning.
  test("a change of the provider's default_labels keeps the columns, fields and policy tags that others added", async (t) => {
    const { folder, get, apply } = await setUpStorage(t);
    const pipelines = { one: writer(nested(2)) };
    await apply(pipelines);
    const { fields } = get(EVENTS).schema;
    fields.find(({ name }) => name === 'a').fields.push({ name: 'b', type: 'STRING', mode: 'NULLABLE' });
    fields.push({ name: 'later', type: 'STRING', mode: 'NULLABLE' });
    fields[0].policyTags = { names: ['projects/my-project/locations/eu/taxonomies/1/policyTags/2'] };
    writeFileSync(join(folder, 'labels_override.tf'), 'provider "google" { default_labels = { team = "data" } }');
    await apply(pipelines);
    assert.deepEqual(get(EVENTS).schema.fields, fields);
    assert.equal(get(EVENTS).labels.team, 'data');
  });

  test('stored data outlives every change', { concurrency: 1 }, async (t) => {
    const { store, get, stored, apply, destroy } = await setUpStorage(t);
    const kept = { count: { type: 'INT64' }, ...nested(4) };
    await apply({ one: writer({ ...kept, old: { type: 'STRING' } }) });
    get(EVENTS).schema.fields.push({ name: 'by_hand', type: 'STRING' });
    const before = structuredClone(get(EVENTS).schema);

    const spans = { type: 'STRUCT', mode: 'REPEATED', fields: { at: { type: 'RANGE<DATE>' } } };
    const pipelines = { one: writer({ ...kept, spans }) };
    const update = 'bq update my-project:streaming.events';

    await t.test('a change of columns, expiry and location changes only the expiry', async () => {
      const variables = { dataset_location: 'US', partition_expiration_days: 30 };
      assert.deepEqual(summary(await apply(pipelines, variables)), [update]);
      assert.equal(get(EVENTS).timePartitioning.expirationMs, String(30 * 86_400_000));
    });

    await t.test('an expiry of 0 keeps rows for ever', async () => {
      assert.deepEqual(summary(await apply(pipelines, { partition_expiration_days: 0 })), [update]);
      assert.equal(get(EVENTS).timePartitioning.expirationMs, undefined);
    });

    await t.test('another type is refused, also for a column that was added later', async () => {
      const a = { type: 'RECORD', fields: { a: { type: 'BOOL' } } };
      await assert.rejects(
        apply({ one: writer({ count: { type: 'STRING' }, a, by_hand: { type: 'DATE' } }) }),
        /a\.a of streaming.events is RECORD.*by_hand of streaming.events is STRING.*count of streaming.events is INT64, but the config says STRING/,
      );
      assert.deepEqual(store.writes, []);
    });

    await t.test('that does not stand in the way of a destroy, which leaves the data', async () => {
      await destroy();
      assert.deepEqual(stored(), STORED);
      assert.deepEqual(get(EVENTS).schema, before);
    });

    await t.test('what a destroy left can be used as existing, with its view', async () => {
      const existing = { existing_topics: ['events'], existing_tables: { 'streaming.events': { views: true } } };
      assert.deepEqual(summary(await apply(pipelines, existing)).sort(), [
        `POST ${DATASET}/routines`,
        `PUT ${EVENTS}_deduplicated`,
      ]);
    });
  });
});
