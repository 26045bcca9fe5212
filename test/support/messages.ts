import { contentId } from '../../lib/message.ts';
import { Account } from '../../lib/pipeline/budget.ts';
import { uniqueId } from '../../lib/sources/delivery-id.ts';
import { createLog } from '../../lib/telemetry/log.ts';

export function message(text, fields = {}) {
  const body = Buffer.from(text);
  return {
    body,
    id: contentId(body),
    deliveryId: uniqueId(),
    redelivered: false,
    queue: 'events',
    exchange: '',
    routingKey: 'events',
    receivedAt: Date.now(),
    ...fields,
  };
}

/** A real logger, and the entries that it has written. */
export function recordedLog() {
  const entries = [];
  return { entries, log: createLog({ write: (line) => entries.push(JSON.parse(line)) }) };
}

/** What a queue is consumed by, with a share of so many bytes. */
export const handler = (take, bytes = 2 ** 27) => ({
  take,
  sinks: [],
  parked() {},
  whyNotWriting() {},
  probeSinks: async () => {},
  memory: new Account(bytes),
});
