// The journey of a message:
//
//   source ─► transform ─► route ─► decode ─┬─► writer ─► sink
//      ▲       if any              if read  └─► writer ─► sink
//      └──────────────── ack, or park ◄───────────┘
//
// Whatever a step throws for one message parks that message, and no other.

import type { Clock, Timer } from '../clock.ts';
import { decode } from '../decode/index.ts';
import { describe, stackOf } from '../errors.ts';
import type { Message } from '../message.ts';
import type { Sink } from '../sinks/sink.ts';
import type { Consumer, Delivery, Parking, Queue } from '../sources/source.ts';
import { unlessAborted } from '../waiting.ts';
import type { Shaping } from '../worker/shaping.ts';
import type { Budget, Ledger } from './budget.ts';
import { Decoder } from './decoder.ts';
import type { PipelineEvent, PipelineState } from './events.ts';
import { Journey, Leg } from './journey.ts';
import { probeSinks, whyNotWriting } from './readiness.ts';
import { type Route, Router } from './router.ts';
import type { TimeSlice } from './time-slice.ts';
import { type Addressed, Transformer } from './transformer.ts';
import { Writers } from './writers.ts';

const WIDEN_MS = 250;

export interface PipelineParts extends Shaping {
  name: string;
  queues: readonly Queue[];
  sinks: readonly ({ sink: Sink } & Omit<Route, 'name'>)[];
  /** What becomes of a message that no sink wants. */
  unwanted: 'alert' | 'drop' | 'park';
  budget: Budget;
  slice: TimeSlice;
  clock: Clock;
  emit(event: PipelineEvent): void;
}

type Target = Route & { writer: Writers<Leg<Target>> };

export class Pipeline {
  readonly #parts: PipelineParts;
  readonly #ledger: Ledger;
  readonly #transformer: Transformer<Journey> | undefined;
  readonly #router: Router<Target>;
  readonly #decoder: Decoder<Leg<Target>>;
  readonly #writers: Writers<Leg<Target>>[];
  readonly #keepsOrder: boolean;
  readonly #sinkNames: string[];
  #consumers: Consumer[] = [];
  /** Oldest first. */
  readonly #held = new Set<Journey>();
  #parking = 0;
  #widening: Timer | undefined;
  #onEmpty: (() => void) | undefined;

  constructor(parts: PipelineParts) {
    const { sinks, transform, budget, slice, clock, emit } = parts;
    this.#parts = parts;
    this.#ledger = budget.ledger(clock);
    this.#transformer =
      transform &&
      new Transformer({
        transform,
        memory: this.#ledger.account('outputs'),
        clock,
        transformed: (journey, outputs, release) => {
          journey.releaseOutputs = release;
          try {
            this.#route(journey, outputs);
          } catch (error) {
            this.#parkForError(journey, error);
          }
        },
        failed: (journey, { reason, detail, stack }) => void this.#park(journey, journey.unsent(reason, detail), stack),
        emit,
      });
    this.#decoder = new Decoder({
      decode,
      memory: this.#ledger.account('values'),
      slice,
      decoded: (leg, release) => {
        leg.releaseValue = release;
        this.#write(leg);
      },
      threw: (leg, error) => {
        const refusal = { reason: 'internal_error', detail: describe(error), stack: stackOf(error) };
        for (const { name } of leg.unordered) if (leg.refused(name, refusal)) this.#parkRefused(leg.journey);
      },
    });
    const targets = sinks.map(({ sink, kind, wants }) => {
      const writer = new Writers<Leg<Target>>({
        sink,
        memory: this.#ledger.account('requests', sinks.length),
        clock,
        accepted: (legs) => this.#accepted(sink, legs),
        refused: (leg, refusal) => {
          if (leg.refused(sink.name, refusal)) this.#parkRefused(leg.journey);
        },
        emit: (event) => {
          emit(event);
          this.#widenWhileStuck();
        },
      });
      return { name: sink.name, kind, wants, writer };
    });
    this.#keepsOrder = sinks.some(({ sink }) => sink.orderingKeyOf || sink.writeStreams);
    this.#sinkNames = targets.map(({ name }) => name);
    this.#router = new Router(targets);
    this.#writers = targets.map(({ writer }) => writer);
  }

  start(): void {
    const { queues, clock, emit } = this.#parts;
    this.#consumers = queues.map((queue) =>
      queue.consume({
        take: (delivery) => this.#take(delivery),
        parked: (reason) => emit({ type: 'parked', queue: queue.name, reason, sinks: [] }),
        sinks: this.#parts.sinks.map(({ sink, kind }) => ({ name: sink.name, kind })),
        takeOver: async (name, partition, journal) => {
          const writer = this.#writers.find(({ sink }) => sink.name === name);
          if (!writer) throw new Error(`The pipeline has no sink named ${name}.`);
          return writer.takeOver(partition, journal);
        },
        overtaken: (partition, from, to) => emit({ type: 'overtaken', partition, from, to }),
        whyNotWriting: () => whyNotWriting(this.#transformer, this.#writers),
        probeSinks: async () => whyNotWriting(this.#transformer, this.#writers) ?? probeSinks(this.#writers, clock),
        memory: this.#ledger.account('bodies', queues.length),
      }),
    );
  }

  #take(delivery: Delivery): void {
    const journey = new Journey(delivery, this.#sinkNames);
    const { message, fault } = delivery;
    this.#held.add(journey);
    try {
      if (this.#parts.format) message.format = this.#parts.format;
      if (fault) void this.#park(journey, journey.unsent(fault.reason, fault.detail));
      else if (this.#transformer) this.#transformer.add(journey);
      else this.#routeOriginal(journey);
    } catch (error) {
      this.#parkForError(journey, error);
    }
  }

  #routeOriginal(journey: Journey): void {
    const { delivery, message } = journey;
    const wanting = this.#router.wanting(journey, delivery.replay?.sinks);
    const targets = wanting.filter(({ name }) => delivery.needs(name));
    if (targets.length > 0) this.#send(new Leg(journey, message, targets));
    else if (wanting.length > 0 && !delivery.replay?.sinks.length) this.#ack(journey);
    else this.#settleUnwanted(journey, message);
  }

  /** Every output is checked before any is sent, so that a mistake in one leaves the others unwritten. */
  #route(journey: Journey, outputs: readonly Addressed[]): void {
    const { unwanted, emit } = this.#parts;
    if (outputs.length === 0) {
      this.#ack(journey);
      emit({ type: 'dropped' });
      return;
    }
    const wanting = outputs.map((output) => this.#router.wanting(output));
    const deletesNothing = (targets: readonly Target[], index: number) =>
      outputs[index]?.message.isDelete && targets.length > 0 && !targets.some(({ writer }) => writer.sink.deletes);
    if (wanting.some(deletesNothing)) {
      const detail = 'The transform returned a delete, but none of its sinks is a table with upsert.';
      void this.#park(journey, journey.unsent('invalid_output', detail));
      return;
    }
    const stray = outputs[wanting.findIndex((targets) => targets.length === 0)]?.message;
    if (stray && (unwanted === 'park' || stray.routingKeyLost || wanting.every((targets) => targets.length === 0))) {
      this.#settleUnwanted(journey, stray);
      return;
    }
    if (stray) emit({ type: 'unwanted', intended: unwanted === 'drop' });

    const { delivery } = journey;
    let lacking: (readonly Target[])[] = wanting.map((targets) => targets.filter(({ name }) => delivery.needs(name)));
    // It was parked before the pipeline had a transform. Where that leaves a doubt, a duplicate is better than a gap.
    if (delivery.replay && !delivery.replay.storedIn && lacking.flat().length === 0) lacking = wanting;
    journey.sentTo = lacking;
    const legs = outputs.flatMap(({ message }, index) =>
      lacking[index]?.length ? new Leg(journey, message, lacking[index]) : [],
    );
    for (const leg of legs) this.#send(leg);
    if (legs.length > 0) return;
    this.#ack(journey);
    emit({ type: 'delivered', heldMs: [this.#parts.clock.now() - journey.message.receivedAt] });
  }

  /** Decode, once, and only if a sink will read the value. */
  #send(leg: Leg<Target>): void {
    if (this.#keepsOrder) leg.unordered = leg.unordered.filter(({ writer }) => !writer.addIfOrdered(leg));
    if (leg.unordered.some(({ writer }) => writer.sink.readsValue?.(leg.message))) this.#decoder.add(leg);
    else this.#write(leg);
  }

  #write(leg: Leg<Target>): void {
    for (const { writer } of leg.unordered) writer.add(leg);
  }

  /** Ack, once every writer has accepted every output. */
  #accepted(sink: Sink, legs: readonly Leg<Target>[]): void {
    const { clock, emit } = this.#parts;
    const now = clock.now();
    const heldMs: number[] = [];
    for (const leg of legs) {
      if (!leg.answered()) continue;
      if (leg.journey.isRefused) {
        this.#parkRefused(leg.journey);
        continue;
      }
      this.#ack(leg.journey);
      heldMs.push(now - leg.message.receivedAt);
    }
    const waitedMs = now - (legs[0]?.message.receivedAt ?? now);
    emit({ type: 'written', sink: sink.name, messages: legs.length, waitedMs });
    const counts = sink.countErrors?.(legs);
    if (counts) emit({ type: 'converted', sink: sink.name, ...counts });
    if (heldMs.length > 0) emit({ type: 'delivered', heldMs });
  }

  /** Even a refused message waits for its other sinks, so that it is parked with a true list of those that lack it. */
  #parkRefused(journey: Journey): void {
    const { parking, stack } = journey.refusal();
    void this.#park(journey, parking, stack);
  }

  #parkForError(journey: Journey, error: unknown): void {
    void this.#park(journey, journey.unsent('internal_error', describe(error)), stackOf(error));
  }

  #settleUnwanted(journey: Journey, { routingKey, routingKeyLost }: Message): void {
    const { unwanted, emit } = this.#parts;
    // A replay is meant to be written, and a filter says nothing of a message whose key is not known.
    if (unwanted === 'park' || journey.delivery.replay || routingKeyLost) {
      const lost = routingKeyLost ? " A station may have put it in place of the producer's." : '';
      const fix = unwanted === 'park' ? ' Give a sink this key, or set `unwanted: drop` if that is meant.' : '';
      const detail = `No sink's routing_keys match the key ${JSON.stringify(routingKey)}.${lost}${fix}`;
      void this.#park(journey, journey.unsent('unwanted', detail));
    } else {
      this.#ack(journey);
      emit({ type: 'unwanted', intended: unwanted === 'drop' });
    }
  }

  #ack(journey: Journey): void {
    journey.releaseOutputs?.();
    journey.delivery.ack();
    this.#settled(journey);
  }

  async #park(journey: Journey, parking: Parking, stack?: string): Promise<void> {
    journey.releaseOutputs?.();
    this.#parking++;
    this.#widenWhileStuck();
    if (!journey.isRefused) for (const writer of this.#writers) writer.awaitParking(journey);
    if (await journey.delivery.park(parking)) {
      journey.confirmParked();
      const sinks = journey.isRefused ? parking.sinks : [];
      this.#parts.emit({ type: 'parked', queue: journey.message.queue, reason: parking.reason, sinks, stack });
    }
    this.#parking--;
    this.#settled(journey);
  }

  #settled(journey: Journey): void {
    this.#held.delete(journey);
    if (this.#held.size === 0) this.#onEmpty?.();
  }

  /**
   * A prefetch window grows as messages are settled. It would never grow while it is full of messages that wait to be
   * parked, or to be proved bad, and those would keep out the good ones behind them.
   */
  #widenWhileStuck(): void {
    this.#widening ??= this.#parts.clock.after(WIDEN_MS, () => {
      this.#widening = undefined;
      const searching = this.#writers.some((writer) => writer.needsOtherMessages);
      if (searching || this.#parking * 2 > this.#held.size) for (const consumer of this.#consumers) consumer.widen();
      if (searching || this.#parking > 0) this.#widenWhileStuck();
    });
  }

  state(): PipelineState {
    const states = this.#consumers.map((consumer) => consumer.state());
    const [oldest] = this.#held;
    const publishedAt = oldest?.message.publishedAt || undefined;
    const secondsSince = (time: number) => Math.max(0, Math.floor((this.#parts.clock.now() - time) / 1000));
    return {
      name: this.#parts.name,
      problems: [...states, this.#transformer].flatMap((part) => part?.problem ?? []),
      warnings: states.flatMap(({ warning }) => warning ?? []),
      blocked: states.some(({ blocked }) => blocked),
      held: this.#held.size,
      heldSeconds: oldest ? secondsSince(oldest.message.receivedAt) : 0,
      lagSeconds: oldest ? publishedAt && secondsSince(publishedAt) : 0,
      sinks: this.#writers.map(({ sink, problem }) => ({ name: sink.name, problem })),
    };
  }

  /** Stops taking, and settles what it can before the deadline. The rest goes back to its queue. */
  async stop(deadline: AbortSignal): Promise<void> {
    await unlessAborted(deadline, this.#drain());
    if (this.#held.size > 0) this.#parts.emit({ type: 'requeued', messages: this.#held.size });
    this.#transformer?.close();
    await Promise.all([...this.#consumers, this.#decoder, ...this.#writers].map((part) => part.close()));
    this.#widening?.cancel();
  }

  async #drain(): Promise<void> {
    for (const writer of this.#writers) writer.hurry();
    await Promise.all(this.#consumers.map((consumer) => consumer.stop()));
    if (this.#held.size > 0) await new Promise<void>((resolve) => (this.#onEmpty = resolve));
  }
}
