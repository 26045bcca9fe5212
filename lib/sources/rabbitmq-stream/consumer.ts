// A worker's part of a pipeline's streams. Each worker counts the fleet, and holds at most its share of the partitions,
// rounded up: it lets go of any more, and takes those that have no owner. All of them consume the retry queue.

import { type RabbitmqConfig, streamsOf } from '../../amqp/config.ts';
import type { ConnectionPair } from '../../amqp/connection.ts';
import type { CopyPublisher } from '../../amqp/copy-publisher.ts';
import { RabbitDelivery } from '../../amqp/delivery.ts';
import { BrokerError, brokerSays } from '../../amqp/errors.ts';
import { ParkingQueue } from '../../amqp/parking-queue.ts';
import { Subscription } from '../../amqp/subscription.ts';
import * as topology from '../../amqp/topology.ts';
import { supervise } from '../../backoff.ts';
import type { Clock } from '../../clock.ts';
import { codeOf } from '../../errors.ts';
import { type Log, throttle } from '../../telemetry/log.ts';
import { prepareRetry } from '../rabbitmq-queue/prepare.ts';
import type { Consumer, ConsumerState, Subscriber, Taker } from '../source.ts';
import { companionOf, ownerQueue, workersQueue } from './names.ts';
import { partitionsOf } from './partitions.ts';
import { Presence, Tenure } from './tenure.ts';

const BALANCE_MS = 1000;
const DISCOVER_MS = 30_000;
/** How long a partition's messages get to be written, before it is handed over without them. */
const HANDOVER_MS = 5000;
const RETRY_SHARE = 0.1;
/** A worker whose stream has stopped writes nothing, so these are errors and not warnings. */
const NEEDS_A_PERSON: unknown[] = ['journal_lost', 'position_unknown', 'stream_recreated'];

export class StreamConsumer implements Consumer {
  readonly #config: RabbitmqConfig;
  readonly #subscriber: Subscriber;
  readonly #connections: ConnectionPair;
  readonly #clock: Clock;
  readonly #log: Log;
  readonly #mayLog: (key: string) => boolean;
  readonly #taker: Taker;
  /** By the stream or super stream that the config names. */
  readonly #companions = new Map<string, { parked: CopyPublisher; retry: Subscription }>();
  readonly #tenures = new Map<string, Tenure>();
  readonly #stopped = new AbortController();
  #problem: string | undefined = 'Connecting to RabbitMQ.';
  #workers: Presence | undefined;
  #closing: Promise<void> | undefined;

  constructor(config: RabbitmqConfig, subscriber: Subscriber, connections: ConnectionPair, log: Log, taker: Taker) {
    this.#config = config;
    this.#subscriber = subscriber;
    this.#connections = connections;
    this.#clock = connections.consuming.clock;
    this.#log = log;
    this.#mayLog = throttle(30_000, this.#clock);
    this.#taker = { ...taker, memory: taker.memory.part(1 - RETRY_SHARE) };
    const streams = streamsOf(config);
    for (const stream of streams) {
      const name = companionOf(stream, subscriber);
      const retryName = topology.retryQueue(name);
      const parking = new ParkingQueue(connections.publishing, name, config, (...fault) => this.#failed(...fault));
      const parked = parking.publisher;
      const retry: Subscription = new Subscription({
        connection: connections.consuming,
        queue: retryName,
        maxPrefetch: Math.ceil(config.prefetch / 10),
        memory: taker.memory.part(RETRY_SHARE / streams.length),
        mayRequeue: () => true,
        prepare: () => prepareRetry(connections.consuming, retryName, config, { create: true }).then(() => 'competing'),
        receive: (raw, from) => {
          if (this.#closing || from.channel.ended.aborted) return from.release(raw.fields.deliveryTag);
          if (parking.takesBack(raw, from)) return;
          retry.hold();
          taker.take(new RabbitDelivery(raw, from, { queue: stream, copies: true, subscription: retry, parked }));
        },
        started() {},
        failed: (code, problem) =>
          this.#problem || this.#failed(`retry ${code}`, `Not consuming ${retryName}. ${problem}`),
      });
      this.#companions.set(stream, { parked, retry });
    }
  }

  start(): void {
    void supervise(() => this.#takePart(), {
      clock: this.#clock,
      signal: this.#stopped.signal,
      steadyMs: 5 * BALANCE_MS,
      failed: (error) => {
        this.#problem = `${brokerSays(error)}.`;
        this.#failed(codeOf(error), this.#problem);
      },
    });
  }

  get #readers() {
    return [...this.#tenures.values()].flatMap(({ ownership }) => ownership?.readers ?? []);
  }

  get #retries(): Subscription[] {
    return [...this.#companions.values()].map(({ retry }) => retry);
  }

  state(): ConsumerState {
    const problem = this.#problem ?? [...this.#tenures.values()].find((tenure) => tenure.problem)?.problem;
    return {
      problem: this.#stopped.signal.aborted ? 'Stopped.' : problem,
      blocked: this.#connections.publishing.block !== undefined,
      held: [...this.#readers, ...this.#retries].reduce((sum, { held }) => sum + held, 0),
      window: this.#config.prefetch * Math.max(1, this.#readers.length),
    };
  }

  widen(): void {
    for (const each of [...this.#readers, ...this.#retries]) each.widen();
  }

  async stop(): Promise<void> {
    this.#stopped.abort();
    for (const tenure of this.#tenures.values()) void tenure.stop();
    await this.#clock.within(BALANCE_MS, Promise.all(this.#retries.map((retry) => retry.cancel())));
  }

  close(): Promise<void> {
    this.#closing ??= (async () => {
      void this.stop();
      void this.#workers?.close();
      await Promise.all([...this.#tenures.values(), ...this.#retries].map((each) => each.close()));
      for (const { parked } of this.#companions.values()) parked.close();
    })();
    return this.#closing;
  }

  async #takePart(): Promise<void> {
    const [{ consuming }, { signal }] = [this.#connections, this.#stopped];
    const queue = workersQueue(streamsOf(this.#config)[0] ?? '', this.#subscriber);
    // First, so that a mistyped name creates nothing.
    let partitions = await this.#discover();
    await topology.ensure(consuming, queue);
    for (const { parked } of this.#companions.values()) void parked.warm();
    const workers = await Presence.open(consuming, queue);
    this.#workers = workers;
    try {
      for (const retry of this.#retries) retry.start();
      for (let discoveredAt = this.#clock.monotonic(); !signal.aborted; await this.#clock.pause(BALANCE_MS, signal)) {
        if (workers.ended)
          throw (
            consuming.loss ?? new BrokerError('channel_closed', `RabbitMQ stopped counting this worker in ${queue}.`)
          );
        if (this.#clock.monotonic() - discoveredAt > DISCOVER_MS) {
          partitions = [...new Set([...partitions, ...(await this.#discover())])];
          discoveredAt = this.#clock.monotonic();
        }
        const count = await workers.count();
        if (count > 0) await this.#balance(partitions, Math.ceil(partitions.length / count));
        if (count > 0) this.#problem = undefined;
      }
    } finally {
      void workers.close();
    }
  }

  async #discover(): Promise<string[]> {
    const { consuming } = this.#connections;
    const partitions = await partitionsOf(consuming, this.#config);
    for (const partition of partitions) {
      await topology.ensureSource(consuming, partition, this.#config);
      await topology.applyBindings(consuming, partition, this.#config.bind);
      await topology.ensure(consuming, ownerQueue(partition, this.#subscriber));
    }
    return partitions;
  }

  async #balance(partitions: string[], share: number): Promise<void> {
    const { consuming } = this.#connections;
    let kept = 0;
    for (const [partition, tenure] of this.#tenures) {
      if (tenure.leaving) continue;
      // Two workers may have found it free at the same moment.
      const alone = !tenure.presence.ended && (await tenure.presence.count().catch(() => 0)) <= 1;
      if (alone && kept < share) kept++;
      else void this.#letGo(partition, tenure);
    }
    // From a random place, so that workers that start together do not all reach for the same one.
    const first = Math.floor(Math.random() * partitions.length);
    for (const partition of [...partitions.slice(first), ...partitions.slice(0, first)]) {
      if (kept >= share || this.#tenures.has(partition)) continue;
      const queue = ownerQueue(partition, this.#subscriber);
      if ((await consuming.withChannel((channel) => channel.checkQueue(queue))).consumerCount > 0) continue;
      const presence = await Presence.open(consuming, queue);
      if ((await presence.count()) > 1 || this.#stopped.signal.aborted) await presence.close();
      else {
        this.#take(partition, presence);
        kept++;
      }
    }
  }

  #take(partition: string, presence: Presence): void {
    const companions = this.#companions.get(this.#config.super_stream ?? partition);
    if (!companions) return;
    const tenure = new Tenure(presence, {
      connections: this.#connections,
      config: this.#config,
      subscriber: this.#subscriber,
      partition,
      taker: this.#taker,
      parked: companions.parked,
      readers: () => this.#readers.length,
      warn: (text) => this.#log.warn(`${this.#subscriber.pipeline}: ${text}`),
    });
    this.#tenures.set(partition, tenure);
    tenure.start((code, problem) => this.#failed(code, problem, partition));
  }

  async #letGo(partition: string, tenure: Tenure): Promise<void> {
    const settled = tenure.stop();
    await this.#clock.within(HANDOVER_MS, settled);
    await tenure.close();
    await settled;
    this.#tenures.delete(partition);
  }

  #failed(code: unknown, problem: string, partition = ''): void {
    if (this.#closing || !this.#mayLog(`${partition} ${code}`)) return;
    this.#log[NEEDS_A_PERSON.includes(code) ? 'error' : 'warn'](`${this.#subscriber.pipeline}: ${problem}`);
  }
}
