// Undoes what the broker does to a message that it dead-letters from one of our queues.
import type { ConsumeMessage } from 'amqplib';
import * as z from 'zod';
import { forgetDeaths } from './headers.ts';

const death = z.object({
  queue: z.string(),
  reason: z.string(),
  exchange: z.string(),
  'routing-keys': z.array(z.string()),
});

export const isDeathHeader = (key: string) => /^x-(death$|(first|last)-death-)/.test(key);

/** Where and why it was last dead-lettered. */
export function latestDeath({ properties }: ConsumeMessage): z.infer<typeof death> | undefined {
  const deaths: unknown = properties.headers?.['x-death'];
  return Array.isArray(deaths) ? death.safeParse(deaths[0]).data : undefined;
}

/** The message as it was, if it has just been dead-lettered from one of these queues. */
export function beforeDeadLettering(raw: ConsumeMessage, queues: readonly string[]): ConsumeMessage {
  const latest = latestDeath(raw);
  if (!latest || !queues.includes(latest.queue)) return raw;
  const { 'x-death': deaths = [], ...headers } = raw.properties.headers ?? {};
  const earlier = deaths.slice(1);
  forgetDeaths(headers, queues);
  const redelivered = raw.fields.redelivered || latest.reason === 'delivery_limit';
  return {
    content: raw.content,
    fields: { ...raw.fields, exchange: latest.exchange, routingKey: latest['routing-keys'][0] ?? '', redelivered },
    properties: { ...raw.properties, headers: { ...headers, ...(earlier.length > 0 && { 'x-death': earlier }) } },
  };
}
