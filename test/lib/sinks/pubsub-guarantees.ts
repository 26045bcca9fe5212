// What must hold against both the stand-in and Google's emulator.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { message } from '../../support/messages.ts';
import { ACCEPTED, BINARY } from './support.ts';

export function pubSubGuarantees(setUp, options = {}) {
  test('bodies arrive byte for byte', options, async (t) => {
    const { sink, stored } = await setUp(t);
    const batch = ['', '\ufeff{"a": "{{projectId}}"}', BINARY, 'x'.repeat(1_000_000)].map((body) => message(body));
    assert.deepEqual(await sink.write(batch), ACCEPTED);
    const arrived = (await stored(batch.length)).map(({ data }) => Buffer.from(data));
    assert.deepEqual(arrived.sort(Buffer.compare), batch.map(({ body }) => body).sort(Buffer.compare));
  });

  test('metadata and headers arrive as attributes, however odd their values', options, async (t) => {
    const { sink, stored, omitted } = await setUp(t);
    const fields = { id: 'm', routingKey: 'order.paid', contentType: 'text/plain', contentEncoding: 'gzip' };
    const headers = {
      text: '{{projectId}}',
      number: 12.4,
      none: null,
      table: { a: [true] },
      half: 'a\ud800',
      toString: '',
    };
    assert.deepEqual(await sink.write([message('a', { ...fields, headers })]), ACCEPTED);
    assert.deepEqual((await stored(1))[0].attributes, {
      message_id: 'm',
      routing_key: 'order.paid',
      content_type: 'text/plain',
      content_encoding: 'gzip',
      text: '{{projectId}}',
      number: '12.4',
      none: 'null',
      table: '{"a":[true]}',
      half: 'a\ufffd',
      toString: '',
    });
    assert.deepEqual(omitted, []);
  });

  test('full batches side by side arrive once each', options, async (t) => {
    const { sink, stored } = await setUp(t);
    const batches = [0, 1, 2].map((n) =>
      Array.from({ length: sink.batching.messages }, (_, i) => message(`${n}.${i}`)),
    );
    assert.deepEqual(await Promise.all(batches.map((batch) => sink.write(batch))), [ACCEPTED, ACCEPTED, ACCEPTED]);
    const arrived = (await stored(3000)).map(({ data }) => String(data));
    assert.deepEqual(arrived.sort(), batches.flatMap((batch) => batch.map(({ body }) => String(body))).sort());
  });

  test('a missing topic refuses no message', options, async (t) => {
    const { sink } = await setUp(t, { topic: 'missing' });
    const { details, ...outcome } = await sink.write([message('a')]);
    assert.match(details, /not found/);
    assert.deepEqual(outcome, {
      kind: 'retry',
      problem: 'Pub/Sub refuses missing (NOT_FOUND)',
      fix: 'Create the topic, or correct its name.',
    });
  });
}
