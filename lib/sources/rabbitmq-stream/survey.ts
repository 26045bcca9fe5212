// Reads where a partition ends, and how far each sink has come in it. It changes nothing.
import { codeOf } from '../../errors.ts';
import type { Checkpoint } from '../checkpoint.ts';
import type { PipelineInfo } from '../source.ts';
import { isRecreated, journalLost, recreated } from './faults.ts';
import { readCheckpoint, wasUsed } from './journal/journal.ts';
import { journalOf } from './names.ts';
import type { Extent, PartitionView } from './partition-view.ts';
import { LONG_SILENCE_MS, SILENCE_MS } from './peek.ts';

export interface Survey extends Extent {
  partition: string;
  /** The oldest offset that is kept. It is 0 if that cannot be told, and `hidden` is then why. */
  first: number;
  hidden: unknown;
  /** `position` is absent until the sink has started. `fault` is why no worker will go on. */
  sinks: { name: string; position: Checkpoint | undefined; fault: Error | undefined }[];
}

/**
 * With `forLag` it does not wait for the broker to count again, and `first` is exact only if some sink may be before it,
 * which saves a plain stream a connection.
 */
export async function survey(view: PartitionView, sinks: PipelineInfo['sinks'], forLag = false): Promise<Survey> {
  const { connection, name: partition } = view;
  // Before the end, so that no position is past it.
  const positions = await Promise.all(
    sinks.map(({ destination }) => readCheckpoint(connection, journalOf(partition, destination))),
  );
  const reached = Math.max(0, ...positions.map((position) => position?.next ?? 0));
  const extent = await view.extent(reached > 0 ? LONG_SILENCE_MS : SILENCE_MS, reached);
  const { oldest, end } = extent;
  const arePast = oldest !== undefined && positions.every((position) => position && position.next >= oldest);
  let [first, hidden]: [number, unknown] = [oldest ?? 0, undefined];
  try {
    if (end > 0 && !(forLag && arePast)) first = await view.first(oldest, !forLag);
  } catch (error) {
    if (codeOf(error) !== 'compressed_batch') throw error;
    [first, hidden] = [0, error];
  }
  const states = sinks.map(async ({ name, destination }, index) => {
    const position = positions[index];
    const journal = journalOf(partition, destination);
    // A worker may have started between the two readings.
    const lost = !position && (await wasUsed(connection, journal)) && !(await readCheckpoint(connection, journal));
    const gone = position && (await isRecreated(view, position, end));
    return {
      name,
      position,
      fault: lost ? journalLost(partition, name) : gone ? recreated(partition, name) : undefined,
    };
  });
  return { partition, ...extent, first, hidden, sinks: await Promise.all(states) };
}

/** The message that a sink at this offset gets next. Throws what stops it there. */
export async function waitingAt(view: PartitionView, { oldest = 0, end, hidden }: Survey, offset: number) {
  if (hidden && offset < oldest) throw hidden;
  return offset < end ? view.messageFrom(offset, SILENCE_MS) : undefined;
}

/** What retention has deleted that a sink had yet to get. One offset may be RabbitMQ's own bookkeeping. */
export function losses({ partition, first, sinks }: Survey): string[] {
  return sinks.flatMap(({ name, position }) =>
    position && position.next < first - 1
      ? `The retention of ${partition} has deleted offsets ${position.next} to ${first - 1}, which ${name} had yet to get.`
      : [],
  );
}
