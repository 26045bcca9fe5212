// The account that a pipeline keeps of one message, until every sink has answered for all of it.

import type { Message } from '../message.ts';
import type { Refusal } from '../sinks/sink.ts';
import type { Delivery, Parking } from '../sources/source.ts';
import type { Release } from './semaphore.ts';
import type { Writable } from './sink-writer.ts';

type Refused = Omit<Refusal, 'index'>;

/** One message, from when it is taken until it is settled. */
export class Journey {
  readonly delivery: Delivery;
  readonly message: Message;
  /** Answers that its legs still wait for. */
  pending = 0;
  /** Only with a transform: the sinks of each output, and the outputs' memory. */
  sentTo: (readonly { name: string }[])[] | undefined;
  releaseOutputs: Release | undefined;
  readonly #sinks: readonly string[];
  /** Each sink's first. */
  #refusals: Map<string, Refused> | undefined;

  #parked: { promise: Promise<void>; resolve(): void } | undefined;

  constructor(delivery: Delivery, sinks: readonly string[]) {
    this.#sinks = sinks;
    this.delivery = delivery;
    this.message = delivery.message;
  }

  /** Resolves if its parked copy is confirmed. */
  get parked(): Promise<void> {
    this.#parked ??= Promise.withResolvers<void>();
    return this.#parked.promise;
  }

  confirmParked(): void {
    this.#parked?.resolve();
  }

  get isRefused(): boolean {
    return this.#refusals !== undefined;
  }

  refuse(sink: string, refusal: Refused): void {
    this.#refusals ??= new Map();
    if (!this.#refusals.has(sink)) this.#refusals.set(sink, refusal);
  }

  /** For a message that no sink was given this time, so that it lacks what it lacked before. */
  unsent(reason: string, detail: string): Parking {
    const storedIn = this.#storedIn([]);
    return { reason, detail, ...(this.delivery.replay ?? { sinks: [], ...(storedIn.length > 0 && { storedIn }) }) };
  }

  #storedIn(accepters: readonly string[]): string[] {
    const { delivery } = this;
    const had = this.#sinks.filter((sink) => !delivery.needs(sink));
    return [...new Set([...(delivery.replay?.storedIn ?? []), ...had, ...accepters])];
  }

  refusal(): { parking: Parking; stack: string | undefined } {
    const refusals = [...(this.#refusals ?? [])].sort(([a], [b]) => a.localeCompare(b));
    const sinks = refusals.map(([sink]) => sink);
    const parking: Parking = {
      reason: [...new Set(refusals.map(([, { reason }]) => reason))].join(','),
      detail: refusals.map(([sink, { detail }]) => `${sink}: ${detail}`).join('\n'),
      sinks,
    };
    const given = this.sentTo?.flat().map(({ name }) => name);
    if (given) parking.storedIn = this.#storedIn(given).filter((name) => !sinks.includes(name));
    return { parking, stack: refusals.find(([, { stack }]) => stack)?.[1].stack };
  }
}

/** The message, or one of its transform's outputs, on the way to its sinks. */
export class Leg<Target> implements Writable {
  readonly journey: Journey;
  readonly message: Message;
  /** Those that take it in any order, and so after it is decoded. */
  unordered: readonly Target[];
  releaseValue: Release | undefined;
  #pending: number;

  constructor(journey: Journey, message: Message, targets: readonly Target[]) {
    this.journey = journey;
    this.message = message;
    this.unordered = targets;
    this.#pending = targets.length;
    journey.pending += targets.length;
  }

  isRevoked(): boolean {
    return this.journey.delivery.revoked === true;
  }

  /** Returns whether this was the whole journey's last answer. */
  answered(): boolean {
    if (--this.#pending === 0 && this.releaseValue) {
      this.message.decoded = undefined;
      this.releaseValue();
    }
    return --this.journey.pending === 0;
  }

  refused(sink: string, refusal: Refused): boolean {
    this.journey.refuse(sink, refusal);
    return this.answered();
  }
}
