// Keeps reading a parking queue from using up its delivery limit.
//
// Reading requeues the messages, and a quorum queue with a limit deletes one that is requeued too often. Refusing to read
// past a high count is no cure: the count comes only with a delivery, so each refusal would cost the first message one
// more. So a message near the limit is republished to the back of its queue, where its count starts again. If that could
// not be done, the scan is refused before it takes anything.

import * as z from 'zod';
import type { Management } from '../management.ts';
import { UNREACHABLE_LIMIT } from '../topology.ts';

/** AMQP cannot show a policy, so without the management API any queue may have a limit. This is safe from 2 up. */
const REQUEUES_IF_UNKNOWN = 2;

const settings = z.object({
  type: z.string(),
  auto_delete: z.boolean().optional(),
  // Absent for a new queue's first seconds.
  delivery_limit: z.union([z.number(), z.literal('unlimited')]).optional(),
});

/** How often a message may be requeued before it is republished. Infinite if the queue is known to have no limit. */
export async function safeRequeues(queue: string, api: Management | undefined): Promise<number> {
  if (!api) return REQUEUES_IF_UNKNOWN;
  const path = `${api.path('queues', queue)}?columns=type,auto_delete,delivery_limit`;
  const known = await api.get(path, settings).catch(() => undefined);
  if (known?.auto_delete) {
    throw new Error(`${queue} is auto-delete, so reading it would delete it. Replace it with a durable queue.`);
  }
  const limit = known?.type === 'classic' ? 'unlimited' : known?.delivery_limit;
  if (limit === undefined) return REQUEUES_IF_UNKNOWN;
  // The other half is for scans that are cut short, and for other tools.
  return limit === 'unlimited' || limit < 0 || limit >= UNREACHABLE_LIMIT
    ? Number.POSITIVE_INFINITY
    : Math.floor(limit / 2);
}
