// A compressed batch at a stream's end leaves no gap to see. So a reader that gets nothing asks whether the stream has
// grown, which costs one passive declare.
import { codeOf } from '../../errors.ts';
import type { PartitionView } from './partition-view.ts';
import { countOf, firstFrom, SILENCE_MS } from './peek.ts';

const QUIET_MS = 2000;

/**
 * Resolves when the partition is known to have batches, or `over` fires. Rejects if the reader stands before some that
 * cannot be read. `next` gives the offset that the reader waits for, unless it is busy with a gap.
 */
export async function untilBatches(
  partition: PartitionView,
  next: () => number | undefined,
  over: AbortSignal,
): Promise<void> {
  const { connection, name, known } = partition;
  let explained = 0;
  async function look(from: number): Promise<void> {
    const count = await countOf(connection, name);
    if (count === explained) return;
    const { end } = await partition.extent(SILENCE_MS);
    // The newest chunk may begin with a plain message, and go on with a batch.
    if (end > from && !known.hasBatches) await partition.messageFrom(from, SILENCE_MS);
    explained = count;
  }
  /** A reader whose window is full is quiet too, and goes on up to the batch. */
  const isBehind = (from: number) => firstFrom(connection, name, from, SILENCE_MS).then(Boolean, () => true);

  for (;;) {
    const from = next();
    await connection.clock.pause(QUIET_MS, over);
    if (over.aborted) return;
    if (from === undefined || next() !== from) continue;
    try {
      await look(from);
    } catch (error) {
      // Any other failure shows on the reader's own channel.
      if (codeOf(error) === 'compressed_batch' && !(await isBehind(from)) && next() === from && !over.aborted)
        throw error;
    }
    if (known.hasBatches && next() !== undefined) return;
  }
}
