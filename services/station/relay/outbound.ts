// A local message as it is published to the master.
import type { ConsumeMessage } from 'amqplib';
import { fitsInFrame } from '../../../lib/amqp/encoded-size.ts';
import { forgetDeaths, headersToRepublish, type Table } from '../../../lib/amqp/headers.ts';
import { STATION_EXCHANGE } from '../../../lib/amqp/station-route.ts';
import { type Copy, writeCopy } from '../../../lib/amqp/stored-format.ts';
import { toMessage } from '../../../lib/amqp/to-message.ts';
import { retryQueue } from '../../../lib/amqp/topology.ts';
import type { StationConfig } from '../../../lib/config/station.ts';
import { contentId, type Message } from '../../../lib/message.ts';
import { STATION_ROUTING_KEY } from '../../../lib/sources/properties.ts';
import { oversizeQueue } from '../topology.ts';

/** The master would route a second copy by these. */
const NOT_CARRIED = ['CC', 'BCC'];

type Route = Pick<Message, 'exchange' | 'routingKey'>;

export function outbound(raw: ConsumeMessage, queue: string, config: StationConfig, frameMax: number) {
  // The master would expire it, or refuse it for naming a user of another broker.
  const { expiration, userId, clusterId, ...properties } = raw.properties;
  const ours = [config.live_queue, config.backlog_queue, oversizeQueue(config)];
  const { headers, route = raw.fields } = withoutOwnDeaths(headersToRepublish(raw.properties), ours);
  const { exchange, routingKey } = route;
  for (const key of NOT_CARRIED) delete headers[key];
  // Publishing to a queue replaces the route, so the producer's travels in headers. A message that was sent straight
  // to a local queue may have them already, from a station further out.
  if (exchange !== '' || (routingKey !== queue && !(STATION_ROUTING_KEY in headers))) {
    headers[STATION_ROUTING_KEY] = routingKey;
    if (exchange !== '') headers[STATION_EXCHANGE] = exchange;
  }
  const options = {
    ...properties,
    messageId: properties.messageId || contentId(raw.content),
    headers,
    persistent: true,
  };
  if (fitsInFrame(options, frameMax)) return { queue, content: raw.content, options };
  // Headers that are too large to publish as they are. Workers unpack them from the retry queue.
  const original = { content: raw.content, fields: { ...raw.fields, exchange, routingKey }, properties: options };
  const copy: Copy = writeCopy(original, toMessage(original, queue), frameMax);
  return { queue: retryQueue(queue), ...copy };
}

/** The record of the move from live to backlog is some 300 bytes, and the queue that it arrives in says the same. */
function withoutOwnDeaths(given: Table, ours: unknown[]): { headers: Table; route?: Route } {
  const headers = { ...given };
  const deaths: (Table | undefined)[] = Array.isArray(given['x-death']) ? given['x-death'] : [];
  // The newest comes first, and only the oldest has the producer's routing key.
  const own = deaths.findLast((death) => ours.includes(death?.queue));
  if (!own) return { headers };
  const others = deaths.filter((death) => !ours.includes(death?.queue));
  if (others.length > 0) headers['x-death'] = others;
  else delete headers['x-death'];
  forgetDeaths(headers, ours);
  const [routingKey] = [own['routing-keys']].flat();
  const exchange = typeof own.exchange === 'string' ? own.exchange : '';
  return typeof routingKey === 'string' ? { headers, route: { exchange, routingKey } } : { headers };
}
