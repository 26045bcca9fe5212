// `routing_keys` are matched against the producer's key, also behind a station. A sink that lists the queue's name there
// looks as if it took that whole queue, and would miss a site's traffic unnoticed if another sink had it acked.

import { matcher } from '../pipeline/routing-keys.ts';
import type { Delivery, DeliveryHandler, PipelineInfo } from '../sources/source.ts';
import { isFromStation } from './station-route.ts';

/** Has such messages parked. The config cannot be refused, since the default exchange does make a queue's name the key. */
export function parkingMisrouted(
  handler: DeliveryHandler,
  queues: readonly string[],
  { sinks }: PipelineInfo,
): DeliveryHandler {
  const naming = sinks.flatMap(({ name, routingKeys = [] }) =>
    queues.flatMap((queue) => (routingKeys.includes(queue) ? { name, queue, wants: matcher(routingKeys) } : [])),
  );
  if (naming.length === 0) return handler;

  function faultOf({ message }: Delivery): Delivery['fault'] {
    const { queue, routingKey } = message;
    const sink = naming.find((each) => each.queue === queue && !each.wants(routingKey));
    if (!sink || !isFromStation(message)) return undefined;
    const detail =
      `The routing_keys of ${sink.name} name the queue ${queue}, but this message has the key ${JSON.stringify(routingKey)}. ` +
      `Remove routing_keys to take every message, or list the producers' keys. For the key "${queue}" itself, write "${queue}.#".`;
    return { reason: 'unwanted', detail };
  }
  return {
    ...handler,
    take: (delivery) => handler.take(Object.assign(delivery, { fault: delivery.fault ?? faultOf(delivery) })),
  };
}
