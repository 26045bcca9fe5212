// What earlier weeks have left in the broker when a run begins.
import { hash } from 'node:crypto';
import { PROJECT } from '../scenario/config.ts';
import type { Release } from '../scenario/types.ts';
import type { Broker } from './broker.ts';
import { Stream } from './stream.ts';

const ENTRY_GAP_MS = 50;
const JOURNAL_ARGUMENTS = {
  'x-queue-type': 'stream',
  'x-max-length-bytes': 200_000,
  'x-stream-max-segment-size-bytes': 100_000,
};

/** Gives the first sink in each stream's first partition a journal of that length, as released versions store it. */
export function leaveJournals(broker: Broker, { pipelines }: Release, entries: number): void {
  for (const { source, queues, sinks } of pipelines) {
    const [sink] = sinks;
    if (source !== 'stream' || !sink) continue;
    const destination = `${sink.kind === 'table' ? `bigquery:${PROJECT}.events` : `pubsub:${PROJECT}`}.${sink.target}`;
    const name = `${queues[0]}.${destination.replace(':', '_')}-${hash('sha256', destination, 'hex').slice(0, 12)}.journal`;
    const journal = broker.declare(name, JOURNAL_ARGUMENTS);
    broker.exchanges.add(name);
    for (let number = 1; number <= entries && journal instanceof Stream; number++) {
      const content = Buffer.from(
        `{"id":"${String(number).padStart(36, '0')}","number":${number},"position":{"next":0}}`,
      );
      journal.append([{ content, exchange: '', routingKey: name, properties: {} }], (number - entries) * ENTRY_GAP_MS);
    }
  }
}
