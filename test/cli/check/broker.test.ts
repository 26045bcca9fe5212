import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { describe, test } from 'node:test';
import { parseConfig } from '../../../lib/config/load.ts';
import { Sources } from '../../../lib/sources/sources.ts';
import { freePort } from '../../../local/processes.ts';
import { startProxy } from '../../../local/proxy.ts';
import { freshVhost } from '../../support/broker.ts';
import { handler, recordedLog } from '../../support/messages.ts';
import { until } from '../../support/wait.ts';
import { at, one, wordsOf } from './support.ts';

const QUORUM = { 'x-queue-type': 'quorum' };

function open(t, vhost, settings = {}) {
  const rabbitmq = { url: vhost.url, management_url: vhost.managementUrl, queue: 'events', ...settings };
  const text = JSON.stringify({ project: 'test-project', pipelines: { p: { rabbitmq, pubsub: { topic: 'events' } } } });
  const sources = new Sources();
  t.after(() => sources.close());
  return sources.open(parseConfig(text, 'test', {}).pipelines.p, recordedLog().log, {
    project: 'p',
    pipeline: 'events',
  });
}
const check = (...args) => open(...args).check();

const setPolicy = (vhost, name, policy, kind = 'policies') =>
  vhost.api('PUT', `/${kind}/${vhost.name}/${encodeURIComponent(name)}`, { 'apply-to': 'queues', ...policy });

async function addUser(t, vhost, permissions) {
  const name = `user-${randomUUID()}`;
  await vhost.api('PUT', `/users/${name}`, { password: 'hunter2', tags: permissions.tags ?? '' });
  t.after(() => vhost.api('DELETE', `/users/${name}`));
  await vhost.api('PUT', `/permissions/${vhost.name}/${name}`, permissions);
  return { name, as: (url) => url.replace('guest:guest', `${name}:hunter2`) };
}

/** The real management API, with its answers changed on the way. */
async function alteredApi(t, vhost, alter) {
  const server = createServer(async (request, response) => {
    const path = request.url.slice('/api'.length);
    const answer = await vhost.api('GET', path).catch(() => ({ error: 'Object Not Found' }));
    response.end(JSON.stringify(alter(path, answer)));
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  t.after(() => server.close());
  return `http://127.0.0.1:${server.address().port}`;
}

describe('checking a broker', { concurrency: 4 }, () => {
  test('a queue with no statistics is never called fine, and an alarm is an error', async (t) => {
    const vhost = await freshVhost(t);
    await vhost.channel.assertQueue('events');
    const management_url = await alteredApi(t, vhost, (path, answer) => {
      if (path.endsWith('/alarms')) return { status: 'failed' };
      return path.endsWith('/events') ? { ...answer, effective_policy_definition: undefined } : answer;
    });
    const findings = await check(t, vhost, { management_url });
    one(findings, /^warning queue events: Could not check which policy applies/);
    one(findings, /^error alarms/);
    assert.doesNotMatch(JSON.stringify(findings), /None of its settings/);
  });

  test('each URL is tried, and a bad one is an error only if none works', async (t) => {
    const vhost = await freshVhost(t);
    const proxy = await startProxy(vhost.port);
    t.after(() => proxy.close());
    proxy.silence();
    const via = (port) => vhost.url.replace(`:${vhost.port}`, `:${port}`);
    const bad = [
      via(proxy.port),
      via(await freePort()),
      vhost.url.replace(':guest@', ':hunter2@'),
      `${vhost.url}-typo`,
      vhost.url.replace('amqp:', 'amqps:'),
    ];
    const [none, some] = await Promise.all([
      check(t, vhost, { url: bad }),
      check(t, vhost, { url: [...bad, vhost.url], declare: true }),
    ]);
    assert.equal(at(none, 'error').length, bad.length);
    for (const cause of [/no answer within/, /ECONNREFUSED/, /refuses the login/, /refuses the virtual host/]) {
      assert.ok(one(none, cause).fix);
      assert.equal(one(some, cause).level, 'warning');
    }
    assert.deepEqual(at(some, 'error'), []);
    assert.doesNotMatch(JSON.stringify([none, some]), /hunter2/);
  });

  test('nothing is declared, bound, published or delivered', async (t) => {
    const vhost = await freshVhost(t);
    await vhost.channel.assertQueue('events', { arguments: { ...QUORUM, 'x-delivery-limit': 0 } });
    await vhost.channel.assertQueue('fleeting', { autoDelete: true });
    for (const queue of ['events', 'fleeting']) await vhost.publish(queue, ['kept']);
    const topology = async () => [
      (await vhost.api('GET', `/queues/${vhost.name}`)).map(({ name }) => name),
      await vhost.api('GET', `/bindings/${vhost.name}`),
    ];
    const before = await topology();
    await check(t, vhost, { bind: { exchange: 'amq.topic' } });
    one(await check(t, vhost, { queue: ['fleeting', 'new'], declare: true }), /^ok queue new: .*worker creates it/);
    assert.deepEqual(await topology(), before);
    for (const queue of ['events', 'fleeting']) {
      const left = (await vhost.drain(queue)).map(({ content, fields }) => [String(content), fields.redelivered]);
      assert.deepEqual(left, [['kept', false]]);
    }
  });

  test('every queue that stops delivery or loses messages is an error', async (t) => {
    const vhost = await freshVhost(t);
    await vhost.channel.assertExchange('empty', 'fanout');
    await vhost.channel.assertExchange('dead', 'direct');
    await vhost.channel.assertQueue('grave');
    await vhost.channel.bindQueue('grave', 'dead', 'right');
    const ttl = (deadLetterExchange, deadLetterRoutingKey) => ({
      messageTtl: 9,
      deadLetterExchange,
      deadLetterRoutingKey,
    });
    const cases = {
      stream: [{ arguments: { 'x-queue-type': 'stream' } }, 'error', 'is a stream'],
      transient: [{ durable: false }, 'error', 'not durable'],
      auto: [{ autoDelete: true }, 'error', 'auto-delete'],
      owned: [{ exclusive: true }, 'error', 'exclusive'],
      expiring: [{ expires: 600_000 }, 'error', 'expires'],
      capped: [{ maxLength: 5 }, 'error', 'drop-head'],
      refusing: [{ maxLength: 5, overflow: 'reject-publish' }, 'ok', 'None of its settings'],
      usual: [{ arguments: QUORUM }, 'warning', 'delivery limit of 20'],
      strict: [{ arguments: { ...QUORUM, 'x-delivery-limit': 1 } }, 'error', 'delivery limit of 1'],
      ttl: [ttl(), 'error', 'no dead-letter exchange'],
      absent: [ttl('nowhere'), 'error', '"nowhere" does not exist'],
      unbound: [ttl('empty'), 'error', 'routes to no other queue'],
      miskeyed: [ttl('dead', 'wrong'), 'error', 'routes to no other queue'],
      keyed: [ttl('dead', 'right'), 'warning', 'go to its dead-letter exchange'],
      direct: [ttl('', 'grave'), 'warning', 'go to its dead-letter exchange'],
    };
    for (const [name, [options]] of Object.entries(cases)) await vhost.channel.assertQueue(name, options);
    await vhost.channel.assertQueue('usual.parked', { arguments: QUORUM });
    const findings = await check(t, vhost, { queue: [...Object.keys(cases), 'typo'] });
    for (const [name, [, level, words]] of Object.entries(cases)) {
      one(findings, new RegExp(`^${level} queue ${name}: .*${words}`));
    }
    one(findings, /^error queue usual.parked: .*delivery limit of 20/);
    one(findings, /^error queue typo: It does not exist/);
    one(await check(t, vhost, { bind: { exchange: 'typo' } }), /^error exchange typo/);
  });

  test('the pasted policies fix a queue and those yet to be made, whatever its name', async (t) => {
    const vhost = await freshVhost(t);
    const queue = "it's $(odd) a/b";
    const definition = { 'message-ttl': 60_000, 'max-length': 100, 'delivery-limit': 2 };
    await setPolicy(vhost, 'broad', { pattern: '.*', priority: 7, definition });
    await vhost.channel.assertQueue(queue, { arguments: QUORUM });
    const errors = at(await check(t, vhost, { queue }), 'error');
    // The source's TTL and length limit, and the others' TTLs and delivery limits.
    assert.equal(errors.length, 6);
    for (const command of new Set(errors.map((error) => error.command))) {
      const [, , , inVhost, name, pattern, json, , , , priority] = wordsOf(command);
      assert.deepEqual([inVhost, JSON.parse(json)['max-length']], [vhost.name, 100]);
      await setPolicy(vhost, name, { pattern, definition: JSON.parse(json), priority: Number(priority) });
    }
    await until(async () => (await check(t, vhost, { queue })).every(({ level }) => level === 'ok'));
  });

  test('an operator policy is named, since no policy can lift it', async (t) => {
    const vhost = await freshVhost(t);
    await setPolicy(vhost, 'house', { pattern: 'parked$', definition: { expires: 9000 } }, 'operator-policies');
    const { fix, command } = one(await check(t, vhost, { declare: true }), /^error queue events.parked: It expires/);
    assert.match(fix, /operator policy "house"/);
    assert.equal(command, undefined);
  });

  test("another program's consumer is an error, and a worker's is not", async (t) => {
    const vhost = await freshVhost(t);
    const source = open(t, vhost, { declare: true });
    const consumer = source.queues[0].consume(handler(() => {}));
    await until(() => !consumer.state().problem);
    const findings = await source.check();
    one(findings, /^ok queue events: Its consumers \(1\) are all Millrace/);
    assert.deepEqual(at(findings, 'error'), []);

    await vhost.channel.consume('events', () => {});
    one(await source.check(), /^error queue events: It has other consumers \(1,/);
    const blind = await check(t, vhost, { management_url: undefined });
    one(blind, /^warning queue events: It has consumers \(2\)/);
    one(blind, /^warning management API: .*could not check .*delivery limits/);
    await consumer.close();
  });

  test('lacking permissions are named, and the pasted grant adds to those there', async (t) => {
    const vhost = await freshVhost(t);
    await vhost.channel.assertQueue('events');
    const user = await addUser(t, vhost, { configure: '', write: '^theirs$', read: '' });
    const url = user.as(vhost.url);

    const untagged = await check(t, vhost, { url, management_url: user.as(vhost.managementUrl) });
    one(untagged, /^error management API .*lacks the management tag/);
    one(untagged, /^error permissions: The user lacks read on events, events.retry\.$/);
    one(untagged, /^warning permissions: Could not check configure .*write on amq.default/);

    const { command } = one(await check(t, vhost, { url }), /^error permissions: .*configure.*amq.default; read/);
    const [name, configure, write, read] = wordsOf(command).slice(4);
    assert.match('theirs', new RegExp(write));
    await vhost.api('PUT', `/permissions/${vhost.name}/${name}`, { configure, write, read });
    assert.deepEqual(at(await check(t, vhost, { url }), 'error'), []);
  });

  test('the management tag is enough for all but permissions', async (t) => {
    const vhost = await freshVhost(t);
    await vhost.channel.assertQueue('events');
    const user = await addUser(t, vhost, { configure: '.*', write: '.*', read: '.*', tags: 'management' });
    const findings = await check(t, vhost, { url: user.as(vhost.url), management_url: user.as(vhost.managementUrl) });
    one(findings, /^(warning|error)/);
    one(findings, /^warning permissions: Could not check/);
  });
});
