// A pipeline's parking and retry queues, for each stream or super stream that its config names.
import type { RabbitmqConfig } from '../../amqp/config.ts';
import type { ConnectionPair } from '../../amqp/connection.ts';
import type { CopyPublisher } from '../../amqp/copy-publisher.ts';
import { ParkingQueue } from '../../amqp/parking-queue.ts';
import { retrySubscription } from '../../amqp/retry-queue.ts';
import type { Subscription } from '../../amqp/subscription.ts';
import { retryQueue } from '../../amqp/topology.ts';
import type { Clock } from '../../clock.ts';
import type { DeliveryHandler, PipelineInfo } from '../source.ts';
import { companionOf, streamsOf } from './names.ts';

/** Of the handler's memory. */
export const RETRY_SHARE = 0.1;
const CANCEL_MS = 1000;

interface CompanionsParts {
  config: RabbitmqConfig;
  info: PipelineInfo;
  connections: ConnectionPair;
  handler: DeliveryHandler;
  failed(code: unknown, problem: string): void;
  /** While the pipeline reports a problem with the broker, its retry queues' own would say nothing new. */
  isBrokerFailing(): boolean;
}

export class Companions {
  readonly #byStream = new Map<string, { parked: CopyPublisher; retry: Subscription }>();
  readonly #config: RabbitmqConfig;
  readonly #clock: Clock;

  constructor({ config, info, connections, handler, failed, isBrokerFailing }: CompanionsParts) {
    this.#config = config;
    this.#clock = connections.consuming.clock;
    const streams = streamsOf(config);
    for (const stream of streams) {
      const name = companionOf(stream, info);
      const parking = new ParkingQueue(connections.publishing, name, config, failed);
      const retry = retrySubscription({
        connection: connections.consuming,
        config,
        name: retryQueue(name),
        source: stream,
        handler,
        fraction: RETRY_SHARE / streams.length,
        parking,
        mayCreate: () => true,
        started() {},
        failed: (code, problem) => isBrokerFailing() || failed(`retry ${code}`, problem),
      });
      this.#byStream.set(stream, { parked: parking.publisher, retry });
    }
  }

  get #retries(): Subscription[] {
    return [...this.#byStream.values()].map(({ retry }) => retry);
  }

  get held(): number {
    return this.#retries.reduce((sum, { held }) => sum + held, 0);
  }

  parkingOf(partition: string): CopyPublisher {
    const companions = this.#byStream.get(this.#config.super_stream ?? partition);
    if (!companions) throw new Error(`${partition} is not one of this pipeline's streams.`);
    return companions.parked;
  }

  /** Call it once the partitions are known to exist. Later calls do no harm. */
  start(): void {
    for (const { parked, retry } of this.#byStream.values()) {
      void parked.warm();
      retry.start();
    }
  }

  widen(): void {
    for (const retry of this.#retries) retry.widen();
  }

  /** No delivery follows once this has resolved. */
  async stop(): Promise<void> {
    await this.#clock.within(CANCEL_MS, Promise.all(this.#retries.map((retry) => retry.cancel())));
    for (const retry of this.#retries) retry.isDelivering = false;
  }

  async close(): Promise<void> {
    await Promise.all(this.#retries.map((retry) => retry.close()));
    for (const { parked } of this.#byStream.values()) parked.close();
  }
}
