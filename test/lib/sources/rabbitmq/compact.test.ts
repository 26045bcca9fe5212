// Bodies are views of what was read from the socket, which a delivery must be able to let go of.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setImmediate } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { readProperties } from '../../../../lib/amqp/read-properties.ts';
import { encodeRows } from '../../../../lib/sinks/bigquery/encode.ts';
import { planLayout } from '../../../../lib/sinks/bigquery/layout.ts';
import { bodies, consume, numbered, PARKING, vhostWithQueue } from './harness.ts';
import { field, hex, join, publishFrames, text, uint } from './raw-frames.ts';

setFlagsFromString('--expose-gc');
const collect = runInNewContext('gc');

/** Those of the reads that something still keeps alive. */
async function kept(reads) {
  await setImmediate();
  collect();
  return reads.filter((read) => read.deref());
}

test('a compact delivery keeps nothing of its read, even with a binary header and an append under way', async (t) => {
  const vhost = await vhostWithQueue(t);
  await vhost.publish('events', numbered(5), { headers: { key: Buffer.from('binary') } });
  const worker = consume(t, vhost.url);
  const got = [...(await worker.received(5))];
  const reads = got.map(({ message }) => new WeakRef(message.body.buffer));
  // The connection keeps its latest read, so there has to be another.
  await vhost.publish('events', ['last']);
  await worker.received(6);
  assert.equal((await kept(reads)).length, 5);

  const layout = planLayout([{ name: 'source_payload', type: 'STRING' }]);
  const append = encodeRows(
    'stream',
    layout,
    got.map(({ message }) => message),
  );
  for (const delivery of got) delivery.compact();
  assert.deepEqual([await kept(reads), bodies(got)], [[], numbered(5)]);
  assert.match(String(append.request(true)), /m0.*m4/s);
  assert.equal(await got[0].park(PARKING), true);
  assert.equal(String((await vhost.channel.get('events.parked')).content), 'm0');
});

test('a stored copy is compact from the start, and is not copied again for the metadata ahead of its body', async (t) => {
  const vhost = await vhostWithQueue(t);
  await vhost.channel.assertQueue('events.retry');
  const metadata = '{"properties":{},"headers":{"tenant":"a"}}';
  await vhost.publish('events.retry', [`${metadata}m0`], { headers: { 'x-millrace-metadata-bytes': metadata.length } });
  const [delivery] = await consume(t, vhost.url).received(1);
  delivery.compact();
  assert.deepEqual([bodies([delivery]), delivery.message.body.buffer.byteLength], [['m0'], metadata.length + 2]);
});

test('binary headers share one copy, and a binary routing key has its own', async (t) => {
  const vhost = await vhostWithQueue(t);
  const table = join(field('a', 'x', text(hex('01'))), field('b', 'x', text(hex('0203'))));
  await vhost.channel.bindQueue('events', 'amq.fanout', '');
  const properties = join(uint(0x2000, 2), text(table));
  await publishFrames(vhost, { exchange: 'amq.fanout', routingKey: hex('ff'), properties });
  const [{ message }] = await consume(t, vhost.url).received(1);
  assert.deepEqual([message.headers, message.routingKeyBytes.buffer.byteLength], [{ a: 'AQ==', b: 'AgM=' }, 1]);
  const { a, b } = readProperties(properties, 0).headers;
  assert.ok(a.buffer === b.buffer && a.buffer.byteLength < table.length);
});
