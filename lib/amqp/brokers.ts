// A process's connections to its brokers. Pipelines with the same URLs and TLS settings share them.
import type { Clock } from '../clock.ts';
import { shared } from '../shared.ts';
import type { Consumer } from '../sources/source.ts';
import type { RabbitmqConfig } from './config.ts';
import { type ConnectionPair, connectionPair } from './connection.ts';

export class Brokers {
  readonly #clock: Clock;
  readonly #pairs = new Map<string, ConnectionPair>();
  readonly #consumers: Consumer[] = [];
  #closing: Promise<void> | undefined;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Nothing connects until one of the two is used. */
  connectionsFor({ url, tls }: RabbitmqConfig): ConnectionPair {
    return shared(this.#pairs, [url, tls], () => connectionPair(url, tls, this.#clock));
  }

  /** Starts the consumer, and remembers it, so that its last acks are sent before its connection closes. */
  start(consumer: Consumer & { start(): void }): Consumer {
    this.#consumers.push(consumer);
    consumer.start();
    return consumer;
  }

  /** Each kind that shares it calls this, and they all wait for the same closing. Never rejects. */
  close(): Promise<void> {
    this.#closing ??= Promise.all(this.#consumers.map((consumer) => consumer.close())).then(async () => {
      const connections = [...this.#pairs.values()].flatMap(({ consuming, publishing }) => [consuming, publishing]);
      await Promise.all(connections.map((connection) => connection.close()));
    });
    return this.#closing;
  }
}
