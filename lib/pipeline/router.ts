// Decides which sinks get a message.
import type { Message } from '../message.ts';
import type { Addressed } from './transformer.ts';

export interface Route {
  readonly name: string;
  readonly kind: string;
  /** With none, it takes every message. */
  readonly wants?: ((message: Message) => boolean) | undefined;
}

export class Router<Each extends Route> {
  readonly #all: readonly Each[];
  readonly #byName: ReadonlyMap<string, Each>;
  readonly #filtered: boolean;

  constructor(routes: readonly Each[]) {
    this.#all = routes;
    this.#byName = new Map(routes.map((route) => [route.name, route]));
    this.#filtered = routes.some(({ wants }) => wants);
  }

  /** The sinks that should have it, whether or not they already do. `also` names some whose routing keys do not count. */
  wanting({ message, to }: Addressed, also?: readonly string[]): readonly Each[] {
    if (to) return to.flatMap((name) => this.#byName.get(name) ?? []);
    if (!this.#filtered) return this.#all;
    return this.#all.filter(({ name, wants }) => also?.includes(name) || (wants?.(message) ?? true));
  }
}
