import { Account } from '../../../lib/pipeline/budget.ts';
import { Sources } from '../../../lib/sources/sources.ts';
import { recordedLog } from '../../support/messages.ts';
import { until } from '../../support/wait.ts';

export const PARKING = { reason: 'too_large', detail: '$not a field', sinks: ['bigquery'] };
export const ack = (delivery) => delivery.ack();
/** As a pipeline does when its sinks accept everything. */
export const settle = (delivery) => (delivery.fault ? delivery.park({ ...delivery.fault, sinks: [] }) : delivery.ack());
export const bodies = (deliveries) => deliveries.map(({ message }) => String(message.body));

/** A pipeline's source, with connections of its own, as another process would have. */
export function open(t, pipeline, clock = undefined) {
  const sources = new Sources(clock);
  const { log, entries } = recordedLog();
  t.after(() => sources.close());
  return {
    source: sources.open(pipeline, log, { project: 'p', pipeline: 'events' }),
    entries,
    close: () => sources.close(),
  };
}

/** Consumes all its queues. Deliveries are held, unless `take` settles them. */
export function consume(
  t,
  pipeline,
  { take = (_delivery) => {}, bytes = 2 ** 27, pool = undefined, memory = undefined, clock = undefined } = {},
) {
  const { source, entries, close } = open(t, pipeline, clock);
  const [got, parked] = [[], []];
  const consumers = source.queues.map((queue) =>
    queue.consume({
      take: (each) => got.push(each) && take(each),
      parked: (reason) => parked.push(reason),
      sinks: [{ name: 'bigquery', kind: 'bigquery' }],
      takeOver: async () => undefined,
      whyNotWriting() {},
      probeSinks: async () => {},
      memory: memory ?? new Account(bytes, pool),
    }),
  );
  return {
    got,
    /** The reasons of those that the source parked by itself. */
    parked,
    entries,
    consumer: consumers[0],
    consuming: () => until(() => consumers.every((each) => !each.state().problem), 'the consumers to start'),
    received: (count) => until(() => got.length >= count && got, `${count} deliveries`),
    logged: (pattern) => until(() => entries.find(({ message }) => pattern.test(message)), `a log like ${pattern}`),
    async shutDown() {
      await Promise.all(consumers.map((each) => each.stop()));
      await close();
    },
  };
}

/** Scans the parking places, and returns what was picked. */
export async function scan(source, action = 'peek', pick = (_parked) => true) {
  const picked = [];
  for (const place of source.parkingPlaces()) {
    await place.scan({ action, pick: (parked) => pick(parked) && picked.push(parked) > 0, progress() {} });
  }
  return picked;
}
