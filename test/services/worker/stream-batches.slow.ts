// Compressed sub-entry batches, and the other things that leave gaps in what AMQP delivers.
import assert from 'node:assert/strict';
import { after, before, describe, test } from 'node:test';
import { rabbitmq } from '../../../lib/amqp/config.ts';
import { systemClock } from '../../../lib/clock.ts';
import { Account } from '../../../lib/pipeline/budget.ts';
import { PartitionView } from '../../../lib/sources/rabbitmq-stream/partition-view.ts';
import { streamSocket } from '../../../lib/sources/rabbitmq-stream/protocol/stream-socket.ts';
import type { Consumer } from '../../../lib/sources/source.ts';
import { Sources } from '../../../lib/sources/sources.ts';
import { Copy } from '../../../local/dev/copy.ts';
import { type LocalBroker, startBroker } from '../../../local/rabbitmq/broker.ts';
import { QUICK_TIMERS } from '../../../local/rabbitmq/quick-timers.ts';
import { batchEntry, encoded, openProducer, plainEntry } from '../../support/batches.ts';
import { freshVhost } from '../../support/broker.ts';
import { recordedLog } from '../../support/messages.ts';
import { outOfOrder, range, STREAM, setUpLedger } from '../../support/streams.ts';
import { until } from '../../support/wait.ts';

const SINKS = ['one', 'two', 'three'].map((name) => ({ name, kind: 'pubsub', destination: name }));
const SMALL_SEGMENTS = { 'x-stream-max-segment-size-bytes': 2000 };
const message = (n) => encoded(JSON.stringify({ n, account: `a${n % 12}` }), { message_id: `m${n}` });
const plain = (count, from) => range(count, from).map((n) => plainEntry(message(n)));
const batch = (count, from) => batchEntry(range(count, from).map(message));

let broker: LocalBroker;
/** The virtual host of each connection that this process has opened to the stream port. */
const dialled = [];
before(async () => {
  broker = await startBroker({ ...QUICK_TIMERS, stream: true });
  const { open } = streamSocket;
  streamSocket.open = (address, tls) => dialled.push(address.url.pathname.slice(1)) && open(address, tls);
});
after(() => broker.close());

async function setUp(t, args = {}, own = broker) {
  const vhost = await freshVhost(t, own);
  await vhost.channel.assertQueue('ledger', { arguments: { ...STREAM, ...args } });
  const producer = await openProducer(t, own, vhost, 'ledger');
  const configOf = (settings) => rabbitmq.parse({ url: vhost.url, stream: 'ledger', ...settings });

  /** As a process of its own would have it. */
  function open(settings = { stream_port: own.streamPort }) {
    const [sources, { log, entries }] = [new Sources(), recordedLog()];
    t.after(() => sources.close());
    const pipeline = { rabbitmq: configOf(settings), pubsub: SINKS.map(({ name }) => ({ name, topic: name })) };
    const source = sources.open(pipeline, log, { project: 'p', pipeline: 'events', sinks: SINKS });
    const [got, lost, held] = [[], [], []];
    let consumer: Consumer;
    return {
      ...{ source, got, lost, held, entries },
      close: () => sources.close(),
      checked: async () => JSON.stringify(await source.check()),
      received: (count) => until(() => got.length >= count && got, `${count} messages`),
      stopped: () => until(() => entries.find(({ severity }) => severity === 'ERROR')?.message, 'an error in the log'),
      problem: () => consumer.state().problem,
      consume({ bytes = 2 ** 27, holds = false } = {}) {
        consumer = source.queues[0].consume({
          take(delivery) {
            got.push(JSON.parse(delivery.message.body).n);
            if (holds) held.push(delivery);
            else setImmediate(() => delivery.ack());
          },
          overtaken: (_, from, to) => lost.push([from, to]),
          ...{ sinks: SINKS, memory: new Account(bytes), takeOver: async () => undefined, whyNotWriting() {} },
        });
        return this;
      },
    };
  }
  return {
    ...{ vhost, open, configOf, ...producer },
    counted: (count) => until(async () => (await vhost.ready('ledger')) >= count, 'the count'),
    dials: () => dialled.filter((name) => name === vhost.name).length - 1,
  };
}

/** Each inner list is one chunk. */
const LAYOUTS = {
  'nothing but batches': { chunks: [[batch(10, 0)], [batch(10, 10)], [batch(10, 20)]], count: 30, readable: 0 },
  'a batch at the start': { chunks: [[batch(2, 0)], plain(1, 2)], count: 3, readable: 0 },
  'a batch of two in the middle': { chunks: [plain(1, 0), [batch(2, 1)], plain(1, 3)], count: 4, readable: 1 },
  'a batch at the end': { chunks: [plain(10, 0), [batch(10, 10)]], count: 20, readable: 10 },
};

describe('compressed batches', { concurrency: 4 }, () => {
  for (const [name, { chunks, count, readable }] of Object.entries(LAYOUTS)) {
    test(`${name}: it stops and says why without the port, and reads them with it`, async (t) => {
      const { send, open, counted } = await setUp(t);
      for (const chunk of chunks) await send(...chunk);
      await counted(count);
      const blind = open({}).consume();
      assert.match(await blind.stopped(), /Not reading ledger.*only over the stream protocol.*`stream_port`/);
      assert.match(blind.problem(), /Not reading ledger/);
      const [checked] = await Promise.all([blind.checked(), assert.rejects(blind.source.measure(), /`stream_port`/)]);
      assert.match(checked, /`stream_port`/);
      assert.doesNotMatch(checked, /is empty|recreated/);
      assert.deepEqual([blind.got, blind.lost], [range(readable), []]);
      assert.match(blind.problem(), /Not reading ledger/);
      await blind.close();

      const reading = open();
      assert.equal((await reading.source.measure()).ready, count - readable);
      assert.match(await reading.checked(), new RegExp(`has offsets 0 to ${count - 1}`));
      assert.deepEqual(
        await open()
          .consume()
          .received(count - readable),
        range(count - readable, readable),
      );
    });
  }

  test('a batch of one is read, and so is one that ends a plain chunk while the reader is quiet', async (t) => {
    for (const chunks of [[plain(1, 1), [batch(1, 2)], plain(1, 3)], [[...plain(1, 1), batch(2, 2)]]]) {
      const { send, open } = await setUp(t);
      await send(...plain(1, 0));
      const reading = open().consume();
      await reading.received(1);
      for (const chunk of chunks) await send(...chunk);
      assert.deepEqual(await reading.received(4), range(4));
    }
  });

  test('once a partition has had a batch, a later owner with no port stops at a gap of one', async (t) => {
    const { send, open } = await setUp(t);
    await send(batch(2, 0));
    await send(...plain(1, 2));
    const first = open().consume();
    await first.received(3);
    await until(async () => (await first.source.measure()).ready === 0, 'the checkpoint');
    await first.close();
    for (const chunk of [plain(1, 3), [batch(1, 4)], plain(1, 5)]) await send(...chunk);
    const blind = open({}).consume();
    assert.match(await blind.stopped(), /no message at offsets 4 to 4/);
    assert.deepEqual(blind.got, [3]);
  });

  test('first, last, next, a time and an offset all count the messages in batches', async (t) => {
    const cases = [
      ['first', 0],
      ['last', 20],
      ['next', 30],
      [15, 15],
      ['time', 10],
    ];
    await Promise.all(
      cases.map(async ([start, from]) => {
        const { send, open } = await setUp(t);
        await send(batch(10, 0));
        const time = new Date(1000 * Math.ceil((Date.now() + 50) / 1000));
        await until(() => Date.now() > time);
        await send(batch(5, 10), ...plain(5, 15));
        await send(batch(10, 20));
        const reading = open({ stream_port: broker.streamPort, start: start === 'time' ? time.toISOString() : start });
        reading.consume();
        await until(
          () =>
            reading.got.length > 0 ||
            (start === 'next' && !reading.problem() && reading.source.measure().then(({ ready }) => ready === 0)),
        );
        await send(...plain(1, 30));
        assert.deepEqual(await reading.received(31 - from), range(31 - from, from));
      }),
    );
  });

  test('a position inside a batch is kept, and a recreated stream is still noticed', async (t) => {
    const { send, open, vhost } = await setUp(t);
    await send(batch(10, 0));
    const first = open().consume({ holds: true });
    await first.received(10);
    for (const delivery of first.held.slice(0, 4)) delivery.ack();
    await until(async () => (await first.source.measure()).ready === 6, 'the checkpoint');
    await first.close();
    const second = open().consume();
    assert.deepEqual(await second.received(6), range(6, 4));
    await second.close();

    await vhost.channel.deleteQueue('ledger');
    await vhost.channel.assertQueue('ledger', { arguments: STREAM });
    await (await openProducer(t, broker, vhost, 'ledger')).send(batch(20, 100));
    await assert.rejects(open().source.measure(), /recreated/);
  });

  test('no more is delivered than the memory holds, and the rest follows in order', async (t) => {
    const { send, open } = await setUp(t);
    await send(batch(1000, 0), batch(1000, 1000));
    const reading = open().consume({ bytes: 200_000, holds: true });
    let most = 0;
    await until(() => {
      most = Math.max(most, reading.held.length);
      for (const delivery of reading.held.splice(0)) delivery.ack();
      return reading.got.length >= 2000;
    });
    assert.deepEqual(reading.got, range(2000));
    assert.ok(most < 200, `${most} were held`);
  });

  test('a batch that cannot be read stops the partition there', async (t) => {
    const { send, open } = await setUp(t);
    await send(...plain(2, 0), batchEntry(range(3).map(message), 6), ...plain(1, 5));
    const reading = open().consume();
    const expected = /offsets 2 to 4 of ledger cannot be read.*--to 5/;
    assert.match(await reading.stopped(), expected);
    assert.match(await open().checked(), expected);
    await assert.rejects(open().source.measure(), expected);
    assert.deepEqual(reading.got, [0, 1]);
  });

  test('dev reads them too', async (t) => {
    const { send, configOf } = await setUp(t);
    await send(batch(3, 0));
    await send(batch(2, 3));
    const copy = await Copy.open(configOf({ stream_port: broker.streamPort }), systemClock, assert.fail);
    t.after(() => copy.close());
    const got = [];
    copy.feeds[0].consume({ take: (delivery) => got.push(delivery.message.streamOffset) && delivery.ack() });
    await send(...plain(1, 5));
    assert.deepEqual(await until(() => got.length >= 3 && got), [3, 4, 5]);
    await copy.close();
  });

  test('each row is stored once through a kill, and audit and rewind agree', async (t) => {
    const ledger = await setUpLedger(t, { broker });
    const { send, storeOffsets } = await openProducer(t, broker, ledger.vhost, 'ledger');
    await send(...plain(10, 0), batch(10, 10), ...plain(10, 20));
    const blind = ledger.startWorker();
    assert.equal((await blind.logged(/offsets 10 to 19 of ledger/)).severity, 'ERROR');
    const ready = await blind.get('/readyz');
    assert.deepEqual([ready.status, /`stream_port`/.test(ready.text)], [503, true]);
    assert.match((await ledger.run('status')).stdout, /ledger: .*`stream_port`/);
    assert.deepEqual(await ledger.stored(), range(10));
    await blind.process.kill();

    ledger.pipeline.rabbitmq.stream_port = broker.streamPort;
    ledger.google.bigquery.faults.set({ latencyMs: 40 });
    for (let from = 30; from < 1030; from += 100) {
      await send(batch(99, from), ...plain(1, from + 99));
      await storeOffsets(2);
    }
    await send(batch(70, 1030));
    const first = ledger.startWorker();
    await ledger.untilStored(100);
    await first.process.kill();
    const second = ledger.startWorker();
    await Promise.all([ledger.untilStored(1100), ledger.untilPublished(1100)]);
    await second.process.stop();
    assert.deepEqual(await ledger.stored(), range(1100));
    assert.deepEqual(outOfOrder(ledger.entries()), []);

    const [audit, rewind] = await Promise.all([
      ledger.run('audit', '--json'),
      ledger.run('rewind', '--sink', 'pubsub', '--to', 'last', '--json'),
    ]);
    assert.deepEqual([audit.json.ok, audit.json.results[0].stored_once], [true, 1100]);
    assert.equal(rewind.json.moves[0].to, 1050);
  });
});

describe('other gaps', { concurrency: 4 }, () => {
  test('stored offsets stop nothing, and share one connection', async (t) => {
    const { send, storeOffsets, open, dials } = await setUp(t);
    await send(...plain(1, 0));
    for (let n = 1; n < 200; n++) {
      await storeOffsets(1 + (n % 3));
      await send(...plain(1, n));
    }
    const reading = open({ stream_port: broker.streamPort }).consume();
    assert.deepEqual(await reading.received(200), range(200));
    assert.ok(dials() < 10, `${dials()} connections`);
    assert.deepEqual([reading.lost, reading.entries.filter(({ severity }) => severity !== 'INFO')], [[], []]);
    assert.doesNotMatch(await reading.checked(), /compressed/);
  });

  test('without the port, stored offsets are passed once the config says that no producer compresses', async (t) => {
    const { send, storeOffsets, open, dials } = await setUp(t);
    await send(...plain(1, 0));
    await storeOffsets(5);
    await send(...plain(1, 1));
    const blind = open({}).consume();
    assert.match(await blind.stopped(), /offsets 1 to 5 of ledger.*set `stream_port: none`/);
    await blind.close();
    const told = open({ stream_port: 'none' }).consume();
    assert.deepEqual([await told.received(1), dials()], [[1], 0]);
    await send(batch(2, 2));
    assert.match(await told.stopped(), /The newest messages of ledger are compressed.*has `stream_port: none`/);
  });

  test('a named port that is down stops even a gap of one', async (t) => {
    const { send, open } = await setUp(t);
    await send(...plain(1, 0), batch(1, 1), ...plain(1, 2));
    const reading = open({ stream_port: broker.port }).consume();
    assert.match(await reading.stopped(), new RegExp(`cannot be used at 127.0.0.1:${broker.port}`));
    assert.deepEqual(reading.got, [0]);
  });

  for (const hasPort of [true, false]) {
    test(`retention is reported and stops nothing, ${hasPort ? 'with' : 'without'} the port`, async (t) => {
      const { vhost, open } = await setUp(t, { ...SMALL_SEGMENTS, 'x-max-length-bytes': 6000 });
      const settings = hasPort ? undefined : {};
      const publish = async (from) => {
        for (const n of range(20, from)) await vhost.publish('ledger', [JSON.stringify({ n, pad: 'x'.repeat(900) })]);
      };
      await vhost.publish('ledger', ['{"n":0}']);
      const first = open(settings).consume();
      await first.received(1);
      await first.close();
      await publish(1);
      await until(async () => /has deleted offsets 1 to/.test(await open(settings).checked()), 'retention');
      const second = open(settings).consume();
      await until(() => second.got.at(-1) === 20, 'the newest message');
      assert.deepEqual(
        second.lost.map(([from]) => from),
        [1],
      );
      assert.deepEqual(second.got, range(21 - second.got[0], second.got[0]));
    });
  }

  test('the bookkeeping that begins the oldest segment is no loss, and alone it is no recreated stream', async (t) => {
    const { vhost, open, storeOffsets } = await setUp(t, { ...SMALL_SEGMENTS, 'x-max-length-bytes': 4000 });
    // A segment begins with a summary of what has been stored, if anything has.
    await storeOffsets(1);
    const publish = (n) => vhost.publish('ledger', [JSON.stringify({ n, pad: 'x'.repeat(2500) })]);
    await publish(0);
    const first = open().consume();
    await first.received(1);
    await first.close();
    await publish(1);
    await until(async () => /has offsets 2 to 3/.test(await open().checked()), 'retention');
    const second = open().consume();
    assert.deepEqual([await second.received(1), second.lost], [[1], []]);

    await second.close();
    const policy = { pattern: '^ledger$', definition: { 'max-length-bytes': 1000 }, 'apply-to': 'queues' };
    await vhost.api('PUT', `/policies/${vhost.name}/short`, policy);
    assert.doesNotMatch(await until(async () => /.*is empty.*/.exec(await open().checked())?.[0]), /recreated/);
  });
});

test('a plain stream opens no connection to the port, and a sample reads its end once', async (t) => {
  const { send, open, dials, counted, vhost } = await setUp(t);
  await send(...plain(5, 0));
  await counted(5);
  const reading = open().consume();
  await reading.received(5);
  await until(async () => (await reading.source.measure()).ready === 0, 'the checkpoints');
  await reading.close();

  const consumes = t.mock.method(Object.getPrototypeOf(Object.getPrototypeOf(vhost.channel)), 'consume');
  const { source } = open();
  await source.measure();
  const ends = consumes.mock.calls.filter(
    ({ arguments: [queue, , options] }) => queue === 'ledger' && options.arguments['x-stream-offset'] === 'last',
  );
  assert.deepEqual([ends.length, dials()], [1, 0]);
});

test('RabbitMQ 3.13 ends the connection at a batch, which is then explained or read', async (t) => {
  const old = await startBroker({ ...QUICK_TIMERS, series: '3.13', stream: true });
  t.after(() => old.close());
  const { send, open, vhost } = await setUp(t, {}, old);
  for (const chunk of [plain(2, 0), [batch(3, 2)], plain(1, 5)]) await send(...chunk);
  const blind = open({}).consume();
  assert.match(await blind.stopped(), /RabbitMQ 3 ended the connection that was reading ledger.*`stream_port`/);
  // Later attempts end only a connection of the partition's own, and leave the one that other pipelines share.
  const consumers = () => vhost.api('GET', `/consumers/${vhost.name}`);
  const sharedOne = () =>
    until(async () => (await consumers()).find(({ queue }) => queue.name.endsWith('.retry'))?.consumer_tag);
  const untilTried = (times) => until(() => attempts.mock.callCount() >= times, 'more attempts');
  const attempts = t.mock.method(PartitionView.prototype, 'watchForCrash');
  await untilTried(2);
  const tag = await sharedOne();
  await untilTried(attempts.mock.callCount() + 3);
  assert.equal(await sharedOne(), tag);
  await blind.close();
  const reading = open().consume();
  await until(() => reading.got.includes(5), 'the last message');
  assert.deepEqual([...new Set([...blind.got, ...reading.got])], range(6));
  await reading.close();
  await send(batch(4, 6));
  assert.match(await open().checked(), /has offsets 0 to 9/);
});

test('batches from before the plugin was turned off are not skipped', async (t) => {
  const { send, open } = await setUp(t);
  for (const chunk of [plain(1, 0), [batch(5, 1)], plain(1, 6)]) await send(...chunk);
  await broker.ctl('eval', 'rabbit:stop_apps([rabbitmq_stream]).');
  const reading = open({ management_url: broker.managementUrl }).consume();
  assert.match(await reading.stopped(), /offsets 1 to 5.*has that plugin off.*`stream_port: none`/);
  assert.deepEqual(reading.got, [0]);
});
