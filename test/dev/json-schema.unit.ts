import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { Ajv } from 'ajv';
import { parse } from 'yaml';
import { renderJsonSchema, SCHEMA_FILE } from '../../dev/json-schema.ts';
import { parseConfig } from '../../lib/config/load.ts';
import { decodeText } from '../../lib/text/files.ts';

const shipped = decodeText(readFileSync(SCHEMA_FILE));
const validate = new Ajv().compile(JSON.parse(shipped));

const config = (rabbitmq, columns = {}) => ({
  project: 'test-project',
  pipelines: {
    events: {
      rabbitmq: { url: '${URL}', queue: 'events', ...rabbitmq },
      bigquery: { dataset: 'streaming', table: 'events', routing_keys: 'order.#', columns },
    },
  },
});

test('the shipped JSON Schema matches the config', () => {
  assert.equal(shipped, renderJsonSchema(), 'millrace.schema.json is stale; run node dev/docs.ts');
});

test('an editor and the programs accept and refuse the same configs', () => {
  const cases = [
    [true, config({})],
    [true, config({ url: ['${URL}', 'amqp://b'], queue: ['a', 'b'], management_url: 'http://${HOST}' })],
    [true, config({ bind: { exchange: 'app' } })],
    [true, config({ bind: [{ exchange: 'app', routing_key: '#' }] })],
    [true, config({}, { a: { type: 'integer', mode: 'repeated' }, b: { type: 'range< date >' } })],
    [true, config({}, { type: { type: 'STRUCT', fields: { mode: { type: 'BOOL' } } } })],
    [true, { ...config({}), 'x-broker': { url: '${UNUSED}' }, 'x-empty': null }],
    [false, { ...config({}), broker: {} }],
    [false, config({ 'x-broker': {} })],
    [false, config({ url: undefined })],
    [false, config({ queu: 'a' })],
    [false, config({ prefetch: 0 })],
    [false, config({}, { a: { type: 'TEXT' } })],
    [false, config({}, { a: {} })],
    [false, config({}, { 'a-b': { type: 'STRING' } })],
  ];
  for (const [valid, data] of cases) {
    const text = JSON.stringify(data);
    assert.equal(validate(JSON.parse(text)), valid, text);
    const load = () => parseConfig(text, 'test', { URL: 'amqp://a', HOST: 'a' });
    if (valid) load();
    else assert.throws(load);
  }
});

test('an editor accepts the examples', () => {
  for (const name of ['minimal', 'production']) {
    const text = readFileSync(new URL(`../../terraform/examples/${name}/millrace.yaml`, import.meta.url), 'utf8');
    assert.ok(validate(parse(text, { merge: true })), JSON.stringify(validate.errors));
  }
});
