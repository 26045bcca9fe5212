// Keeps a quorum queue's delivery limit from deleting messages. Each restart of a worker counts as a delivery of all that
// it held, and a message's count shows only once that has been spent.
//
//   1. A message that keeps coming back is moved to `<queue>.retry`, which has no limit.
//   2. A move is a publish, which an alarm or a missing permission stops. The worker then takes messages only while its
//      sinks answer. It must not simply wait, since emptying the queue may be what ends the alarm.
//   3. A sink that answers may still refuse a message. So a worker that holds one past half its limit leaves a mark for
//      the next, which then takes nothing until it can move. See limit-mark.ts.

import type { RabbitmqConfig } from '../../amqp/config.ts';
import type { ConnectionPair } from '../../amqp/connection.ts';
import { CopyPublisher } from '../../amqp/copy-publisher.ts';
import { BrokerError, brokerSays } from '../../amqp/errors.ts';
import { managementOf } from '../../amqp/management.ts';
import { PolicyGuard } from '../../amqp/policy-guard.ts';
import { whyNotWritable } from '../../amqp/publish-probe.ts';
import { retryQueue } from '../../amqp/topology.ts';
import type { Warn } from '../../telemetry/warner.ts';
import type { DeliveryHandler } from '../source.ts';
import { LimitMark } from './limit-mark.ts';

const MOVE_AFTER_DELIVERIES = 5;
const PATIENCE_MS = 3000;

export class DeliveryLimit {
  readonly toRetry: CopyPublisher;
  readonly mark: LimitMark;
  /** Undefined if the queue has none, as far as can be seen. */
  limit: number | undefined;
  /** Whether the retry queue is known to be safe to read. */
  mayMove = true;
  readonly #queue: string;
  readonly #connections: ConnectionPair;
  readonly #handler: DeliveryHandler;
  /** Held messages that are past half the limit. */
  #endangered = 0;

  constructor(
    queue: string,
    config: RabbitmqConfig,
    connections: ConnectionPair,
    handler: DeliveryHandler,
    warn: Warn,
  ) {
    const [retry, { clock }] = [retryQueue(queue), connections.publishing];
    const kept = (code: unknown, problem: string) =>
      warn(`move ${code}`, `Cannot move messages to ${retry}, out of reach of any delivery limit. ${problem}`);
    const guard = new PolicyGuard(retry, managementOf(config, clock), clock);
    this.toRetry = new CopyPublisher(connections.publishing, retry, kept, guard);
    this.mark = new LimitMark(connections.consuming, queue, warn);
    this.#queue = queue;
    this.#connections = connections;
    this.#handler = handler;
  }

  get #half(): number {
    return Math.ceil((this.limit ?? Number.POSITIVE_INFINITY) / 2);
  }

  /** A queue that seems to have no limit may have one by a policy that cannot be seen. */
  get moveAfter(): number {
    return Math.min(MOVE_AFTER_DELIVERIES, this.#half);
  }

  /** Why consuming should not start. */
  async whyNotStart(): Promise<BrokerError | undefined> {
    if (this.limit === undefined) return undefined;
    const unmovable = await this.#whyNotMove();
    if (!unmovable) return void this.mark.set(false);
    const unwritable = (await this.mark.isThere())
      ? `Earlier workers could not write some of them. If the limit has been lifted since, delete the exchange ${this.mark.name}.`
      : await this.#handler.probeSinks();
    return unwritable === undefined ? undefined : this.#refusal(unwritable, unmovable);
  }

  /** Why consuming should not go on. It asks the broker nothing while the sinks are healthy. */
  async whyNotContinue(): Promise<BrokerError | undefined> {
    const unwritable = this.limit !== undefined && this.#handler.whyNotWriting();
    const unmovable = unwritable && (await this.#whyNotMove());
    return unwritable && unmovable ? this.#refusal(unwritable, unmovable) : undefined;
  }

  /** For a message that could not be moved. Returns what to call when it is let go, and whether it was settled. */
  keep(deliveries: number): ((settled: boolean) => void) | undefined {
    if (deliveries < this.#half) return undefined;
    if (this.#endangered++ === 0) this.mark.set(true);
    return (settled) => {
      if (--this.#endangered === 0 && settled) this.mark.set(false);
    };
  }

  moved(deliveries: number): void {
    if (deliveries >= this.#half && this.#endangered === 0) this.mark.set(false);
  }

  async #whyNotMove(): Promise<string | undefined> {
    if (!this.mayMove) return 'That queue is not known to be safe to read.';
    const { publishing } = this.#connections;
    const why = async () => (await whyNotWritable(publishing)) ?? (await this.toRetry.verify()) ?? false;
    const answer = await publishing.clock.within(
      PATIENCE_MS,
      why().catch((error) => `${brokerSays(error)}.`),
    );
    return answer === false ? undefined : (answer ?? 'The broker is slow to say whether it would take them.');
  }

  #refusal(unwritable: string, unmovable: string): BrokerError {
    return new BrokerError(
      'delivery_limit',
      `Taking nothing from ${this.#queue}, whose delivery limit could delete messages that can be neither written nor ` +
        `moved to ${retryQueue(this.#queue)}. ${unwritable} ${unmovable}`,
    );
  }
}
