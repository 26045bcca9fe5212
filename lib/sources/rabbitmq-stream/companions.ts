// A pipeline's parking and retry queues, for each stream or super stream that its config names.
//
// Any worker may be given a replayed message, but with `exactly_once` only its partition's owner can write it. So any other
// moves it to the back of the retry queue. It is not requeued, since that would count towards a delivery limit.
import type { RabbitmqConfig } from '../../amqp/config.ts';
import type { ConnectionPair } from '../../amqp/connection.ts';
import { CopyPublisher } from '../../amqp/copy-publisher.ts';
import type { DeliveryContext, RabbitDelivery } from '../../amqp/delivery.ts';
import { BrokerError } from '../../amqp/errors.ts';
import { ParkingQueue } from '../../amqp/parking-queue.ts';
import { retrySubscription } from '../../amqp/retry-queue.ts';
import type { Subscription } from '../../amqp/subscription.ts';
import { parkedQueue, retryQueue } from '../../amqp/topology.ts';
import type { Clock } from '../../clock.ts';
import type { DeliveryHandler, PipelineInfo } from '../source.ts';
import { companionOf, streamsOf } from './names.ts';
import { partitionsOf } from './partitions.ts';
import type { Replays } from './replays.ts';

/** Of the handler's memory. */
export const RETRY_SHARE = 0.1;
const CANCEL_MS = 1000;
/** The longest wait before a replay is passed on. It is drawn at random, or two could forever reach each other's owner. */
const PASS_MS = { toAnother: 50, tooEarly: 1000 };
const OWNS_NONE = new BrokerError('taken_over', 'This worker owns none of its partitions.');

interface CompanionsParts {
  config: RabbitmqConfig;
  info: PipelineInfo;
  connections: ConnectionPair;
  handler: DeliveryHandler;
  failed(code: unknown, problem: string): void;
  /** While the pipeline reports a problem with the broker, its retry queues' own would say nothing new. */
  isBrokerFailing(): boolean;
}

interface Pair {
  name: string;
  parked: CopyPublisher;
  retry: Subscription;
  toRetry: CopyPublisher;
  /** For each partition that this worker owns. */
  owned: Map<string, Replays>;
}

export class Companions {
  readonly #parts: CompanionsParts;
  readonly #clock: Clock;
  /** By the stream or super stream. */
  readonly #pairs = new Map<string, Pair>();
  #partitions: readonly string[] = [];
  #listing: Promise<unknown> | undefined;

  constructor(parts: CompanionsParts) {
    const { config, connections } = parts;
    this.#parts = parts;
    this.#clock = connections.consuming.clock;
    for (const stream of streamsOf(config)) this.#pairs.set(stream, this.#createPair(stream));
  }

  get #retries(): Subscription[] {
    return [...this.#pairs.values()].map(({ retry }) => retry);
  }

  get held(): number {
    return this.#retries.reduce((sum, { held }) => sum + held, 0);
  }

  /** For the messages that are read from the partition. */
  contextOf(partition: string): DeliveryContext {
    return { queue: partition, copies: false, sinks: this.#parts.info.sinks, parked: this.#pairOf(partition).parked };
  }

  /** Sends the partition's replays there, until the function that this returns is called. */
  attach(partition: string, replays: Replays): () => void {
    const { owned, retry } = this.#pairOf(partition);
    owned.set(partition, replays);
    void retry.resume();
    return () => owned.get(partition) === replays && owned.delete(partition);
  }

  /** Whether no copy of the partition's messages is parked, or on its way back. */
  areEmpty(partition: string): Promise<boolean> {
    const { name, retry } = this.#pairOf(partition);
    return this.#parts.connections.consuming.withChannel(async (channel) => {
      const [parked, retrying] = [
        await channel.checkQueue(parkedQueue(name)),
        await channel.checkQueue(retryQueue(name)),
      ];
      // What a reader of the parking queue holds is not counted.
      return parked.messageCount + parked.consumerCount + retrying.messageCount + retry.held === 0;
    });
  }

  /** Call it once the partitions are known to exist. Later calls do no harm. */
  start(): void {
    for (const { parked, retry } of this.#pairs.values()) {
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
    for (const { parked, toRetry } of this.#pairs.values())
      for (const publisher of [parked, toRetry]) publisher.close();
  }

  #pairOf(partition: string): Pair {
    const pair = this.#pairs.get(this.#parts.config.super_stream ?? partition);
    if (!pair) throw new Error(`${partition} is not one of this pipeline's streams.`);
    return pair;
  }

  #createPair(stream: string): Pair {
    const { config, info, connections, handler, failed, isBrokerFailing } = this.#parts;
    const name = companionOf(stream, info);
    const parking = new ParkingQueue(connections.publishing, name, config, failed);
    const retry = retrySubscription({
      connection: connections.consuming,
      config,
      name: retryQueue(name),
      source: stream,
      handler: { sinks: info.sinks, memory: handler.memory, take: (delivery) => this.#take(stream, delivery) },
      fraction: RETRY_SHARE / streamsOf(config).length,
      parking,
      mayCreate: () => true,
      started() {},
      failed: (code, problem) => code === OWNS_NONE.code || isBrokerFailing() || failed(`retry ${code}`, problem),
    });
    const toRetry = new CopyPublisher(connections.publishing, retryQueue(name), (code, problem) =>
      failed(
        `pass ${code}`,
        `Holding replayed messages that cannot be passed to their partition's owner yet. ${problem}`,
      ),
    );
    return { name, parked: parking.publisher, retry, toRetry, owned: new Map() };
  }

  #take(stream: string, delivery: RabbitDelivery): void {
    const { config, handler } = this.#parts;
    const { queue: partition, streamOffset } = delivery.message;
    const mayBeOurs = config.super_stream !== undefined || partition === stream;
    if (handler.writesOnce && streamOffset !== undefined && mayBeOurs) void this.#bringToOwner(delivery, streamOffset);
    else handler.take(delivery);
  }

  async #bringToOwner(delivery: RabbitDelivery, offset: number): Promise<void> {
    const { take } = this.#parts.handler;
    const partition = delivery.message.queue;
    const { owned, retry, toRetry } = this.#pairOf(partition);
    const replays = owned.get(partition);
    const isTaken = replays ? replays.offer(delivery, offset, take) : this.#takeIfRemoved(delivery, retry);
    // The broker could not be asked. Whoever gets it next asks again.
    if (await isTaken.catch(() => false)) return;
    if (owned.size === 0) void retry.pause(OWNS_NONE);
    await this.#clock.pause(Math.random() * (replays ? PASS_MS.tooEarly : PASS_MS.toAnother));
    await delivery.passOn(toRetry);
  }

  /** A partition that has left the super stream has no owner, and no journal to go by. */
  async #takeIfRemoved(delivery: RabbitDelivery, retry: Subscription): Promise<boolean> {
    const { config, connections, handler } = this.#parts;
    const isKnown = () => this.#partitions.includes(delivery.message.queue);
    if (!isKnown()) {
      this.#listing ??= partitionsOf(connections.consuming, config)
        .then((partitions) => (this.#partitions = partitions))
        .finally(() => (this.#listing = undefined));
      await this.#listing;
    }
    if (isKnown() || !retry.isDelivering) return false;
    handler.take(delivery);
    return true;
  }
}
