// `stream` with `bind`, as docs/queue-or-stream.md describes it.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { describe, test } from 'node:test';
import { parse } from 'yaml';
import { startBroker } from '../../../local/rabbitmq/broker.ts';
import { QUICK_TIMERS } from '../../../local/rabbitmq/quick-timers.ts';
import { setUp as setUpAutoscaler } from '../../functions/autoscaler/rig.ts';
import { setUpShop } from '../../support/bound-stream.ts';
import { folderWith } from '../../support/files.ts';
import { range } from '../../support/streams.ts';
import { until } from '../../support/wait.ts';
import { launch, millrace } from '../../support/worker.ts';

const PAGE = readFileSync(new URL('../../../docs/queue-or-stream.md', import.meta.url), 'utf8');

describe('a stream that is bound to an exchange', { concurrency: 2 }, () => {
  test("has each row once through a kill, is audited and rewound, and leaves the exchange's queue alone", async (t) => {
    const shop = await setUpShop(t);
    const { emit, run, google } = shop;
    shop.pipeline.bigquery.routing_keys = ['order.paid'];
    const first = shop.startWorker();
    await first.ready();
    await emit('user.new', [100]);
    await emit('order.new', [101]);
    google.bigquery.faults.set({ loseReply: true, containing: 'account' });
    await emit('order.paid', range(5));
    await shop.untilStored(1);
    await first.process.kill();
    google.bigquery.faults.clear();
    await emit('order.paid', range(5, 5));
    shop.startWorker();
    await Promise.all([shop.untilStored(10), shop.untilPublished(11)]);
    const expected = range(10).map((n) => `${n} app order.paid`);
    assert.deepEqual(await shop.routes(), expected);
    assert.deepEqual(new Set(shop.entries().map(({ n }) => n)), new Set([101, ...range(10)]));
    await until(async () => (await run('status', '--json')).json.pipelines[0].depth === 0);
    assert.equal((await run('audit')).code, 0);

    await google.bigquery.query('DELETE FROM `test-project.bank.ledger` WHERE stream_offset >= 8');
    assert.match((await run('audit')).stdout, /missing: 8-10/);
    assert.equal((await run('rewind', '--sink', 'bigquery', '--to', '8', '--yes')).code, 0);
    await shop.untilStored(10);
    assert.deepEqual([await shop.routes(), (await run('audit')).code], [expected, 0]);
    assert.equal((await shop.vhost.drain('billing')).length, 12);
  });

  test("keeps a fanout exchange's routing keys, also through parking and replay", async (t) => {
    let refusing = true;
    const validate = (row) => (refusing && row.message_id === 'm1' ? 'No' : undefined);
    const shop = await setUpShop(t, { type: 'fanout', key: '', table: { validate } });
    await shop.startWorker().ready();
    await shop.emit('any.key', [0, 1]);
    await shop.emit('', [2]);
    await until(() => shop.vhost.ready('ledger.test-project.ledger.parked'));
    refusing = false;
    assert.equal((await shop.run('parked', 'replay')).code, 0);
    await shop.untilStored(3);
    assert.deepEqual((await shop.routes()).sort(), ['0 app any.key', '1 app any.key', '2 app ']);
  });

  test('check and status work before it exists, and send reaches it and no other queue', async (t) => {
    const shop = await setUpShop(t);
    const [check, status] = [await shop.run('check'), await shop.run('status')];
    assert.match(check.stdout, /stream ledger.*The first worker creates it/s);
    assert.deepEqual([check.code, status.code], [0, 0], check.stdout + status.stdout);
    assert.equal((await shop.run('send', '--count', '2', '--routing-key', 'order.test')).code, 0);
    shop.startWorker();
    await shop.untilStored(2);
    assert.equal(await shop.vhost.ready('billing'), 0);

    shop.pipeline.rabbitmq.bind = [{ exchange: 'ap' }];
    assert.match((await shop.run('check')).stdout, /exchange ap.*does not exist/s);
    await shop.startWorker().logged(/Cannot bind ledger to the exchange ap.*Create the exchange/);
  });

  test('the autoscaler starts a worker from zero, which creates it', async (t) => {
    const { autoscaler, vhost, scaled } = await setUpAutoscaler(t);
    const rabbitmq = { url: vhost.url, stream: 'orders', bind: [{ exchange: 'amq.topic' }] };
    await autoscaler({ pipelines: { orders: { rabbitmq, pubsub: { topic: 'orders' } } } }, 0).run();
    assert.deepEqual(scaled, [1]);
  });

  test('takes over from a queue with no gap, while messages keep coming', async (t) => {
    const shop = await setUpShop(t);
    const { vhost, google, pipeline } = shop;
    const old = (bind) => ({
      rabbitmq: { url: vhost.url, queue: 'to-google', bind },
      bigquery: { dataset: 'streaming', table: 'events' },
    });
    let worker: ReturnType<typeof launch> | undefined;
    async function deploy(pipelines) {
      await worker?.process.stop();
      const MILLRACE_CONFIG = JSON.stringify({ project: 'test-project', pipelines });
      worker = launch(t, ['worker'], { ...google.env, MILLRACE_CONFIG });
      await worker.ready();
    }
    await deploy({ old: old(pipeline.rabbitmq.bind) });
    let [sent, sending] = [0, true];
    t.after(() => (sending = false));
    await shop.emit('order.paid', [sent++]);
    const producer = until(() => shop.emit('order.paid', [sent++]).then(() => !sending), 'the move', 120_000);

    await deploy({ old: old([]), ledger: pipeline });
    await shop.untilStored(1);
    await vhost.api('DELETE', `/bindings/${vhost.name}/e/app/q/to-google/order.%2523`);
    await until(async () => (await vhost.ready('to-google')) === 0);
    await deploy({ ledger: pipeline });
    sending = false;
    await producer;
    await until(async () => (await shop.stored()).at(-1) === sent - 1);

    const before = (await shop.plainRows()).map((row) => JSON.parse(row.source_payload).n);
    const after = await shop.stored();
    assert.deepEqual(new Set([...before, ...after]), new Set(range(sent)));
    assert.ok(after[0] > 0 && Math.max(...before) < sent - 1, 'each table has only its part');
    assert.equal(await vhost.ready('to-google'), 0);
  });
});

test("the page's config works as pasted, and its policy and init's reach the stream alone", async (t) => {
  const broker = await startBroker(QUICK_TIMERS);
  t.after(() => broker.close());
  const shop = await setUpShop(t, { broker });
  const { vhost, google } = shop;
  const [, yaml] = /```yaml\n(.*?)```/s.exec(PAGE);
  const { project, pipelines } = parse(yaml);
  const { pubsub, bigquery } = pipelines.orders;
  google.pubsub.createTopic(project, pubsub.topic);
  const { columns } = google.bigquery.findTable('test-project.bank.ledger');
  await google.bigquery.createTable(project, bigquery.dataset, bigquery.table, columns);

  const commandIn = (text) => /rabbitmqctl (set_policy .*)/.exec(text)[1];
  const init = await millrace(['init', '--stream', 'orders', '--bind', 'app'], { cwd: folderWith(t, {}) });
  assert.equal(commandIn(init.stdout), commandIn(PAGE));
  const words = execFileSync('sh', ['-c', `printf '%s\\n' ${commandIn(PAGE)}`], { encoding: 'utf8' });
  await broker.ctl(...words.trim().split('\n'), '-p', vhost.name);

  await launch(t, ['worker'], { ...google.env, MILLRACE_CONFIG: yaml, RABBITMQ_URL: vhost.url }).ready();
  await shop.emit('order.paid', [0]);
  await until(() => google.bigquery.count(project, bigquery.dataset, bigquery.table));
  const withPolicy = async () => (await vhost.api('GET', `/queues/${vhost.name}`)).filter(({ policy }) => policy);
  await until(async () => (await withPolicy()).length > 0);
  assert.deepEqual(
    (await withPolicy()).map((queue) => [queue.name, queue.effective_policy_definition]),
    [['orders', { 'max-age': '7D', 'max-length-bytes': 20_000_000_000 }]],
  );
});
