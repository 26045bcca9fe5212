// The account that a pipeline keeps of one message, until every sink has answered for all of it.
import { compact } from '../compact.ts';
import type { Message } from '../message.ts';
import type { Lane, Refused, Sink, Writable } from '../sinks/sink.ts';
import type { Position } from '../sources/checkpoint.ts';
import type { Delivery, Parking } from '../sources/source.ts';
import type { Fate, MessageObserver } from './observer.ts';
import type { Release } from './semaphore.ts';

/** Why a step lets go of a revoked message. Parking one stores nothing, so nobody reads this. */
export const REVOKED: Refused = { reason: 'revoked', detail: 'It will be delivered again.' };

/** A message on its way to the sinks. With no `to`, their routing keys decide. */
export interface Addressed {
  readonly message: Message;
  readonly to?: readonly string[] | undefined;
}

/** How a message is acked unless a sink has refused it, or else why it is parked without being given to any. */
export type Ending = Exclude<Fate, 'parked' | 'requeued'> | Refused;

/** `stack` is safe to log. */
type Verdict = { parking: Parking; stack: string | undefined };

const NO_OUTPUTS: readonly Output[] = [];

/** One message, from when it is taken until it is settled. */
export class Journey {
  readonly delivery: Delivery;
  readonly message: Message;
  readonly observer: MessageObserver | undefined;
  /** Those that some sink needs. */
  outputs = NO_OUTPUTS;
  /** The sinks that an output is for, and that have it already. */
  skipped: Set<Sink> | undefined;
  /** For the memory of a transform's outputs. */
  releaseOutputs: Release | undefined;
  /** Answers that its outputs still wait for. */
  pending = 0;
  /** An archive has yet to answer for the original. */
  isArchiving = false;
  /** Set once the other sinks are done with it. */
  ending: Ending | undefined;
  /** The pipeline has had it revoked to free its memory, so no step may keep it. */
  isRecalled = false;
  /** Its neighbours among the held messages. */
  older: Journey | undefined;
  newer: Journey | undefined;
  /** Each sink's first. */
  #refusals: Map<string, Refused> | undefined;
  #parked: PromiseWithResolvers<void> | undefined;

  constructor(delivery: Delivery, observer?: MessageObserver) {
    this.delivery = delivery;
    this.message = delivery.message;
    this.observer = observer;
  }

  /** Resolves if its parked copy is confirmed. */
  get parked(): Promise<void> {
    this.#parked ??= Promise.withResolvers();
    return this.#parked.promise;
  }

  confirmParked(): void {
    this.#parked?.resolve();
  }

  /** Leaves its body, and each output's, holding no more memory than the budget counts. */
  compact(): void {
    const { body } = this.message;
    this.delivery.compact?.();
    for (const { message } of this.outputs) {
      if (message !== this.message) message.body = message.body === body ? this.message.body : compact(message.body);
    }
  }

  /** Parking takes only the original, and may take long. */
  forgetOutputs(): void {
    for (const output of this.outputs) output.forgetValue();
    this.releaseOutputs?.();
    [this.outputs, this.releaseOutputs] = [NO_OUTPUTS, undefined];
  }

  get isRefused(): boolean {
    return this.#refusals !== undefined;
  }

  refuse(sink: string, why: Refused): void {
    this.#refusals ??= new Map();
    if (!this.#refusals.has(sink)) this.#refusals.set(sink, why);
  }

  /** Once every sink has answered: whether this one has all the outputs that are for it, and there were some. */
  isStoredIn(sink: Sink): boolean {
    if (this.#refusals?.has(sink.name)) return false;
    return this.skipped?.has(sink) || this.outputs.some(({ sinks }) => sinks.includes(sink));
  }

  /** Where in a stream it has just been read. A replay's place has been passed already. */
  get place(): Position | undefined {
    const { position } = this.delivery;
    return position?.isReplay ? undefined : position;
  }

  /** For a message that no sink was given this time, so that it lacks what it lacked before. */
  unsent({ reason, detail, stack }: Refused, sinks: readonly string[]): Verdict {
    const storedIn = this.#storedBefore(sinks);
    const recipients = this.delivery.replay ?? { sinks: [], ...(storedIn.length > 0 && { storedIn }) };
    return { parking: { reason, detail, ...recipients }, stack };
  }

  /** With `sinks`, the copy also says which of them have all their outputs, since a fixed transform may choose others. */
  refusal(sinks?: readonly string[]): Verdict {
    const refusals = [...(this.#refusals ?? [])].sort(([a], [b]) => a.localeCompare(b));
    const parking: Parking = {
      reason: [...new Set(refusals.map(([, { reason }]) => reason))].join(','),
      detail: refusals.map(([sink, { detail }]) => `${sink}: ${detail}`).join('\n'),
      sinks: refusals.map(([sink]) => sink),
    };
    if (sinks) {
      const given = this.outputs.flatMap((output) => output.sinks.map(({ name }) => name));
      // A sink may have passed a stream's message because none of it was for that sink.
      const before = this.delivery.replay
        ? this.#storedBefore(sinks)
        : [...(this.skipped ?? [])].map(({ name }) => name);
      const stored = new Set([...before, ...given]);
      parking.storedIn = [...stored].filter((sink) => !parking.sinks.includes(sink));
    }
    return { parking, stack: refusals.find(([, { stack }]) => stack)?.[1].stack };
  }

  #storedBefore(sinks: readonly string[]): readonly string[] {
    return this.delivery.replay?.storedIn ?? sinks.filter((sink) => !this.delivery.needs(sink));
  }
}

/** The message, or one of its transform's outputs, on the way to the sinks that need it. An archive's has no `sinks`. */
export class Output implements Writable {
  readonly journey: Journey;
  readonly message: Message;
  /** Among the transform's outputs. */
  readonly place: number;
  readonly sinks: readonly Sink[];
  /** One for each of the sinks, if any of them has lanes. */
  lanes: (Lane | undefined)[] | undefined;
  /** Roughly what the decoded value adds to a request that reads it. */
  textBytes = 0;
  releaseValue: Release | undefined;
  #pending: number;

  constructor(journey: Journey, message: Message, place: number, sinks: readonly Sink[]) {
    this.journey = journey;
    this.message = message;
    this.place = place;
    this.sinks = sinks;
    this.#pending = sinks.length;
    journey.pending += sinks.length;
  }

  get position(): Position | undefined {
    return this.journey.delivery.position;
  }

  get original(): Delivery {
    return this.journey.delivery;
  }

  /** Returns whether this was the whole journey's last answer. */
  answered(): boolean {
    if (--this.#pending === 0) this.forgetValue();
    return --this.journey.pending === 0;
  }

  forgetValue(): void {
    this.releaseValue?.();
    this.releaseValue = undefined;
    if (this.message.decoded) this.message.decoded = undefined;
  }
}
