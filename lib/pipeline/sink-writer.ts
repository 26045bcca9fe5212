import { backoffMs } from '../backoff.ts';
import type { Clock, Timer } from '../clock.ts';
import { describe, stackOf } from '../errors.ts';
import type { Message } from '../message.ts';
import type { Outcome, Refusal, Retry, Sink, Suspicion } from '../sinks/sink.ts';
import { Batches } from './batches.ts';
import { Blame } from './blame.ts';
import type { Account } from './budget.ts';
import type { PipelineEvent } from './events.ts';
import type { Release } from './semaphore.ts';

const MAX_IN_FLIGHT = 16;
/** Larger batches save no CPU, and cost memory. This is by estimate: a sink counts exactly, against its own limit. */
const MAX_BATCH_BYTES = 500_000;
/** What a message's ids, route and headers usually add to a request. */
export const METADATA_BYTES = 400;
/** The longest wait between attempts once the worker has only seconds left. */
export const HURRIED_BACKOFF_MS = 250;
/** Between probes with messages that have not been tried on their own. */
const SEARCH_MS = 100;
/** Fewer failures in a row may be the work of a bad message or two. */
const FAILURES_TO_BLAME_SINK = 3;

export interface Writable {
  readonly message: Message;
  /** The queue has taken the message back, and will deliver it again. */
  isRevoked(): boolean;
}

export interface SinkWriterParts<Item> {
  sink: Sink;
  /** For requests in flight. */
  memory: Account;
  clock: Clock;
  accepted(items: readonly Item[]): void;
  refused(item: Item, refusal: Omit<Refusal, 'index'>): void;
  emit(event: PipelineEvent): void;
}

/**
 * Gets items into one sink: batches them, and retries for as long as it takes. Each ends as accepted or refused.
 *
 * While the sink is healthy, several batches are in flight and the next one fills. It grows for as long as there is no
 * free slot, so batches are small under light traffic and full under a backlog.
 *
 * A failure starts a new round: a pause, then one batch as a probe. Writes from an earlier round count for their own
 * items only, so that many failing together back off once. An accepted probe opens all the slots again.
 *
 * A batch that may have failed because of one message is halved until that one is alone, and `Blame` then decides. If it
 * cannot, the message is set aside, and the probes are other messages, newest first, to find one that is accepted.
 */
export class SinkWriter<Item extends Writable> {
  readonly sink: Sink;
  /** Set while the sink is failing. */
  problem: string | undefined;
  readonly #parts: SinkWriterParts<Item>;
  readonly #batches: Batches<Item>;
  readonly #blame: Blame<Item>;
  readonly #setAside: Item[] = [];
  #held = 0;
  #inFlight = 0;
  #round = 0;
  #failures = 0;
  #probing = false;
  #searching = false;
  #waitingForMemory = false;
  #pause: Timer | undefined;
  #hurried = false;
  #closed = false;

  constructor(parts: SinkWriterParts<Item>) {
    const { sink, memory, clock } = parts;
    this.sink = sink;
    this.#parts = parts;
    // A batch that fits the writer's own share never has to wait for another pipeline.
    const limits = { items: sink.maxMessages, bytes: Math.min(MAX_BATCH_BYTES, memory.share) };
    this.#batches = new Batches(limits, clock, () => this.#send());
    this.#blame = new Blame(clock);
  }

  /** Whether it is looking for a message that the sink accepts, to tell a run of bad ones from a failing sink. */
  get needsOtherMessages(): boolean {
    return this.#searching;
  }

  add(item: Item): void {
    this.#held++;
    this.#batches.add(item, this.#bytesOf(item));
  }

  /** Cuts the pauses short, for shutdown. */
  hurry(): void {
    this.#hurried = true;
    this.#resume();
  }

  close(): Promise<void> {
    this.#closed = true;
    this.#batches.close();
    this.#pause?.cancel();
    return this.sink.close();
  }

  /** Roughly what the item adds to a request. */
  #bytesOf({ message: { body, decoded } }: Item): number {
    return body.length + METADATA_BYTES + (decoded && this.sink.readsValue ? decoded.textBytes : 0);
  }

  #resume(): void {
    this.#pause?.cancel();
    this.#pause = undefined;
    this.#send();
  }

  #send(): void {
    const { memory } = this.#parts;
    while (
      !this.#closed &&
      !this.#pause &&
      !this.#probing &&
      !this.#waitingForMemory &&
      this.#inFlight < MAX_IN_FLIGHT
    ) {
      const batch = this.#next();
      if (!batch) return;
      this.#probing = this.#failures > 0;
      const round = this.#round;
      const bytes = batch.reduce((sum, item) => sum + this.#bytesOf(item), 0);
      const release = memory.tryTake(bytes);
      if (release) {
        void this.#write(batch, round, release);
        continue;
      }
      this.#waitingForMemory = true;
      void memory.take(bytes).then((granted) => {
        this.#waitingForMemory = false;
        if (this.#closed) return granted();
        void this.#write(batch, round, granted);
        this.#send();
      });
    }
  }

  #next(): Item[] | undefined {
    if (!this.#searching) return this.#batches.take();
    const item = this.#batches.takeNewestItem() ?? this.#setAside.shift();
    return item && [item];
  }

  async #write(batch: Item[], round: number, release: Release): Promise<void> {
    const write = this.#blame.begin();
    this.#inFlight++;
    const outcome = await this.#attempt(batch);
    this.#inFlight--;
    release();
    if (this.#closed) return;
    const current = round === this.#round;
    if (current) this.#probing = false;

    switch (outcome.kind) {
      case 'accepted':
        this.#blame.accepted(write, batch);
        this.#held -= batch.length;
        this.#parts.accepted(batch);
        break;
      case 'refused': {
        const byIndex = new Map(outcome.refusals.map((refusal) => [refusal.index, refusal]));
        this.#batches.putFirst(batch.filter((_, index) => !byIndex.has(index)));
        for (const [index, refusal] of byIndex) this.#refuse(batch[index], refusal);
        break;
      }
      case 'split':
        this.#batches.putFirst(...halves(batch));
        break;
      case 'retry':
        this.#retry(batch, outcome, current);
        break;
    }
    // A refusal can be decided without asking the sink, so it is no sign of health unless nothing is left to try.
    if ((current && outcome.kind === 'accepted') || this.#held === 0) this.#recover();
    this.#send();
  }

  async #attempt(batch: Item[]): Promise<Outcome> {
    try {
      return await this.sink.write(batch.map((item) => item.message));
    } catch (error) {
      return failedAttempt(error, this.sink.name);
    }
  }

  #retry(batch: Item[], failure: Retry, current: boolean): void {
    const { suspicion } = failure;
    const [item] = batch;
    const isRefusal = suspicion !== undefined && suspicion.odds !== 'unlikely';
    if (suspicion && batch.length > 1) {
      this.#blame.suspect(batch);
      if (isRefusal) {
        this.#batches.putFirst(...halves(batch));
        return;
      }
      this.#batches.putLast(...halves(batch));
    } else if (suspicion && item && (item.isRevoked() || this.#blame.isCulprit(item, suspicion))) {
      // A revoked message cannot be parked, only let go. Its queue is not consumed again while it is held.
      this.#refuse(item, suspicion);
      return;
    } else {
      this.#searching ||= isRefusal;
      // Behind all the others, so that a batch that fails for a reason of its own cannot hold them up.
      if (this.#searching) this.#setAside.push(...batch);
      else this.#batches.putLast(batch);
    }

    if (current) {
      this.#backOff(isRefusal && !this.#batches.isEmpty);
      if (!isRefusal || this.#failures >= FAILURES_TO_BLAME_SINK) this.problem = failure.problem;
    }
    const { problem, fix, details } = failure;
    const failing = !isRefusal || this.problem !== undefined;
    this.#parts.emit({
      type: 'write-failed',
      sink: this.sink.name,
      held: this.#held,
      failing,
      failure: { problem, fix, details },
    });
  }

  #refuse(item: Item | undefined, refusal: Omit<Refusal, 'index'>): void {
    if (!item) return;
    this.#held--;
    this.#parts.refused(item, refusal);
  }

  #backOff(hasUntried: boolean): void {
    this.#round++;
    this.#failures++;
    const ms = hasUntried ? SEARCH_MS : backoffMs(this.#failures);
    this.#pause = this.#parts.clock.after(this.#hurried ? Math.min(ms, HURRIED_BACKOFF_MS) : ms, () => this.#resume());
  }

  #recover(): void {
    if (this.#searching) {
      // The accepted probe was the newest message, so it is evidence against all that came before it, tried or not.
      this.#blame.suspect(this.#batches.items(), 0);
      for (const item of this.#setAside.splice(0)) this.#batches.putLast([item]);
      this.#searching = false;
    }
    this.#failures = 0;
    if (this.problem) this.#parts.emit({ type: 'sink-recovered', sink: this.sink.name });
    this.problem = undefined;
  }
}

/** The error's message may quote a body, so it goes with the parked copy, and only the stack goes to the log. */
export function failedAttempt(error: unknown, sink: string): Retry {
  const stack = stackOf(error);
  const suspicion: Suspicion = { odds: 'likely', reason: 'internal_error', detail: describe(error), stack };
  return { kind: 'retry', problem: `An error in Millrace stops writes to ${sink}`, details: stack, suspicion };
}

function halves<Item>(batch: Item[]): Item[][] {
  const half = Math.ceil(batch.length / 2);
  return [batch.slice(0, half), batch.slice(half)];
}
