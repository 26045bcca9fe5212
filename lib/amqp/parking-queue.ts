// A worker's way into `<queue>.parked`, for queues and streams alike.
import type { RabbitmqConfig } from './config.ts';
import type { SharedConnection } from './connection.ts';
import { CopyPublisher } from './copy-publisher.ts';
import { beforeDeadLettering, latestDeath } from './dead-letters.ts';
import { managementOf } from './management.ts';
import { copyParked, readParked } from './parked/copies.ts';
import { PolicyGuard } from './policy-guard.ts';
import { parkedQueue } from './topology.ts';
import type { Held } from './window.ts';

type Warn = (code: unknown, problem: string) => void;

export class ParkingQueue {
  readonly publisher: CopyPublisher;
  readonly #queue: string;
  readonly #name: string;
  readonly #guard: PolicyGuard;
  readonly #warn: Warn;

  constructor(connection: SharedConnection, queue: string, config: RabbitmqConfig, warn: Warn) {
    const name = parkedQueue(queue);
    const held: Warn = (code, problem) =>
      warn(`park ${code}`, `Holding messages that cannot be parked in ${name} yet. ${problem}`);
    this.#queue = queue;
    this.#name = name;
    this.#warn = warn;
    this.#guard = new PolicyGuard(name, managementOf(config, connection.clock), connection.clock);
    this.publisher = new CopyPublisher(connection, name, held, this.#guard);
  }

  /**
   * What a policy drops from the parking queue is dead-lettered to the retry queue (see topology.ts). Nobody asked for
   * it to be replayed, so it is parked again as it was. Returns whether this was such a message.
   */
  takesBack(held: Held): boolean {
    const { raw, window } = held;
    const death = latestDeath(raw);
    if (death?.queue !== this.#name) return false;
    if (death.reason === 'maxlen') this.#guard.sawDropHead();
    this.#warn(
      'park dropped',
      `A policy drops messages from ${this.#name} (${death.reason}). Workers park them again, but only while one ` +
        "runs. Narrow the policy's pattern.",
    );
    const parked = beforeDeadLettering(raw, [this.#name]);
    const copy = (frameMax: number) => copyParked(parked, readParked(parked, this.#queue), frameMax);
    void this.publisher
      .publishUntilConfirmed(copy, window.ended)
      .then((stored) => (stored ? window.ack(held) : window.release(held)));
    return true;
  }
}
