// Decides which sinks get a message, or each of its transform's outputs.
import type { Message } from '../message.ts';
import { internalError, type Refused, type Sink } from '../sinks/sink.ts';
import { type Addressed, type Journey, Output } from './journey.ts';

export interface Route {
  readonly sink: Sink;
  readonly kind: string;
  /** With none, it takes every message. */
  readonly wants?: ((message: Message) => boolean) | undefined;
}

/** What becomes of a message that no sink wants. */
export type Unwanted = 'alert' | 'drop' | 'park';

/** `strays` counts the outputs that no sink wants, and that the config says to drop. */
type Routed = { strays: number } | Refused;

const DELETES_NOTHING: Refused = {
  reason: 'invalid_output',
  detail: 'The transform returned a delete, but none of its sinks is a table with upsert.',
};

export class Router {
  readonly #routes: readonly Route[];
  readonly #all: readonly Sink[];
  readonly #byName: ReadonlyMap<string, Sink>;
  readonly #isFiltered: boolean;
  readonly #unwanted: Unwanted;
  readonly #hasTransform: boolean;

  constructor(routes: readonly Route[], unwanted: Unwanted, hasTransform: boolean) {
    this.#routes = routes;
    this.#all = routes.map(({ sink }) => sink);
    this.#byName = new Map(this.#all.map((sink) => [sink.name, sink]));
    this.#isFiltered = routes.some(({ wants }) => wants);
    this.#unwanted = unwanted;
    this.#hasTransform = hasTransform;
  }

  /** Sets the journey's outputs, or says why to park it. A mistake in one output leaves them all unwritten. */
  route(journey: Journey, outputs: readonly Addressed[]): Routed {
    try {
      return this.#route(journey, outputs);
    } catch (error) {
      return internalError(error);
    }
  }

  #route(journey: Journey, outputs: readonly Addressed[], isSentAgain = false): Routed {
    const { replay } = journey.delivery;
    let sent: Output[] | undefined;
    let strays = 0;
    for (let place = 0; place < outputs.length; place++) {
      const { message, to } = outputs[place] as Addressed;
      // A replayed original goes to the sinks that refused it, whatever their routing keys are by now.
      const wanting = this.#wanting(message, to, this.#hasTransform ? undefined : replay?.sinks);
      if (wanting.length === 0) {
        // A replay is meant to be written, and a filter says nothing of a message whose key is not known.
        const isIdleReplay = ++strays === outputs.length && replay;
        if (this.#unwanted === 'park' || isIdleReplay || message.routingKeyLost) return this.#unwantedBy(message);
      } else if (message.isDelete && !wanting.some(({ deletes }) => deletes)) return DELETES_NOTHING;
      const sinks = isSentAgain ? wanting : needing(wanting, journey);
      if (sinks.length === 0) continue;
      const output = new Output(journey, message, place, sinks);
      if (sent) sent.push(output);
      else sent = [output];
    }
    if (sent) journey.outputs = sent;
    if (sent || isSentAgain || !replay?.sinks.length || replay.storedIn) return { strays };
    // The sink that refused it is gone, or the transform is new. A duplicate of an output is better than a gap.
    return this.#hasTransform ? this.#route(journey, outputs, true) : this.#unwantedBy(journey.message);
  }

  /** The sinks that should have it, whether or not they already do. */
  #wanting(message: Message, to: Addressed['to'], also: readonly string[] | undefined): readonly Sink[] {
    if (to) return to.flatMap((name) => this.#byName.get(name) ?? []);
    if (!this.#isFiltered) return this.#all;
    return this.#routes
      .filter(({ sink, wants }) => also?.includes(sink.name) || (wants?.(message) ?? true))
      .map(({ sink }) => sink);
  }

  #unwantedBy({ routingKey, routingKeyLost }: Message): Refused {
    const lost = routingKeyLost ? " A station may have put it in place of the producer's." : '';
    const fix = this.#unwanted === 'park' ? ' Give a sink this key, or set `unwanted: drop` if that is meant.' : '';
    const detail = `No sink's routing_keys match the key ${JSON.stringify(routingKey)}.${lost}${fix}`;
    return { reason: 'unwanted', detail };
  }
}

/** The same list if all of them need it, as they nearly always do. */
function needing(sinks: readonly Sink[], journey: Journey): readonly Sink[] {
  let needed = sinks;
  for (const sink of sinks) {
    if (journey.delivery.needs(sink.name)) continue;
    journey.skipped ??= new Set();
    journey.skipped.add(sink);
    needed = needed.filter((each) => each !== sink);
  }
  return needed;
}
