// Reads a message in the parking queue, and copies it to be sent on. The format is in lib/amqp/stored-format.ts.
import type { ConsumeMessage } from 'amqplib';
import { type ParkedMessage, UNKNOWN_REASON } from '../../sources/parked.ts';
import { fitsInFrame } from '../encoded-size.ts';
import { headersToRepublish, type Table } from '../headers.ts';
import { type Copy, readCopy, writeCopy } from '../stored-format.ts';
import { toMessage } from '../to-message.ts';

export function readParked(raw: ConsumeMessage, queue: string): ParkedMessage {
  const original = readCopy(raw);
  const text = (name: string) => {
    const value: unknown = raw.properties.headers?.[`x-millrace-${name}`];
    return typeof value === 'string' && value !== '' ? value : undefined;
  };
  const parkedAt = Date.parse(text('parked-at') ?? '');
  return {
    message: toMessage(original, queue),
    reason: text('reason') ?? UNKNOWN_REASON,
    detail: text('detail'),
    sinks: original.sinks,
    ...(original.storedIn && { storedIn: original.storedIn }),
    ...(original.destinations && { destinations: original.destinations }),
    parkedAt: Number.isNaN(parkedAt) ? undefined : new Date(parkedAt).toISOString(),
  };
}

/** What a worker parked is copied as it is. Any other message loses only what the broker would act on again. */
export function copyParked(raw: ConsumeMessage, parked: ParkedMessage, frameMax: number, added?: Table): Copy {
  const { expiration: _expiration, userId: _userId, ...properties } = raw.properties;
  const { message, reason, detail = '', sinks = [], parkedAt = '' } = parked;
  // A reason tells the worker that this is a replay, which it must not drop.
  const kept = { 'x-millrace-reason': reason, ...headersToRepublish(raw.properties) };
  const { exchange, routingKey } = raw.fields;
  // A dead letter came by a route that its copy does not take.
  const route = exchange !== '' && { 'x-millrace-exchange': exchange, 'x-millrace-routing-key': routingKey };
  const options = { ...properties, persistent: true, headers: { ...route, ...kept, ...added } };
  if (!('CC' in kept || 'BCC' in kept) && fitsInFrame(options, frameMax)) return { content: raw.content, options };
  const original = readCopy(raw);
  const { storedIn, destinations, incarnation } = original;
  return writeCopy(original, message, frameMax, {
    reason,
    detail,
    sinks,
    parkedAt,
    storedIn,
    destinations,
    incarnation,
  });
}
