// A pipeline between a queue with a prefetch window and two sinks that answer by rule, all on a manual clock.
import { rig } from './rig.ts';

export const SINKS = ['pubsub', 'bigquery'];
const LATENCY_MS = 50;
export const TIMEOUT_MS = 30_000;

const unnamed = (odds, reason) => ({ kind: 'retry', problem: 'Refused', suspicion: { odds, reason, detail: '' } });

/** What a sink does with a batch whose message at `index` is bad in that way. */
const SINK_FAULTS = {
  'names it': (index) => ({ kind: 'refused', refusals: [{ index, reason: 'invalid_row', detail: '' }] }),
  'likely refusal': () => unnamed('likely', 'invalid_message'),
  'possible refusal': () => unnamed('possible', 'invalid_row'),
  throws: () => Promise.reject(new RangeError('a secret')),
  hangs: (_, clock) => clock.pause(TIMEOUT_MS).then(() => unnamed('unlikely', 'timeout')),
};
export const SINK_FAULT_NAMES = Object.keys(SINK_FAULTS);

function splitBySink({ body, routingKey }, { step }) {
  if (step === 'transform') return { reason: 'transform_error', detail: 'a secret', stack: 'shop.ts:1:1' };
  return (step === 'route' ? [undefined] : [['pubsub'], ['bigquery'], ['bigquery']]).map((to) => ({
    body,
    to,
    routingKey,
  }));
}

/**
 * A fate says what goes wrong with one message: `step` is one that throws, `pubsub` and `bigquery` are keys of
 * SINK_FAULTS, and with `unparkable` its parking never ends. `broken` holds faults that strike every message.
 */
export function simulate({ prefetch = 5000, transformed = false, ...parts } = {}) {
  const fates = [];
  const fateOf = ({ body }) => fates[Number(body)];
  const step = (name, result) => (message) => {
    if (fateOf(message).step === name) throw new TypeError('a secret');
    return result(message);
  };
  const world = rig({
    decode: step('decode', () => ({ body: { value: null }, textBytes: 0, memoryBytes: 1000 })),
    transform: !transformed
      ? undefined
      : {
          // As the real one may, it gets through only some of a batch.
          run: async (messages) => messages.slice(0, 7).map((message) => splitBySink(message, fateOf(message))),
        },
    wants: { pubsub: step('route', () => true) },
    widen() {
      if (held >= window) window = Math.min(prefetch, window * 8);
      fill();
    },
    ...parts,
  });
  const { clock } = world;
  const stored = { pubsub: new Set(), bigquery: new Set() };
  const [acked, parked, early, broken, calls] = [new Set(), new Map(), [], {}, { pubsub: 0, bigquery: 0 }];
  let [next, held, window] = [0, 0, Math.min(prefetch, 64)];

  world.bigquery.needsValue = () => true;
  for (const name of SINKS) {
    world[name].write = async (batch) => {
      const messages = batch.map(({ message }) => message);
      calls[name]++;
      await clock.pause(LATENCY_MS);
      if (broken[name] === 'down') return { kind: 'retry', problem: 'Down' };
      const index = messages.findIndex((message) => broken[name] ?? fateOf(message)[name]);
      if (index >= 0) return SINK_FAULTS[broken[name] ?? fateOf(messages[index])[name]](index, clock);
      for (const { body } of messages) stored[name].add(Number(body));
      return { kind: 'accepted' };
    };
  }

  function settled(id) {
    if (acked.has(id) || parked.has(id)) early.push(`${id} was settled twice`);
    held--;
    queueMicrotask(fill);
  }

  function fill() {
    while (held < window && next < fates.length) {
      const id = next++;
      const lacking = () => SINKS.filter((sink) => !stored[sink].has(id));
      held++;
      world.deliver(String(id), {
        fault: fates[id].step === 'read' ? { reason: 'unreadable', detail: '' } : undefined,
        ack() {
          if (lacking().length > 0) early.push(`${id} was acked while ${lacking()} lacked it`);
          settled(id);
          acked.add(id);
        },
        async park(parking) {
          // No sinks means that a replay goes to all of them.
          const missed = lacking().filter((sink) => parking.sinks.length > 0 && !parking.sinks.includes(sink));
          if (missed.length > 0) early.push(`${id} was parked without ${missed}`);
          if (fates[id].unparkable) await new Promise(() => {});
          settled(id);
          parked.set(id, parking.reason);
          return true;
        },
      });
    }
  }

  /** Puts messages in the queue, and returns their ids. */
  function send(all) {
    const ids = all.map((fate) => fates.push(fate) - 1);
    fill();
    return ids;
  }
  return { ...world, send, acked, parked, early, broken, calls };
}
