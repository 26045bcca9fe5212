import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { chooseScaling } from '../../../cli/simulate/scaling.ts';
import { loadStationConfig, parseConfig } from '../../../lib/config/load.ts';
import { assertFault, faults, MINIMAL, parse, scratch } from './support.ts';

const SHARED = `x-url: &url \${URL}
x-broker: &broker
  url: *url
  prefetch: 7
x-unused: &unused
  url: \${UNUSED}
  queue: [no, "\${NOT_ALLOWED_HERE}", “quoted”]
  tls: { ca: absent.pem }
  on: 1
project: test
pipelines:
  x-events:
    rabbitmq:
      <<: *broker
      queue: events
    pubsub: { topic: events }
`;
const ENV = { URL: 'amqp://u:s3cret@h' };

test('a config with x- keys means the same as one that is written out', () => {
  const written = MINIMAL.replace('  events:', '  x-events:').replace('amqp://localhost', '${URL}\n      prefetch: 7');
  assert.deepEqual(parse(SHARED, ENV), parse(written, ENV));
});

test('a variable in an anchor is demanded where the anchor is used, and only by those who connect', () => {
  assertFault(SHARED, /: pipelines.x-events.rabbitmq.url: URL is not set \(from the anchor, at line 1\)$/);
  assert.ok(parseConfig(SHARED, 'test', {}, '.', { withoutConnections: true }));
});

test('the station and simulate read anchors too', (t) => {
  const text = `${SHARED}station: { local: &end { url: "amqp://h" }, master: *end }\nx-size: &size { max: 3 }\nscaling: *size`;
  assert.deepEqual(loadStationConfig(undefined, { MILLRACE_CONFIG: text }).master.url, ['amqp://h']);
  const config = join(scratch(t), 'millrace.yaml');
  writeFileSync(config, text);
  assert.equal(chooseScaling({ config }).max, 3);
  writeFileSync(config, text.replace('max: 3', 'most: 3'));
  assert.throws(() => chooseScaling({ config }), /scaling.most: unknown key.*at line 18/);
});

test('a fault in an anchor has its line', () => {
  const changed = (line) => SHARED.replace('prefetch: 7', line);
  assertFault(changed('prefech: 7'), /rabbitmq.prefech: unknown key; .*\(from the anchor, at line 4\)$/, ENV);
  assertFault(changed('prefetch: 0').replace('*broker', '[*broker]'), /prefetch: must be .* line 4\)$/, ENV);
  assertFault(changed('bind: [{ exchange: a }, { exchange: "" }]'), /bind\[1\].exchange: .* line 4\)$/, ENV);
  assertFault(changed('url: *url'), /x-broker.url: is given again at line 4/, ENV);
  assertFault(SHARED.replace('&url $', '&url \u200B$'), /line 1, column 13: has a zero-width space/, ENV);
  assertFault(SHARED.replace('queue: events', '$&\n      prefetch: 0'), /prefetch: must be at least 1$/, ENV);
});

test('any other unknown key is refused, with where an anchor may go', () => {
  for (const key of ['broker', 'X-broker', 'x_broker']) {
    assertFault(`${key}: &b { url: "\${UNSET}" }\n${MINIMAL}`, /: unknown key; .*starts with x-, to hold anchors$/);
  }
  assertFault(`${MINIMAL}    x-note: a`, /events.x-note: unknown key; .*only at the top level/);
  assert.match(faults('x-a: 1').join(), /project: is required/);
});
