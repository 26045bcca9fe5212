// Whether what a queue drops is kept anywhere. The broker discards a dead letter that it cannot route, without a word.
import * as z from 'zod';
import { matcher } from '../../pipeline/routing-keys.ts';
import { type Management, table } from '../management.ts';
import type { Settings } from './losses.ts';

export const notFound = z.object({ error: z.literal('Object Not Found') }).transform(() => undefined);

const exchangeDetails = z.object({ type: z.string(), arguments: table, policy: z.string().nullish() });
const binding = z.object({ destination: z.string(), destination_type: z.string(), routing_key: z.string() });
const policyDetails = z.object({ definition: table });

/** Why dead letters are lost, as a clause, or undefined if they reach another queue. */
export async function deadLetterFault(api: Management, queue: Settings): Promise<string | undefined> {
  const [exchange, key] = ['dead-letter-exchange', 'dead-letter-routing-key'].map((setting) => {
    const value = queue.arguments[`x-${setting}`] ?? queue.effective[setting];
    return typeof value === 'string' ? value : undefined;
  });
  if (exchange === undefined) return 'it has no dead-letter exchange';

  const find = <T>(kind: string, name: string, shape: z.ZodType<T>) =>
    api.get(api.path(kind, name), z.union([shape, notFound]));
  const visited = new Set<string>();

  async function routes(name: string): Promise<boolean | 'missing'> {
    if (name === '') {
      return Boolean(key && key !== queue.name && (await find('queues', key, z.object({ name: z.string() }))));
    }
    if (visited.has(name)) return false;
    visited.add(name);
    const found = await find('exchanges', name, exchangeDetails);
    if (!found) return 'missing';
    for (const each of await api.get(`${api.path('exchanges', name)}/bindings/source`, z.array(binding))) {
      if (!mayMatch(found.type, each.routing_key, key)) continue;
      // A dead letter that comes back to its own queue is dropped as a cycle.
      if (each.destination_type === 'queue' && each.destination !== queue.name) return true;
      if (each.destination_type === 'exchange' && (await routes(each.destination)) === true) return true;
    }
    const policy = found.policy ? await find('policies', found.policy, policyDetails) : undefined;
    const alternate = found.arguments['alternate-exchange'] ?? policy?.definition['alternate-exchange'];
    return typeof alternate === 'string' && (await routes(alternate)) === true;
  }

  const routed = await routes(exchange);
  if (routed === true) return undefined;
  return `its dead-letter exchange "${exchange}" ${routed ? 'does not exist' : 'routes to no other queue'}`;
}

/** With no key of the queue's own, each dead letter keeps the one it came with, which cannot be known here. */
function mayMatch(type: string, bindingKey: string, key: string | undefined): boolean {
  if (key === undefined) return true;
  if (type === 'direct') return bindingKey === key;
  return type !== 'topic' || matcher([bindingKey])(key);
}
