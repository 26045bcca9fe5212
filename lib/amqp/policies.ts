// A virtual host's policies, and how they combine with a queue's arguments.
import * as z from 'zod';
import { literally, type Management, table } from './management.ts';
import { UNREACHABLE_LIMIT } from './topology.ts';

export type Table = z.infer<typeof table>;

const policy = z.object({
  name: z.string(),
  pattern: z.string(),
  'apply-to': z.string(),
  priority: z.number(),
  definition: table,
});
export type Policy = z.infer<typeof policy>;

export const exactly = (name: string) => `^${literally(name)}$`;

/** Undefined for a pattern that uses what the broker's regular expressions have and JavaScript's lack. */
export function matches(pattern: string, name: string): boolean | undefined {
  if (/\\[AzZQhK]|\[\[:/.test(pattern)) return undefined;
  try {
    return new RegExp(pattern).test(name);
  } catch {
    return undefined;
  }
}

/** Highest priority first. Undefined if the user may not list them. */
export function listPolicies(api: Management, kind: 'policies' | 'operator-policies'): Promise<Policy[] | undefined> {
  return api.get(api.path(kind), z.array(policy)).then(
    (all) => all.sort((a, b) => b.priority - a.priority),
    () => undefined,
  );
}

/** The one of these that a queue would get. */
export function foresee(policies: Policy[] | undefined, queue: string, type: string): Policy | 'unknown' | undefined {
  if (!policies) return 'unknown';
  for (const each of policies) {
    if (!['all', 'queues', `${type}_queues`].includes(each['apply-to'])) continue;
    const matched = matches(each.pattern, queue);
    if (matched !== false) return matched ? each : 'unknown';
  }
  return undefined;
}

/** Of two limits the lower holds, and a negative one means none. */
export function lowest(...values: unknown[]): number | undefined {
  const numbers = values.filter((value) => typeof value === 'number');
  const limits = numbers.filter((value) => value >= 0);
  return limits.length > 0 ? Math.min(...limits) : numbers[0];
}

/** What a queue gets from its policy and its operator policy together. */
export function merge(own: Table = {}, operators: Table = {}): Table {
  const imposed = Object.entries(operators).map(([key, value]) => [key, lowest(value, own[key]) ?? value]);
  return { ...own, ...Object.fromEntries(imposed) };
}

/** Statistics are collected every 5 s, and a queue's policy is among them. */
export const STATISTICS_MS = 8000;
const POLL_MS = 250;

const applied = z.object({
  type: z.string(),
  arguments: table,
  effective_policy_definition: table.optional().catch(undefined),
});

/** A queue's arguments, and what its two policies come to. */
interface Rules {
  type: string;
  arguments: Table;
  effective: Table;
}

/**
 * Undefined if the management API does not say. The lists of policies are up to date, but only some users may read
 * them. The statistics lag, and a new queue has none, for which this waits up to `patienceMs`.
 */
export async function readRules(api: Management, queue: string, patienceMs = 0): Promise<Rules | undefined> {
  const read = () => api.get(api.path('queues', queue), applied).catch(() => undefined);
  const end = api.clock.monotonic() + patienceMs;
  let [seen, ...lists] = await Promise.all([
    read(),
    listPolicies(api, 'policies'),
    listPolicies(api, 'operator-policies'),
  ]);
  const [own, operators] = lists.map((list) => foresee(list, queue, seen?.type ?? ''));
  if (seen && own !== 'unknown' && operators !== 'unknown')
    return { ...seen, effective: merge(own?.definition, operators?.definition) };
  while (seen && !seen.effective_policy_definition && api.clock.monotonic() < end) {
    await api.clock.pause(POLL_MS);
    seen = await read();
  }
  return seen?.effective_policy_definition && { ...seen, effective: seen.effective_policy_definition };
}

export function dropsHead({ type, arguments: { 'x-overflow': argument }, effective: { overflow } }: Rules): boolean {
  // A quorum queue prefers its policy, and takes reject-publish-dlx for drop-head. A classic one prefers its argument.
  if (type === 'quorum') return (overflow ?? argument) !== 'reject-publish';
  return (argument ?? overflow ?? 'drop-head') === 'drop-head';
}

/** The keys of its policies under which the queue deletes messages that wait. */
export function deletingKeys(rules: Rules): string[] {
  const keys = ['message-ttl', 'expires', ...(dropsHead(rules) ? ['max-length', 'max-length-bytes'] : [])];
  return keys.filter((key) => key in rules.effective);
}

/** From RabbitMQ 4.0, on a quorum queue. */
const DEFAULT_DELIVERY_LIMIT = 20;

/** Undefined if the queue has none. */
export function deliveryLimitOf({ type, arguments: args, effective }: Rules, major: number): number | undefined {
  const limit =
    lowest(args['x-delivery-limit'], effective['delivery-limit']) ?? (major < 4 ? -1 : DEFAULT_DELIVERY_LIMIT);
  return type === 'quorum' && limit >= 0 && limit < UNREACHABLE_LIMIT ? limit : undefined;
}
