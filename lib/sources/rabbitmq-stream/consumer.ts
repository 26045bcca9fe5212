// A worker's part of a pipeline's streams. Each worker counts the fleet, and holds at most its share of the partitions,
// rounded up: it lets go of any more, and takes those that have no owner. All of them consume the retry queue.

import type { RabbitmqConfig } from '../../amqp/config.ts';
import type { ConnectionPair } from '../../amqp/connection.ts';
import { BrokerError, brokerSays } from '../../amqp/errors.ts';
import * as topology from '../../amqp/topology.ts';
import { supervise } from '../../backoff.ts';
import type { Clock } from '../../clock.ts';
import { codeOf } from '../../errors.ts';
import { type Log, throttle } from '../../telemetry/log.ts';
import type { Consumer, ConsumerState, DeliveryHandler, PipelineInfo } from '../source.ts';
import { Companions, RETRY_SHARE } from './companions.ts';
import { ownerQueue, streamsOf, workersQueue } from './names.ts';
import { Membership, PartitionClaim } from './partition-claim.ts';
import { AS_STREAM, partitionsOf } from './partitions.ts';

const BALANCE_MS = 1000;
const DISCOVER_MS = 30_000;
/** How long a partition's messages get to be written, before it is handed over without them. */
const HANDOVER_MS = 5000;
/** A worker whose stream has stopped writes nothing, so these are errors and not warnings. */
const NEEDS_A_PERSON: unknown[] = ['compressed_batch', 'journal_lost', 'position_unknown', 'stream_recreated'];

export class StreamConsumer implements Consumer {
  readonly #config: RabbitmqConfig;
  readonly #info: PipelineInfo;
  readonly #connections: ConnectionPair;
  readonly #clock: Clock;
  readonly #log: Log;
  readonly #mayLog: (key: string) => boolean;
  readonly #handler: DeliveryHandler;
  readonly #companions: Companions;
  readonly #claims = new Map<string, PartitionClaim>();
  readonly #stopped = new AbortController();
  #problem: string | undefined = 'Connecting to RabbitMQ.';
  #workers: Membership | undefined;
  #closing: Promise<void> | undefined;

  constructor(
    config: RabbitmqConfig,
    info: PipelineInfo,
    connections: ConnectionPair,
    log: Log,
    handler: DeliveryHandler,
  ) {
    this.#config = config;
    this.#info = info;
    this.#connections = connections;
    this.#clock = connections.consuming.clock;
    this.#log = log;
    this.#mayLog = throttle(30_000, this.#clock);
    this.#handler = { ...handler, memory: handler.memory.part(1 - RETRY_SHARE) };
    this.#companions = new Companions({
      ...{ config, info, connections, handler },
      failed: (code, problem) => this.#failed(code, problem),
      isBrokerFailing: () => this.#problem !== undefined,
    });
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
    return [...this.#claims.values()].flatMap(({ session }) => session?.readers ?? []);
  }

  state(): ConsumerState {
    const claims = [...this.#claims.values()];
    const waits = claims.flatMap(({ session }) => [...(session?.journalWaits.values() ?? [])]);
    const stopping = waits.find(({ stopsDelivery }) => stopsDelivery);
    const problem = this.#problem ?? stopping?.text ?? claims.find((claim) => claim.problem)?.problem;
    const warning = !stopping && waits[0]?.text;
    return {
      problem: this.#stopped.signal.aborted ? 'Stopped.' : problem,
      ...(warning && { warning }),
      blocked: this.#connections.publishing.block !== undefined,
      held: [...this.#readers, this.#companions].reduce((sum, { held }) => sum + held, 0),
    };
  }

  widen(): void {
    for (const each of [...this.#readers, this.#companions]) each.widen();
  }

  async stop(): Promise<void> {
    this.#stopped.abort();
    for (const claim of this.#claims.values()) void claim.stop();
    await this.#companions.stop();
  }

  close(): Promise<void> {
    this.#closing ??= (async () => {
      void this.stop();
      void this.#workers?.close();
      await Promise.all([...this.#claims.values(), this.#companions].map((each) => each.close()));
    })();
    return this.#closing;
  }

  async #takePart(): Promise<void> {
    const [{ consuming }, { signal }] = [this.#connections, this.#stopped];
    const queue = workersQueue(streamsOf(this.#config)[0] ?? '', this.#info);
    // First, so that a mistyped name creates nothing.
    let partitions = await this.#discover();
    await topology.ensure(consuming, queue);
    const workers = await Membership.open(consuming, queue);
    this.#workers = workers;
    try {
      this.#companions.start();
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
      await topology.ensureSource(consuming, partition, this.#config, AS_STREAM);
      await topology.applyBindings(consuming, partition, this.#config.bind);
      await topology.ensure(consuming, ownerQueue(partition, this.#info));
    }
    return partitions;
  }

  async #balance(partitions: string[], share: number): Promise<void> {
    const { consuming } = this.#connections;
    let kept = 0;
    for (const [partition, claim] of this.#claims) {
      if (claim.leaving) continue;
      // Two workers may have found it free at the same moment.
      const alone = !claim.membership.ended && (await claim.membership.count().catch(() => 0)) <= 1;
      if (alone && kept < share) kept++;
      else void this.#letGo(partition, claim);
    }
    // From a random place, so that workers that start together do not all reach for the same one.
    const first = Math.floor(Math.random() * partitions.length);
    for (const partition of [...partitions.slice(first), ...partitions.slice(0, first)]) {
      if (kept >= share || this.#claims.has(partition)) continue;
      const queue = ownerQueue(partition, this.#info);
      if ((await consuming.withChannel((channel) => channel.checkQueue(queue))).consumerCount > 0) continue;
      const membership = await Membership.open(consuming, queue);
      if ((await membership.count()) > 1 || this.#stopped.signal.aborted) await membership.close();
      else {
        this.#take(partition, membership);
        kept++;
      }
    }
  }

  #take(partition: string, membership: Membership): void {
    const claim = new PartitionClaim(membership, {
      connections: this.#connections,
      config: this.#config,
      info: this.#info,
      partition,
      handler: this.#handler,
      companions: this.#companions,
      readers: () => this.#readers.length,
      warn: (text) => this.#log.warn(`${this.#info.pipeline}: ${text}`),
      // One cause stops every partition's journal at once, so it is logged for the first.
      waiting: (cause, { text, stopsDelivery }) => this.#failed(`journal ${stopsDelivery} ${cause}`, text),
    });
    this.#claims.set(partition, claim);
    claim.start((code, problem) => this.#failed(code, problem, partition));
  }

  async #letGo(partition: string, claim: PartitionClaim): Promise<void> {
    const settled = claim.stop();
    await this.#clock.within(HANDOVER_MS, settled);
    await claim.close();
    await settled;
    this.#claims.delete(partition);
  }

  #failed(code: unknown, problem: string, partition = ''): void {
    if (this.#closing || !this.#mayLog(`${partition} ${code}`)) return;
    this.#log[NEEDS_A_PERSON.includes(code) ? 'error' : 'warn'](`${this.#info.pipeline}: ${problem}`);
  }
}
