// Decodes the outputs that a sink will read, and finds their lanes, within the pipeline's share of memory and of the CPU.
// Every output passes here, first in and first out, so the writers get them in the source's order.
//
// A value is kept for the sinks only while there is room for it. Without one, a sink decodes the body as it writes it.
import type { Clock } from '../clock.ts';
import { decode } from '../decode/index.ts';
import { internalError, type Refused } from '../sinks/sink.ts';
import type { Account } from './budget.ts';
import type { Journey, Output } from './journey.ts';
import type { TimeSlice } from './time-slice.ts';

/** A sink that keeps up frees room sooner than this. One that does not must not hold up the other sinks' messages. */
const PATIENCE_MS = 1000;

export interface DecoderParts {
  memory: Account;
  slice: TimeSlice;
  clock: Clock;
  /** All of a message's outputs are handed on at once, or else none. */
  decoded(journey: Journey): void;
  failed(journey: Journey, why: Refused): void;
}

const hasWork = ({ message, sinks }: Output) => sinks.some((sink) => sink.laneOf || sink.needsValue?.(message));

export class Decoder {
  readonly #parts: DecoderParts;
  readonly #waiting: Journey[] = [];
  #running = false;
  /** The last wait for room was in vain, so there is none until a value fits again. */
  #congested = false;
  #closed = false;

  constructor(parts: DecoderParts) {
    this.#parts = parts;
  }

  add(journey: Journey): void {
    this.#waiting.push(journey);
    if (!this.#running) void this.#run();
  }

  close(): void {
    this.#closed = true;
  }

  async #run(): Promise<void> {
    const { slice, decoded, failed } = this.#parts;
    this.#running = true;
    for (let journey = this.#waiting.shift(); journey; journey = this.#waiting.shift()) {
      try {
        for (const output of journey.outputs) {
          if (!hasWork(output)) continue;
          while (slice.spent) await slice.spent;
          if (this.#closed) return;
          const bytesNeeded = slice.run(() => this.#prepare(output));
          // A later output would wait for room that the earlier ones hold.
          if (bytesNeeded > 0 && output === journey.outputs[0]) await this.#prepareWithRoom(output, bytesNeeded);
        }
      } catch (error) {
        failed(journey, internalError(error));
        continue;
      }
      decoded(journey);
    }
    this.#running = false;
  }

  /**
   * Returns the bytes that the value found no room for, if any. Its size is known only once it exists. Keeping it while it
   * waits for room would let every pipeline hold one outside the budget, so it is dropped.
   */
  #prepare(output: Output): number {
    const { message, sinks } = output;
    const isRead = sinks.some((sink) => sink.needsValue?.(message));
    const decoded = isRead || sinks.some((sink) => sink.laneNeedsValue?.(message)) ? decode(message) : undefined;
    if (decoded) message.decoded = decoded;
    if (sinks.some((sink) => sink.laneOf)) output.lanes = sinks.map((sink) => sink.laneOf?.(output));
    if (!decoded) return 0;
    if (isRead) {
      output.textBytes = decoded.textBytes;
      output.releaseValue = this.#parts.memory.tryTake(decoded.memoryBytes);
    }
    if (output.releaseValue) this.#congested = false;
    else message.decoded = undefined;
    return isRead && !output.releaseValue ? decoded.memoryBytes : 0;
  }

  /** Waiting spares the messages behind it a second decoding. It never waits for a loan, which depends on other pipelines. */
  async #prepareWithRoom(output: Output, bytes: number): Promise<void> {
    const { memory, slice, clock } = this.#parts;
    if (this.#congested || bytes > memory.share) return;
    const room = await clock.deadline(PATIENCE_MS, (expired) => memory.take(bytes, expired)).catch(() => undefined);
    this.#congested = !room;
    if (!room) return;
    output.releaseValue = room;
    while (slice.spent) await slice.spent;
    output.message.decoded = slice.run(() => decode(output.message));
  }
}
