// Follows each message through a real pipeline, by standing between it and its queues and sinks.
import type { Message } from '../../lib/message.ts';
import type { PipelineParts } from '../../lib/pipeline/pipeline.ts';
import type { Outcome, Sink, WriteStreams } from '../../lib/sinks/sink.ts';
import type { Delivery, Parking, Queue } from '../../lib/sources/source.ts';

export interface Trace {
  pipeline: string;
  message: Message;
  /** What each sink accepted: in the order of the sinks, and then of the transform's outputs. */
  outputs: { sink: string; message: Message }[];
  fate: 'delivered' | 'dropped' | 'unwanted' | 'parked';
  parking?: Parking;
}

/** An output's delivery id is its message's, then `#` and its place. */
const placeOf = ({ deliveryId }: Message) => Number(deliveryId.split('#')[1] ?? 0);

export function traced(parts: PipelineParts, settled: (trace: Trace) => void): PipelineParts {
  const open = new Map<string, Trace>();
  const order = parts.sinks.map(({ sink }) => sink.name);
  /** A message that is acked with no outputs is followed at once by the event that says why. */
  let acked: Trace | undefined;

  function finish(trace: Trace): void {
    open.delete(trace.message.deliveryId);
    trace.outputs.sort(
      (a, b) => order.indexOf(a.sink) - order.indexOf(b.sink) || placeOf(a.message) - placeOf(b.message),
    );
    queueMicrotask(() => settled(trace));
  }

  function follow(delivery: Delivery): Delivery {
    const trace: Trace = { pipeline: parts.name, message: delivery.message, outputs: [], fate: 'delivered' };
    open.set(delivery.message.deliveryId, trace);
    const { message, replay, fault, position } = delivery;
    return {
      ...{ message, replay, fault, position },
      needs: (sink) => delivery.needs(sink),
      get revoked() {
        return delivery.revoked;
      },
      ack() {
        acked = trace.outputs.length === 0 ? trace : undefined;
        finish(trace);
        queueMicrotask(() => (acked = undefined));
        delivery.ack();
      },
      park(parking) {
        finish(Object.assign(trace, { fate: 'parked', parking }));
        return delivery.park(parking);
      },
    };
  }

  const watchQueue = (queue: Queue): Queue => ({
    ...queue,
    consume: (handler) => queue.consume({ ...handler, take: (delivery) => handler.take(follow(delivery)) }),
  });

  function note(sink: string, messages: readonly Message[], { kind }: Outcome): void {
    for (const message of kind === 'accepted' ? messages : []) {
      open.get(message.deliveryId.split('#')[0] ?? '')?.outputs.push({ sink, message });
    }
  }

  const watchStreams = (sink: string, streams: WriteStreams): WriteStreams => ({
    create: () => streams.create(),
    finalize: (stream) => streams.finalize(stream),
    release: (stream) => streams.release(stream),
    async append(stream, offset, messages) {
      const appended = await streams.append(stream, offset, messages);
      note(sink, messages, appended.outcome);
      return appended;
    },
  });

  const watchSink = (sink: Sink): Sink => ({
    ...sink,
    writeStreams: sink.writeStreams && watchStreams(sink.name, sink.writeStreams),
    async write(messages, orderingKey) {
      const outcome = await sink.write(messages, orderingKey);
      note(sink.name, messages, outcome);
      return outcome;
    },
  });

  return {
    ...parts,
    queues: parts.queues.map(watchQueue),
    sinks: parts.sinks.map((each) => ({ ...each, sink: watchSink(each.sink) })),
    emit(event) {
      if (acked && event.type === 'dropped') acked.fate = 'dropped';
      if (acked && event.type === 'unwanted') acked.fate = 'unwanted';
      acked = undefined;
      parts.emit(event);
    },
  };
}
