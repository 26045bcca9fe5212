// Decodes the outputs that a sink will read, and finds their lanes, within the pipeline's share of memory and of the CPU.
// Every output passes here, first in and first out, so the writers get them in the source's order.
//
// A value is kept for the sinks only while there is room for it. Without one, a sink decodes the body as it writes it.
import type { Clock } from '../clock.ts';
import { decode } from '../decode/index.ts';
import { internalError, type Refused, type Sink } from '../sinks/sink.ts';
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

export class Decoder {
  readonly #parts: DecoderParts;
  /** Apart from the rest, since most messages never wait, and an array that is emptied is allocated anew. */
  #current: Journey | undefined;
  readonly #waiting: Journey[] = [];
  /** The last wait for room was in vain, so there is none until a value fits again. */
  #congested = false;
  #closed = false;

  constructor(parts: DecoderParts) {
    this.#parts = parts;
  }

  add(journey: Journey): void {
    if (this.#current) this.#waiting.push(journey);
    else {
      this.#current = journey;
      this.#run(0);
    }
  }

  close(): void {
    this.#closed = true;
  }

  /** Goes on from this output of the current message. It is not async, since most messages never wait. */
  #run(from: number): void {
    const { decoded, failed } = this.#parts;
    for (let journey = this.#current; journey && !this.#closed; journey = this.#current) {
      let fault: Refused | undefined;
      try {
        if (this.#prepareOrWait(journey.outputs, from)) return;
      } catch (error) {
        fault = internalError(error);
      }
      if (fault) failed(journey, fault);
      else decoded(journey);
      this.#current = this.#waiting.shift();
      from = 0;
    }
  }

  /** Returns whether it has to wait, in which case it calls `run` afterwards. */
  #prepareOrWait(outputs: readonly Output[], from: number): boolean {
    const { slice } = this.#parts;
    for (let place = from; place < outputs.length; place++) {
      const output = outputs[place] as Output;
      if (!needsDecoding(output)) {
        findLanes(output);
        continue;
      }
      const wait =
        slice.spent ??
        this.#roomFor(
          slice.run(() => this.#decode(output)),
          output,
          place,
        );
      if (!wait) continue;
      void wait.then(() => this.#run(place));
      return true;
    }
    return false;
  }

  /**
   * Returns the bytes that the value found no room for, if any. Its size is known only once it exists. Keeping it while it
   * waits for room would let every pipeline hold one outside the budget, so it is dropped.
   */
  #decode(output: Output): number {
    const { message, sinks } = output;
    const decoded = decode(message);
    const isRead = sinks.some((sink) => sink.needsValue?.(message));
    message.decoded = decoded;
    findLanes(output);
    if (isRead) {
      output.textBytes = decoded.textBytes;
      output.releaseValue ??= this.#parts.memory.tryTake(decoded.memoryBytes);
    }
    if (output.releaseValue) this.#congested = false;
    else message.decoded = undefined;
    return isRead && !output.releaseValue ? decoded.memoryBytes : 0;
  }

  /**
   * Waiting spares the messages behind it a second decoding. It never waits for a loan, which depends on other pipelines,
   * nor for room that the message's own earlier outputs hold.
   */
  #roomFor(bytes: number, output: Output, place: number): Promise<void> | undefined {
    const { memory, clock } = this.#parts;
    if (bytes === 0 || bytes > memory.share || place > 0 || this.#congested) return undefined;
    return clock
      .deadline(PATIENCE_MS, (expired) => memory.take(bytes, expired))
      .then(
        (room) => {
          output.releaseValue = room;
        },
        () => {
          this.#congested = true;
        },
      );
  }
}

function needsDecoding({ message, sinks }: Output): boolean {
  for (const sink of sinks) if (sink.needsValue?.(message) || sink.laneNeedsValue?.(message)) return true;
  return false;
}

const hasLanes = (sink: Sink) => sink.laneOf !== undefined;

function findLanes(output: Output): void {
  if (output.sinks.some(hasLanes)) output.lanes = output.sinks.map((sink) => sink.laneOf?.(output));
}
