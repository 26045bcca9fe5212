// A worker only consumes, so what the commands and the autoscaler need is imported when it is first used.

import type { RabbitmqConfig } from '../../amqp/config.ts';
import { type ConnectionPair, connectionPair } from '../../amqp/connection.ts';
import { parkingMisrouted } from '../../amqp/queue-as-key.ts';
import { parkedQueue } from '../../amqp/topology.ts';
import { systemClock } from '../../clock.ts';
import { shared } from '../../shared.ts';
import type { Log } from '../../telemetry/log.ts';
import { streamSource } from '../rabbitmq-stream/index.ts';
import type { Consumer, PipelineInfo, Queue, Source } from '../source.ts';
import { RabbitConsumer } from './consumer.ts';
import type { DepthReader } from './measure.ts';

/** One for each process, so that pipelines with the same URLs and TLS settings share their connections. */
export class RabbitMq {
  readonly #clock;
  readonly #brokers = new Map<string, ConnectionPair>();
  readonly #consumers: Consumer[] = [];
  #depths: Promise<DepthReader> | undefined;

  constructor(clock = systemClock) {
    this.#clock = clock;
  }

  source(written: RabbitmqConfig, log: Log, info: PipelineInfo): Source {
    const config = { ...written, ordered: info.ordered };
    const connections = this.#connectionsFor(config);
    if (config.queue.length === 0)
      return streamSource(config, info, connections, log, (consumer) => this.#consumers.push(consumer));
    return {
      queues: this.queues(config, log).map(({ name, consume }) => ({
        name,
        consume: (handler) => consume(parkingMisrouted(handler, [name], info)),
      })),
      measure: async () => {
        this.#depths ??= import('./measure.ts').then(({ DepthReader }) => new DepthReader(this.#clock));
        return (await this.#depths).measure(config);
      },
      check: async () => (await import('./check.ts')).checkBroker(config, this.#clock),
      sender: async (envelope) =>
        (await import('../../amqp/sender.ts')).openSender(connections.publishing, config, envelope),
      parkingPlaces: () =>
        config.queue.map((queue) => ({
          name: parkedQueue(queue),
          scan: async (scan) =>
            (await import('../../amqp/parked/scan.ts')).scanParked(connections, config, queue, scan),
        })),
    };
  }

  /** Nothing connects until a queue is consumed. */
  queues(config: RabbitmqConfig, log: Log): Queue[] {
    return config.queue.map((name) => ({
      name,
      consume: (handler) => {
        const consumer = new RabbitConsumer(name, config, this.#connectionsFor(config), log, handler);
        this.#consumers.push(consumer);
        consumer.start();
        return consumer;
      },
    }));
  }

  /** Closes any consumer that is still open, and then the connections. Never rejects. */
  async close(): Promise<void> {
    await Promise.all(this.#consumers.map((consumer) => consumer.close()));
    const connections = [...this.#brokers.values()].flatMap(({ consuming, publishing }) => [consuming, publishing]);
    await Promise.all([...connections, await this.#depths].map((each) => each?.close()));
  }

  #connectionsFor({ url, tls }: RabbitmqConfig): ConnectionPair {
    return shared(this.#brokers, [url, tls], () => connectionPair(url, tls, this.#clock));
  }
}
