import assert from 'node:assert/strict';
import { test } from 'node:test';
import { parkingMisrouted } from '../../../../lib/amqp/queue-as-key.ts';
import { readCopy, writeCopy } from '../../../../lib/amqp/stored-format.ts';
import { toMessage } from '../../../../lib/amqp/to-message.ts';

const death = (queue, exchange, ...keys) => ({ queue, exchange, 'routing-keys': keys, reason: 'expired', count: 1 });
const deaths = (...list) => ({ 'x-death': list });
const EXPIRED = death('live', 'station', 'pump.alarm', 'cc');
const KEY = { 'x-station-routing-key': 'pump.alarm' };

// The route of delivery from the queue `backlog`, the headers, and the route that sinks get.
const CASES = {
  'a relay that names only the key': [['', 'backlog'], KEY, ['', 'pump.alarm']],
  'a message published again with its headers': [['shop', 'order.new'], KEY, ['shop', 'order.new']],
  'a dead letter that no station carried': [['', 'backlog'], deaths(EXPIRED), ['', 'backlog']],
  'a shovel to the direct exchange': [['backlog.shovel', 'backlog'], deaths(EXPIRED), ['station', 'pump.alarm']],
  'a message that was set aside, and had died before it reached the station': [
    ['backlog.fanout', 'backlog'],
    deaths(death('backlog.oversize', '', 'x'), death('backlog', '', 'backlog'), EXPIRED, death('jobs', '', 'jobs')),
    ['station', 'pump.alarm'],
  ],
  'a caught message whose history the master replaced': [
    ['', 'backlog'],
    deaths(death('backlog.caught', 'backlog.fanout', 'backlog')),
    ['backlog.fanout', 'backlog', true],
  ],
  'a history that makes no sense': [
    ['backlog.shovel', 'backlog'],
    deaths(null, 7, { queue: 'live', 'routing-keys': 'pump.alarm' }),
    ['backlog.shovel', 'backlog', true],
  ],
};

for (const [name, [[exchange, routingKey], headers, expected]] of Object.entries(CASES)) {
  test(`the route is right for ${name}, and in its copy`, () => {
    const raw = { content: Buffer.from(''), fields: { exchange, routingKey }, properties: { headers } };
    const message = toMessage(raw, 'backlog');
    // A copy holds either the producer's route or the route of delivery.
    const copies = [message, { ...message, exchange, routingKey }].map((each) => {
      const { content, options } = writeCopy(raw, each, 131_072);
      const fields = { exchange: '', routingKey: 'backlog.retry' };
      return toMessage(readCopy({ content, fields, properties: options }), 'backlog');
    });
    for (const each of [message, ...copies]) {
      assert.deepEqual([each.exchange, each.routingKey, each.routingKeyLost], [expected[0], expected[1], expected[2]]);
    }
  });
}

const delivered = (exchange, routingKey, headers) => ({
  content: Buffer.from(''),
  fields: { exchange, routingKey },
  properties: { headers },
});

function copyOf(original) {
  const { content, options } = writeCopy(original, toMessage(original, 'backlog'), 131_072);
  return readCopy({ content, fields: { exchange: '', routingKey: 'backlog.retry' }, properties: options });
}

test("a station's message, or its copy, is parked if a sink lists the queue's name and would miss it", () => {
  const relayed = { ...KEY, 'x-station-exchange': 'station' };
  function faultOf(original, routingKeys) {
    const delivery = { message: toMessage(original, 'backlog') };
    const sinks = [{ name: 'all' }, { name: 'table', routingKeys }];
    parkingMisrouted({ take() {} }, ['backlog'], { sinks }).take(delivery);
    return delivery.fault?.reason;
  }
  for (const [raw, reason] of [
    [delivered('', 'backlog', KEY), 'unwanted'],
    [delivered('', 'backlog', relayed), 'unwanted'],
    [delivered('station', 'pump.alarm', relayed), 'unwanted'],
    [delivered('backlog.fanout', 'pump.alarm', {}), 'unwanted'],
    [delivered('backlog.fanout', 'backlog', deaths(EXPIRED)), 'unwanted'],
    [delivered('backlog.shovel', 'backlog', deaths(EXPIRED)), 'unwanted'],
    [delivered('', 'backlog', deaths(death('backlog.caught', 'backlog.fanout', 'pump.alarm'))), 'unwanted'],
    [delivered('shop', 'pump.alarm', {}), undefined],
    [delivered('', 'backlog', {}), undefined],
    [delivered('shop', 'pump.alarm', deaths(death('delay', 'later', 'pump.alarm'))), undefined],
  ]) {
    for (const each of [raw, copyOf(raw), copyOf(copyOf(raw))]) {
      const reasons = [['backlog'], ['backlog', '*.alarm'], ['backlog.#'], ['live']].map((keys) => faultOf(each, keys));
      assert.deepEqual(reasons, [reason, undefined, undefined, undefined], JSON.stringify(raw));
    }
  }
});

test("the key counts as lost in the first relay's copy of a backlog message with very large headers", () => {
  const copy = copyOf(delivered('', 'backlog', { ...deaths(EXPIRED), large: 'x'.repeat(200_000) }));
  for (const each of [copy, copyOf(copy)]) assert.equal(toMessage(each, 'backlog').routingKeyLost, true);
});
