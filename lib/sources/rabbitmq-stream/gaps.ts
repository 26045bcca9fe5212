// Finds out why a partition had no message at some offsets. Retention may have overtaken us, which RabbitMQ does not
// report. But other clients' stored offsets take numbers too, and so do compressed batches, which AMQP cannot read.
import type { SharedConnection } from '../../amqp/connection.ts';
import { firstFrom, offsetOf } from './peek.ts';

/** RabbitMQ's own bookkeeping takes one offset at the start of a segment, and a consumer that stores its offset one more. */
const USUAL_GAP = 2;

interface GapParts {
  connection: SharedConnection;
  partition: string;
  overtaken(from: number, to: number): void;
  warn(text: string): void;
}

export class Gaps {
  readonly #parts: GapParts;
  #found: [from: number, to: number][] = [];
  #warned = false;

  constructor(parts: GapParts) {
    this.#parts = parts;
  }

  add(from: number, to: number): void {
    this.#found.push([from, to]);
  }

  /** Reports those that were found since the last call. */
  async explain(): Promise<void> {
    const { connection, partition, overtaken, warn } = this.#parts;
    const gaps = this.#found.splice(0);
    if (gaps.length === 0) return;
    const first = await firstFrom(connection, partition, 'first').catch(() => undefined);
    for (const [from, to] of gaps) {
      // With no answer, a false alarm is better than a silent loss.
      if (first ? offsetOf(first) >= to : to - from > USUAL_GAP) overtaken(from, to);
      else if (to - from > USUAL_GAP && !this.#warned) {
        this.#warned = true;
        warn(
          `${partition} has no message that AMQP can read at offsets ${from} to ${to - 1}. Other consumers' stored offsets do that, ` +
            'and are harmless. But if a producer compresses sub-entry batches, those messages are not delivered: turn that off.',
        );
      }
    }
  }
}
