// Bodies are views of what was read from the socket, which a delivery must be able to let go of.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setImmediate } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { encodeRows } from '../../../../lib/sinks/bigquery/encode.ts';
import { planLayout } from '../../../../lib/sinks/bigquery/layout.ts';
import { bodies, consume, numbered, PARKING, vhostWithQueue } from './harness.ts';

setFlagsFromString('--expose-gc');
const collect = runInNewContext('gc');

/** Those of the reads that something still keeps alive. */
async function kept(reads) {
  await setImmediate();
  collect();
  return reads.filter((read) => read.deref());
}

/** The last message is in a read of its own, since the connection keeps its latest. */
async function holding(t, vhost) {
  const worker = consume(t, vhost.url, { prefetch: 60 });
  const got = [...(await worker.received(5))];
  const reads = got.map(({ message }) => new WeakRef(message.body.buffer));
  await vhost.publish('events', ['last']);
  await worker.received(6);
  await worker.consumer.stop();
  assert.equal((await kept(reads)).length, 5);
  return { got, reads };
}

async function publishFive(vhost, queue, headers, prefix = '') {
  for (const body of numbered(5)) vhost.channel.sendToQueue(queue, Buffer.from(prefix + body), { headers });
  await vhost.channel.waitForConfirms();
}

test('a compact delivery keeps nothing of its read, even with a binary header and an append under way', async (t) => {
  const vhost = await vhostWithQueue(t);
  await publishFive(vhost, 'events', { key: Buffer.from('binary') });
  const { got, reads } = await holding(t, vhost);
  const layout = planLayout([{ name: 'source_payload', type: 'STRING' }]);
  const append = encodeRows(
    'stream',
    layout,
    got.map(({ message }) => message),
  );
  for (const delivery of got) delivery.compact();
  assert.deepEqual([await kept(reads), bodies(got)], [[], numbered(5)]);
  assert.match(String(append.request(true)), /m0.*m4/s);
});

test('a stored copy with its metadata ahead of its body is compacted to the same body, and is parked whole', async (t) => {
  const vhost = await vhostWithQueue(t);
  await vhost.channel.assertQueue('events.retry');
  const metadata = '{"properties":{},"headers":{"tenant":"a"}}';
  await publishFive(vhost, 'events.retry', { 'x-millrace-metadata-bytes': metadata.length }, metadata);
  const { got, reads } = await holding(t, vhost);
  for (const delivery of got) delivery.compact();
  assert.deepEqual([await kept(reads), bodies(got)], [[], numbered(5)]);
  assert.equal(await got[0].park(PARKING), true);
  assert.equal(String((await vhost.channel.get('events.parked')).content), 'm0');
});

test('a delivery lets go of its read as soon as it waits to be parked', async (t) => {
  const vhost = await vhostWithQueue(t);
  await publishFive(vhost, 'events', {});
  const { got } = await holding(t, vhost);
  const parked = got[0].park(PARKING);
  assert.equal(got[0].message.body.buffer.byteLength, 2);
  assert.equal(await parked, true);
});
