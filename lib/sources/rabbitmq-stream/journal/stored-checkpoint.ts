// A checkpoint as journals store it, in JSON. Whatever a release has written must stay readable.
import * as z from 'zod';

const count = z.int().min(0);
const mark = z.object({ next: count, digest: count.optional(), hadBatches: z.boolean().optional() });
const plan = z.object({
  writeStream: z.string(),
  from: count,
  to: count,
  mark,
  replayed: z.array(count).readonly().optional(),
});
const parked = z.object({ before: count, offsets: z.string(), incarnation: count.optional() });

export const storedCheckpoint = mark.extend({ plan: plan.optional(), parked: parked.optional() });
