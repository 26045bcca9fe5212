// Reads where a partition ends, and how far each sink has come in it. It changes nothing.
import type { SharedConnection } from '../../amqp/connection.ts';
import type { Checkpoint } from '../checkpoint.ts';
import type { PipelineInfo } from '../source.ts';
import { isRecreated, journalLost, recreated } from './faults.ts';
import { readCheckpoint, wasUsed } from './journal.ts';
import { journalOf } from './names.ts';
import { endOf, firstFrom, LONG_SILENCE_MS, offsetOf, SILENCE_MS } from './peek.ts';

interface Survey {
  partition: string;
  /** The oldest offset that is kept, and the one after the newest. */
  first: number;
  end: number;
  /** `position` is absent until the sink has started. `fault` is why no worker will go on. */
  sinks: { name: string; position: Checkpoint | undefined; fault: Error | undefined }[];
}

export async function survey(
  connection: SharedConnection,
  partition: string,
  sinks: PipelineInfo['sinks'],
): Promise<Survey> {
  // Before the end, so that no position is past it.
  const positions = await Promise.all(
    sinks.map(({ destination }) => readCheckpoint(connection, journalOf(partition, destination))),
  );
  const hadMessages = positions.some((position) => position && position.next > 0);
  const end = await endOf(connection, partition, hadMessages ? LONG_SILENCE_MS : SILENCE_MS);
  const oldest = end > 0 ? await firstFrom(connection, partition, 'first') : undefined;
  const states = sinks.map(async ({ name, destination }, index) => {
    const position = positions[index];
    const journal = journalOf(partition, destination);
    // A worker may have started between the two readings.
    const lost = !position && (await wasUsed(connection, journal)) && !(await readCheckpoint(connection, journal));
    const gone = position && (await isRecreated(connection, partition, position));
    return {
      name,
      position,
      fault: lost ? journalLost(partition, name) : gone ? recreated(partition, name) : undefined,
    };
  });
  return { partition, first: oldest ? offsetOf(oldest) : 0, end, sinks: await Promise.all(states) };
}

/** What retention has deleted that a sink had yet to get. One offset may be RabbitMQ's own bookkeeping. */
export function losses({ partition, first, sinks }: Survey): string[] {
  return sinks.flatMap(({ name, position }) =>
    position && position.next < first - 1
      ? `The retention of ${partition} has deleted offsets ${position.next} to ${first - 1}, which ${name} had yet to get.`
      : [],
  );
}
