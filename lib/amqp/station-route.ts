// Finds the exchange and routing key that a producer used at a site, in a message that a station brought to the master.
// Sites upgrade long after their workers, so whatever a station has once sent must stay readable.
//
//   relay                      publishes straight to the queue, and names the route in two headers
//   shovel, a live message     keeps its key, through the exchange `<queue>.fanout`
//   shovel, a backlog message  has the queue's name as its key since it was dead-lettered, and its route in `x-death`
//   shovel, `<queue>.shovel`   is a direct exchange, so the key is always the queue's name. `x-death` is as above
//   shovel, a caught message   was dead-lettered again on the master, from `<queue>.caught`
//   relay, no route headers    a backlog message with huge headers is a copy in the retry queue, keyed by the queue
import type { Json, Message } from '../message.ts';
import { STATION_ROUTING_KEY } from '../sources/properties.ts';

export const STATION_EXCHANGE = 'x-station-exchange';

export const fanoutExchange = (queue: string) => `${queue}.fanout`;
const directExchange = (queue: string) => `${queue}.shovel`;
export const caughtQueue = (queue: string) => `${queue}.caught`;

type Route = Pick<Message, 'exchange' | 'routingKey' | 'routingKeyLost'>;
type Death = Route & { queue: string; expired: boolean };

/**
 * For a message that did not come through a station, this is the route that it was delivered with. `packed` is for a
 * copy that kept its headers as JSON.
 */
export function producerRoute(delivered: Route, headers: Message['headers'], queue: string, packed: boolean): Route {
  const route = stationRoute(delivered, headers, queue);
  if (route) return route;
  // Nothing tells the relay's copy from any other dead letter, so its `x-death` cannot be trusted to name the key.
  const doubtful = packed && delivered.exchange === '' && delivered.routingKey === queue && headers?.['x-death'];
  return doubtful ? { ...delivered, routingKeyLost: true } : delivered;
}

/** Also for a copy. A shovel's backlog message has the very route by which it once came to a queue and expired there. */
export function isFromStation({ queue, exchange, routingKey, headers = {} }: Message): boolean {
  const expiredSo = (death: Death) => death.expired && death.exchange === exchange && death.routingKey === routingKey;
  return (
    STATION_ROUTING_KEY in headers || exchange === fanoutExchange(queue) || deathsIn(headers['x-death']).some(expiredSo)
  );
}

function stationRoute(delivered: Route, headers: Message['headers'], queue: string): Route | undefined {
  const { exchange, routingKey } = delivered;
  const key = headers?.[STATION_ROUTING_KEY];
  const named = headers?.[STATION_EXCHANGE];
  // Any other key was chosen by someone, such as a program that publishes a message again with all its headers.
  if (exchange !== '' && routingKey !== queue) return undefined;
  if (typeof key === 'string') return { exchange: typeof named === 'string' ? named : exchange, routingKey: key };
  if (exchange === '' && !headers?.['x-death']) return undefined;

  const deaths = deathsIn(headers?.['x-death']);
  const caught = deaths.find((death) => death.queue === caughtQueue(queue));
  const shovelled = caught ?? delivered;
  const direct = shovelled.exchange === directExchange(queue);
  if (!direct && shovelled.exchange !== fanoutExchange(queue)) return undefined;
  if (shovelled.routingKey !== queue) return shovelled;
  // The newest comes first. Before the live queue's there may be those of the backlog and its oversize queue.
  const live = deaths.find((death) => ![queue, `${queue}.oversize`, caughtQueue(queue)].includes(death.queue));
  // RabbitMQ 4 replaces the site's `x-death` when it dead-letters a caught message.
  return live ?? { ...shovelled, routingKeyLost: direct || caught !== undefined };
}

function deathsIn(header: Json | undefined): Death[] {
  return (Array.isArray(header) ? header : []).flatMap((death) => {
    const { queue, exchange, reason, 'routing-keys': keys } = (death ?? {}) as Record<string, Json>;
    // The others are from `CC`.
    const [routingKey] = Array.isArray(keys) ? keys : [];
    const whole = typeof queue === 'string' && typeof exchange === 'string' && typeof routingKey === 'string';
    return whole ? { queue, exchange, routingKey, expired: reason === 'expired' } : [];
  });
}
