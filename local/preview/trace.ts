// Collects what becomes of each message in a pipeline.
import type { Message } from '../../lib/message.ts';
import type { Fate } from '../../lib/pipeline/observer.ts';
import type { PipelineParts } from '../../lib/pipeline/pipeline.ts';
import type { Parking } from '../../lib/sources/source.ts';

export interface Trace {
  pipeline: string;
  message: Message;
  /** What each sink accepted: in the order of the sinks, and then of the transform's outputs. */
  outputs: { sink: string; message: Message; place: number }[];
  fate: Exclude<Fate, 'requeued'>;
  parking?: Parking;
}

export function traced(parts: PipelineParts, settled: (trace: Trace) => void): PipelineParts {
  const order = parts.sinks.map(({ sink }) => sink.name);
  return {
    ...parts,
    observe(message) {
      const trace: Omit<Trace, 'fate'> = { pipeline: parts.name, message, outputs: [] };
      return {
        written: (sink, message, place) => trace.outputs.push({ sink, message, place }),
        parked: (parking) => Object.assign(trace, { parking }),
        settled(fate) {
          trace.outputs.sort((a, b) => order.indexOf(a.sink) - order.indexOf(b.sink) || a.place - b.place);
          if (fate !== 'requeued') settled({ ...trace, fate });
        },
      };
    },
  };
}
