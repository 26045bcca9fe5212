import assert from 'node:assert/strict';
import { test } from 'node:test';
import * as fc from 'fast-check';
import { FrameReader } from '../../../../lib/amqp/frame-reader.ts';
import { hex, join, short, text, uint } from './raw-frames.ts';

const SEED = { seed: Number(process.env.SEED ?? 20_270_101), numRuns: 300 };

const frame = (type, channel, ...payload) => join([type], uint(channel, 2), text(join(...payload)), [0xce]);
const heartbeat = frame(8, 0);
const header = (channel, size) => frame(2, channel, uint(60, 2), uint(0, 4), uint(size, 6), uint(0x80, 2), short('id'));
const deliver = (channel, tag, routingKey) =>
  frame(
    1,
    channel,
    uint(60, 2),
    uint(60, 2),
    short('us'),
    uint(0, 2),
    uint(tag, 6),
    [1],
    short('app'),
    short(routingKey),
  );

/** All that a reader makes of these reads, when the socket runs dry after each. */
function framesOf(reads, maxFrameSize = 0) {
  let waiting = null;
  const read = () => {
    const incoming = waiting;
    waiting = null;
    return incoming;
  };
  const reader = new FrameReader({
    read,
    maxFrameSize,
    decode: (bytes) => ({ channel: 0, other: Buffer.from(bytes) }),
  });
  return reads.flatMap((bytes) => {
    const frames = [];
    waiting = bytes;
    for (let next = reader.next(); next; next = reader.next()) frames.push(next);
    return frames;
  });
}

function cut(bytes, sizes) {
  const reads = [];
  for (let at = 0; at < bytes.length; at += reads.at(-1).length)
    reads.push(Buffer.from(bytes.subarray(at, at + sizes[reads.length % sizes.length])));
  return reads;
}

test('gives each channel its messages whole, however frames alternate and wherever reads end', () => {
  const message = fc.record({
    tag: fc.integer({ min: 1, max: 2 ** 47 }),
    routingKey: fc.constantFrom('', 'order.paid', 'order.sent', 'größe'),
    body: fc.uint8Array({ maxLength: 120, size: 'max' }).map((bytes) => Buffer.from(bytes)),
    frameBytes: fc.integer({ min: 10, max: 150 }),
  });
  const channels = fc.array(fc.array(message, { maxLength: 5 }), { minLength: 1, maxLength: 3 });
  const sizes = fc.array(fc.oneof(fc.integer({ min: 1, max: 12 }), fc.integer({ min: 1, max: 900 })), { minLength: 1 });
  const property = fc.property(channels, fc.array(fc.nat(), { minLength: 1 }), sizes, (channels, turns, sizes) => {
    const queued = channels.map((messages, index) =>
      messages.flatMap(({ tag, routingKey, body, frameBytes }) => [
        deliver(index + 1, tag, routingKey),
        header(index + 1, body.length),
        ...cut(body, [frameBytes]).map((part) => frame(3, index + 1, part)),
      ]),
    );
    queued.push([heartbeat, heartbeat]);
    const sent = [];
    for (let left = queued; left.length > 0; left = left.filter(({ length }) => length > 0))
      sent.push(...left[turns[sent.length % turns.length] % left.length].splice(0, 1));

    const frames = framesOf(cut(Buffer.concat(sent), sizes));
    const on = (channel) => frames.filter((each) => each.channel === channel);
    assert.deepEqual(
      on(0).map(({ other }) => other),
      [heartbeat, heartbeat],
    );
    for (const [index, messages] of channels.entries()) {
      assert.deepEqual(
        on(index + 1).map(
          ({ content, size, fields }) => content ?? (size === undefined ? fields : [size, fields.messageId]),
        ),
        messages.flatMap(({ tag, routingKey, body }) => [
          { consumerTag: 'us', deliveryTag: tag, redelivered: true, exchange: 'app', routingKey },
          [body.length, 'id'],
          ...(body.length > 0 ? [body] : []),
        ]),
      );
    }
  });
  fc.assert(property, SEED);
});

test('a routing key that is not UTF-8 is not taken for the text before it', () => {
  const keys = framesOf([join(deliver(1, 1, 'é'), deliver(1, 2, hex('e9')))]).map(({ fields }) => fields.routingKey);
  assert.deepEqual(keys, ['é', '\udce9']);
});

test('refuses frames that would give a wrong body, in one read or in many', () => {
  const unended = (bytes) => join(bytes.subarray(0, -1), [0]);
  const faults = [
    [join(header(1, 4), unended(frame(3, 1, 'body'))), /does not end/],
    [join(header(1, 8), unended(frame(3, 1, 'body'))), /does not end/],
    [unended(header(1, 4)), /does not end/],
    [join(header(1, 6), frame(3, 1, 'body'), frame(3, 1, 'body')), /longer than its header/],
    [frame(3, 1, 'body'), /longer than its header/],
    [join([1], uint(1, 2), uint(2 ** 31, 4)), /over the limit/],
  ];
  for (const [bytes, expected] of faults)
    for (const size of [1, 1000]) assert.throws(() => framesOf(cut(bytes, [size]), 4096), expected);
});
