// Puts messages through the user's transform, in order and in batches, within the pipeline's share of memory.
//
// A message that the transform fails on is parked. But a transform that fails on every message is broken, and must not park
// the queue. So `Blame` decides, as it does for a sink: after a run of failures the messages are held, and the transform is
// tried on one that worked before, and on later ones. If any works, the held ones are run again, and parked if they fail.
import { backoffMs } from '../backoff.ts';
import type { Clock } from '../clock.ts';
import { describe } from '../errors.ts';
import type { Message } from '../message.ts';
import type { Refused } from '../sinks/sink.ts';
import type { LoadedTransform } from '../transform/index.ts';
import { toMessages } from '../transform/outputs.ts';
import type { Fault, Result } from '../transform/protocol.ts';
import { Blame } from './blame.ts';
import type { Account } from './budget.ts';
import type { PipelineEvent } from './events.ts';
import { headerBytes } from './header-bytes.ts';
import { type Addressed, type Journey, REVOKED } from './journey.ts';
import type { Release } from './semaphore.ts';

/** Larger batches outlive the young generation of the transform's process, and cost more CPU for each message. */
const BATCH_MESSAGES = 250;
const BATCH_BYTES = 1_000_000;
/** What an output takes besides its body and headers. */
const OUTPUT_BYTES = 600;
/** Between tries of the oldest held message. A run of bad messages that ends sooner is not reported. */
const RETRY_MS = 2000;

export interface TransformerParts {
  transform: LoadedTransform;
  isPreview?: boolean | undefined;
  memory: Account;
  clock: Clock;
  /** There are no outputs if the message is dropped. */
  transformed(journey: Journey, outputs: Addressed[]): void;
  failed(journey: Journey, why: Refused): void;
  emit(event: PipelineEvent): void;
}

export class Transformer {
  /** Set while the transform cannot be run, or fails on every message. */
  problem: string | undefined;
  readonly #parts: TransformerParts;
  readonly #blame: Blame<Journey>;
  #waiting: Journey[] = [];
  /** They have failed, and no message has worked since. They are older than any that waits. */
  #suspects: Journey[] = [];
  #suspectedAt = 0;
  /** The latest small message that gave an output, and when to try it next. */
  #sample: Message | undefined;
  #sampleAt = 0;
  #running = false;
  #closed = false;
  /** Ends a pause, or a wait for memory. */
  #interrupt = new AbortController();
  #isResting = false;
  /** Room for the outputs of one that waits. */
  #reserved: { journey: Journey | undefined; release: Release | undefined } | undefined;
  /** Follows how many the transform gets through, so that the same bodies are not sent to it over and over. */
  #batchMessages = BATCH_MESSAGES;
  #failedLoads = 0;

  constructor(parts: TransformerParts) {
    this.#parts = parts;
    this.#blame = new Blame(parts.clock);
  }

  get needsOtherMessages(): boolean {
    return this.#suspects.length > 0;
  }

  add(journey: Journey): void {
    this.#waiting.push(journey);
    if (this.#isResting) this.#interrupt.abort();
    if (this.#running) return;
    this.#running = true;
    // Once the rest of this read from the queue has joined it.
    queueMicrotask(() => void this.#run());
  }

  letGo(): void {
    this.#interrupt.abort();
  }

  close(): void {
    this.#closed = true;
    this.#interrupt.abort();
  }

  async #run(): Promise<void> {
    const { memory, clock } = this.#parts;
    while (!this.#closed && this.#waiting.length + this.#suspects.length > 0) {
      if (this.#suspects.length > 0 && (await this.#sampleWorks()))
        this.#waiting = this.#acquit().concat(this.#waiting);
      this.#isResting = this.#waiting.length === 0;
      if (this.#isResting) await clock.pause(RETRY_MS, this.#interrupt.signal);
      if (this.#isResting || this.#interrupt.signal.aborted) this.#sweep();
      this.#isResting = false;
      const from = this.#waiting.length > 0 ? this.#waiting : this.#suspects;
      const results = from.length > 0 && !this.#closed ? await this.#transform(from) : [];
      // Outputs that find no room are dropped, and made again once it is there. Keeping them meanwhile would let every
      // pipeline hold some outside the budget.
      const bytesNeeded = this.#handOn(from, results);
      if (bytesNeeded === 0) continue;
      const release = await memory.take(bytesNeeded, this.#interrupt.signal).catch(() => undefined);
      this.#reserved = { journey: this.#waiting[0], release };
    }
    this.#reserved?.release?.();
    [this.#reserved, this.problem, this.#running] = [undefined, undefined, false];
  }

  async #sampleWorks(): Promise<boolean> {
    const { transform, clock } = this.#parts;
    if (!this.#sample || clock.monotonic() < this.#sampleAt) return false;
    const [result] = await transform.run([this.#sample]).catch(() => []);
    if (Array.isArray(result) && result.length > 0) return true;
    this.#sampleAt = clock.monotonic() + RETRY_MS;
    return false;
  }

  /** The transform has given an output. Returns the suspects, which are to be run again. */
  #acquit(): Journey[] {
    this.#blame.accepted(this.#blame.begin(), []);
    this.problem = undefined;
    return this.#suspects.splice(0);
  }

  /** A revoked suspect cannot be parked, only let go. Its queue is not consumed again while it is held. */
  #sweep(): void {
    const stays = (isLost: boolean | undefined, journey: Journey) => {
      if (isLost) this.#parts.failed(journey, REVOKED);
      return !isLost;
    };
    this.#interrupt = new AbortController();
    this.#suspects = this.#suspects.filter((journey) => stays(journey.delivery.revoked, journey));
    this.#waiting = this.#waiting.filter((journey) => stays(journey.isRecalled, journey));
  }

  async #transform(from: readonly Journey[]): Promise<Result[]> {
    const { transform, clock } = this.#parts;
    const most = from === this.#suspects ? 1 : this.#batchMessages;
    const batch: Message[] = [];
    let bytes = 0;
    for (const { message } of from) {
      bytes += message.body.length;
      if (batch.push(message) >= most || bytes >= BATCH_BYTES) break;
    }
    try {
      const results = await transform.run(batch);
      const done = results.length < batch.length ? results.length : this.#batchMessages;
      this.#batchMessages = Math.min(BATCH_MESSAGES, 2 * done + 1);
      if (this.#failedLoads > 0) [this.#failedLoads, this.problem] = [0, undefined];
      return this.#closed ? [] : results;
    } catch (error) {
      if (!this.#closed) this.#report(`The transform cannot be run: ${describe(error)}`);
      await clock.pause(backoffMs(++this.#failedLoads), this.#interrupt.signal);
      return [];
    }
  }

  /** Returns the bytes that the next message's outputs found no room for, if any. */
  #handOn(from: Journey[], results: readonly Result[]): number {
    const { memory, transformed } = this.#parts;
    const isRetry = from === this.#suspects;
    const journeys = from.splice(0, results.length);
    for (const [index, journey] of journeys.entries()) {
      const result = results[index] ?? [];
      const reserved = this.#claimReserved(journey, Array.isArray(result) && this.#suspects.length === 0);
      if (!Array.isArray(result)) {
        this.#failed(journey, result, isRetry);
        continue;
      }
      // A drop proves nothing, since a broken transform may filter before it fails.
      if (result.length > 0) {
        if (journey.message.body.length < memory.share / 10) this.#sample = journey.message;
        const suspects = this.#acquit();
        // They go ahead of this one, unless it is the oldest of them.
        if (suspects.length > 0) this.#waiting = suspects.concat(isRetry ? [] : journeys.slice(index), this.#waiting);
        if (suspects.length > 0 && !isRetry) return 0;
      }
      const outputs = toMessages(journey.message, result).map((message, place) => ({ to: result[place]?.to, message }));
      const bytes = outputs.reduce((sum, { message: { body, headers } }, place) => {
        const own = body === journey.message.body ? 0 : body.length;
        // Headers that outputs share are still written once for each.
        const isShared = headers === outputs[place - 1]?.message.headers;
        return sum + OUTPUT_BYTES + own + (isShared ? (result[place]?.headers?.length ?? 0) : headerBytes(headers));
      }, 0);
      journey.releaseOutputs = reserved ?? memory.tryTake(bytes);
      if (!journey.releaseOutputs && bytes > 0) {
        this.#waiting.unshift(...journeys.slice(index));
        return bytes;
      }
      transformed(journey, outputs);
    }
    return 0;
  }

  #claimReserved(journey: Journey, isHandedOn: boolean): Release | undefined {
    const reserved = this.#reserved;
    this.#reserved = undefined;
    if (reserved?.journey === journey && isHandedOn) return reserved.release;
    reserved?.release?.();
    return undefined;
  }

  #failed(journey: Journey, fault: Fault, isRetry: boolean): void {
    const { isPreview, clock, failed } = this.#parts;
    // A replay has failed before, so that it fails again says nothing new of the transform.
    if (isPreview || journey.delivery.replay || this.#blame.isCulprit(journey, { ...fault, odds: 'likely' })) {
      failed(journey, fault);
      return;
    }
    if (this.#suspects.length === 0 && !isRetry) this.#suspectedAt = clock.monotonic();
    this.#suspects[isRetry ? 'unshift' : 'push'](journey);
    if (clock.monotonic() - this.#suspectedAt < RETRY_MS || (this.problem && !isRetry)) return;
    const where = fault.stack ? ` at ${fault.stack.split('\n')[0]}` : '';
    this.#report(`The transform fails on every message (${fault.reason}${where})`);
  }

  #report(problem: string): void {
    this.problem = problem;
    this.#parts.emit({ type: 'transform-failed', problem });
  }
}
