// Tells later workers that a queue has messages near its delivery limit, which could be neither written nor moved.
//
// The mark is an exchange, since an alarm allows declaring one. It has the parking queue's name, which a worker's user may
// already configure. One of that name that is not an internal fanout is somebody else's, and is left alone.
import type { Channel } from 'amqplib';
import type { SharedConnection } from '../../amqp/connection.ts';
import { brokerSays } from '../../amqp/errors.ts';
import { parkedQueue } from '../../amqp/topology.ts';
import type { Warn } from '../../telemetry/warner.ts';
import { ignore } from '../../waiting.ts';

export class LimitMark {
  readonly name: string;
  /** Resolves once the broker has been told of the latest change. */
  settled: Promise<void> = Promise.resolve();
  readonly #connection: SharedConnection;
  readonly #warn: Warn;
  /** Whether it should be there, until the broker has been told. */
  #wanted: boolean | undefined;

  constructor(connection: SharedConnection, queue: string, warn: Warn) {
    this.name = parkedQueue(queue);
    this.#connection = connection;
    this.#warn = warn;
  }

  isThere(): Promise<boolean> {
    // The broker refuses a declaration that differs from the exchange.
    const look = (channel: Channel) => channel.checkExchange(this.name).then(() => this.#declare(channel));
    return this.#connection.withChannel(look).then(Boolean, () => false);
  }

  set(present: boolean): void {
    this.#wanted = present;
    this.settled = this.settled.then(() => this.#apply());
  }

  async #apply(): Promise<void> {
    const wanted = this.#wanted;
    this.#wanted = undefined;
    if (wanted) {
      await this.#connection.withChannel((channel) => this.#declare(channel)).catch((error) => this.#cannot(error));
    } else if (wanted === false && (await this.isThere())) {
      await this.#connection
        .withChannel((channel) => channel.deleteExchange(this.name, { ifUnused: true }))
        .catch(ignore);
    }
  }

  #declare(channel: Channel): Promise<unknown> {
    return channel.assertExchange(this.name, 'fanout', { internal: true });
  }

  #cannot(error: unknown): void {
    this.#warn(
      'mark',
      `Holding messages that are near the queue's delivery limit, and cannot warn later workers by declaring the exchange ${this.name} ` +
        `(${brokerSays(error)}). Lift the limit before you restart this one: \`millrace check\` gives the policy.`,
    );
  }
}
