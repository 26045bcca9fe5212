// What must hold for every kind of source and sink, including one that is added later.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { initCommand } from '../../cli/init/command.ts';
import { renderConfig } from '../../cli/init/template.ts';
import { parseConfig } from '../../lib/config/load.ts';
import { sinksOf } from '../../lib/sinks/index.ts';
import { queueNamesOf, SOURCE_KINDS, SOURCE_SECTIONS, sourceKindOf } from '../../lib/sources/index.ts';
import { config, parse } from './config/support.ts';

test('init offers every kind of source', () => {
  const { argChoices } = initCommand.options.find(({ long }) => long === '--source');
  assert.deepEqual(
    argChoices,
    SOURCE_SECTIONS.map(({ key }) => key),
  );
});

for (const source of SOURCE_KINDS) {
  test(`a new config for ${source.key}.${source.queueKeys[0]} loads with its variable, and without it for a command that does not connect`, () => {
    const { variable, exampleUrl } = source.starter;
    const text = renderConfig({ schema: 's', project: 'p', region: 'us-east1', source, queue: 'events', columns: {} });
    assert.equal(String(parse(text, { [variable]: exampleUrl }).pipelines.events[source.key].url), exampleUrl);
    assert.throws(() => parse(text), { code: 'invalid_input', message: new RegExp(`${variable} is not set`) });
    const offline = parseConfig(text, 'f', {}, '.', { withoutConnections: true });
    assert.match(String(offline.pipelines.events[source.key].url), /unused\.invalid/);
    assert.equal(sourceKindOf(offline.pipelines.events), source);
    assert.deepEqual(queueNamesOf(offline.pipelines.events), ['events']);
  });
}

test('kinds with one key agree on what their section means', () => {
  for (const kind of SOURCE_KINDS) {
    const section = SOURCE_SECTIONS.find(({ key }) => key === kind.key);
    for (const part of ['schema', 'faults', 'scheme']) assert.equal(kind[part], section[part]);
  }
});

test('a lone sink has the name that parked messages and metrics already carry', () => {
  const sinks = (pipeline) =>
    sinksOf(parse(config({ pipeline })).pipelines.events).map(({ name, kind, config }) => [name, kind.key, config]);
  const bigquery = { dataset: 'd', table: 't', routing_keys: ['a.#'] };
  assert.deepEqual(sinks({ bigquery }), [
    ['pubsub', 'pubsub', { topic: 'events' }],
    ['bigquery', 'bigquery', bigquery],
  ]);
  assert.deepEqual(sinks({ bigquery, pubsub: undefined }), [['bigquery', 'bigquery', bigquery]]);
});
