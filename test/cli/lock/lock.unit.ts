import assert from 'node:assert/strict';
import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { rootCertificates } from 'node:tls';
import { writeLock } from '../../../cli/lock/lock.ts';
import { loadConfig, parseLocked } from '../../../lib/config/load.ts';
import { folderWith } from '../../support/files.ts';
import { locked, PLACE, readLocks, SINK, VALID, withSource } from './support.ts';

const PASSWORD = 'hunter2-do-not-print';
const ENV = { URL: 'amqps://user:password@broker', PASSWORD: 'password' };

const mongodb = (name, settings) => `  ${name}:\n    mongodb: { ${settings} }\n${SINK}`;
const tls = (settings) => withSource(`url: "amqps://broker", queue: events, tls: { ${settings} }`);

const AWKWARD = `# Kept as people write it: anchors, quotes, accents and dollars.
x-unused: { url: "amqp://u:${PASSWORD}@h", topic: "\${UNUSED}" }
${PLACE}pipelines:
  on:
    rabbitmq: &broker
      url: amqps://user:\${PASSWORD}@broker
      queue: ["$(HOME)", "a$$b", 'back\\slash%{', "<größe> & 😀", cafe\u0301, 2024-01-01, no, "“a”", "c\\u200B"]
      tls: { ca: certs/ca.pem }
    bigquery:
      dataset: streaming
      table: events
      columns: { y: { type: RECORD, fields: { n: { type: float, from: a.b } } }, a: { type: BOOL } }
  second:
    rabbitmq: { queue: other, <<: [*broker] }
${SINK}${mongodb('third', 'url: "mongodb://u:${PASSWORD}@a:1,b:2/?proxyHost=p&proxyUsername=u&proxyPassword=${PASSWORD}", database: app, queue: a')}\
scaling: { max: 1e2, interval_seconds: 0.1 }
`;
const CA = { 'certs/ca.pem': rootCertificates[0] };

for (const [form, content] of Object.entries({
  'UTF-8': AWKWARD,
  'a byte order mark and CRLF': `\uFEFF${AWKWARD.replaceAll('\n', '\r\n')}`,
  'UTF-16': Buffer.from(`\uFEFF${AWKWARD}`, 'utf16le'),
})) {
  test(`a config saved with ${form} means the same once locked, with none of its files at hand`, async (t) => {
    const { file, lock, texts } = await locked(t, { 'millrace.yaml': content, ...CA });
    assert.deepEqual(parseLocked(JSON.parse(lock.config), 'lock', ENV, {}, '.'), loadConfig(file, ENV));
    assert.match(lock.config, /^[ -~]+$/, 'Terraform would compose an accent');
    assert.deepEqual([lock.secrets, Object.keys(lock.inputs)], [['PASSWORD'], ['certs/ca.pem', 'millrace.yaml']]);
    assert.doesNotMatch(texts.join(), /hunter2|UNUSED/);
  });
}

test('a lock has the same bytes in any folder, with either line ending, whatever the environment', async (t) => {
  const config = AWKWARD.replace('dataset: streaming', 'dataset: shop_${ENV}');
  const crlf = (text) => text.replace(/\r?\n/g, '\r\n');
  const here = await locked(t, { 'millrace.yaml': config, ...CA });
  Object.assign(process.env, { ENV: 'staging', PASSWORD });
  t.after(() => delete process.env.ENV && delete process.env.PASSWORD);
  const files = { 'a/b/millrace.yaml': crlf(config), 'a/b/certs/ca.pem': crlf(CA['certs/ca.pem']) };
  assert.deepEqual((await locked(t, files, 'a/b/millrace.yaml')).texts, here.texts);
  assert.deepEqual([here.lock.variables, here.lock.tables[0].dataset], [['ENV'], 'shop_${ENV}']);
});

test("a station's section is checked, and stays out of the lock with its secrets", async (t) => {
  const station = `station:\n  local: { url: "amqp://u:${PASSWORD}@h" }\n  master: { url: "\${MASTER}" }\n`;
  const { texts } = await locked(t, { 'millrace.yaml': VALID + station });
  assert.doesNotMatch(texts.join(), /hunter2|MASTER/);
  await assert.rejects(locked(t, { 'millrace.yaml': `${VALID + station}  qeue: a` }), /station.qeue: unknown key/);
});

test('configs in one folder share a lock, which forgets one that is gone and mends a failed merge', async (t) => {
  const { folder } = await locked(t, { 'millrace.yaml': VALID, 'big.yaml': `${VALID}name: big` });
  await writeLock(join(folder, 'big.yaml'));
  assert.deepEqual(Object.keys(readLocks(folder)), ['big.yaml', 'millrace.yaml']);
  rmSync(join(folder, 'big.yaml'));
  await writeLock(join(folder, 'millrace.yaml'));
  assert.deepEqual(Object.keys(readLocks(folder)), ['millrace.yaml']);
  writeFileSync(join(folder, 'millrace.lock.json'), '<<<<<<< HEAD');
  await writeLock(join(folder, 'millrace.yaml'));
  assert.equal(readLocks(folder)['millrace.yaml'].name, 'millrace');
});

/** What is wrong, the file, and a pattern for each fault. */
for (const [what, content, ...patterns] of [
  ['no region', VALID.replace(/region.*\n/, ''), /region: is required to deploy/],
  [
    'a bad path',
    `${VALID}    bigquery: { dataset: a, table: b, columns: { c: { type: BOOL, from: "a[" } } }`,
    /c.from/,
  ],
  ['a bad name around a variable', VALID.replace('topic: events', 'topic: "a/${ENV}"'), /topic: must be the topic's/],
  ['one queue in two pipelines', `${VALID}  b:\n    rabbitmq: { url: "\${URL}", queue: events }\n${SINK}`, /events/],
  ['a malformed variable', withSource('url: "${URL:-x}", queue: a'), /url: has a malformed variable/],
  ['a bad port beside a secret', withSource('url: "amqp://u:${PW}@h:99999", queue: a'), /url: is not a valid URL/],
  ['a reserved name', withSource('url: "amqp://h:${PORT}", queue: a'), /url: .* reserves the name PORT/],
  ['an absolute path', `${VALID}    transform: /shop.ts`, /transform: is an absolute path/],
  ['a missing certificate', tls('ca: ca.pem'), /tls.ca: .*ca.pem does not exist/],
  ['a key beside a certificate', tls('ca: both.pem'), /tls.ca: holds a private key/],
  [
    'passwords',
    withSource(`url: ["\${URL}", "amqps://\${U}:${PASSWORD}@h"], management_url: "https://u:${PASSWORD}@h", queue: a`),
    /management_url: holds a password, which must not be in a lock/,
    /url\[1\]: holds a password/,
  ],
  [
    'a private key and its passphrase',
    tls(`cert: "\${CERT}", key: "-----BEGIN PRIVATE KEY-----${PASSWORD}", passphrase: ${PASSWORD}`),
    /tls.key: holds a private key/,
    /tls.passphrase: is a secret/,
  ],
  ["a key's path", tls('cert: certs/ca.pem, key: client.key'), /tls.key: is a secret/],
  ['a damaged certificate beside a secret key', tls('cert: damaged.pem, key: "${KEY}"'), /tls.cert: .*no readable/],
  [
    "passwords and files in MongoDB's URLs",
    VALID +
      [
        `mongodb+srv://u:${PASSWORD}@a.example.com`,
        `mongodb://h/?proxyHost=p&proxyUsername=u&proxyPassword=${PASSWORD}`,
        `mongodb://h/?authMechanismProperties=AWS_SESSION_TOKEN:${PASSWORD}`,
        'mongodb://h/?tls=true&tlsCAFile=ca.pem',
      ]
        .map((url, index) => mongodb(`p${index}`, `url: "${url}", database: app, queue: q${index}`))
        .join(''),
    /p0.mongodb.url: holds a password/,
    /p1.mongodb.url: holds a password/,
    /p2.mongodb.url: holds a password/,
    /p3.mongodb.url: names a file/,
  ],
]) {
  test(`lock names ${what}, repeats no secret, and writes nothing`, async (t) => {
    const folder = folderWith(t, {
      'millrace.yaml': content,
      ...CA,
      'both.pem': `${rootCertificates[0]}\n-----BEGIN PRIVATE KEY-----\n${PASSWORD}`,
      'damaged.pem': '-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----',
    });
    const { message } = await writeLock(join(folder, 'millrace.yaml')).then(assert.fail, (error) => error);
    const unmatched = patterns.filter((pattern) => !pattern.test(message));
    assert.deepEqual([message.split('\n').length, unmatched], [patterns.length, []], message);
    assert.ok(!message.includes(PASSWORD));
    assert.ok(!readdirSync(folder).includes('millrace.lock.json'));
  });
}
