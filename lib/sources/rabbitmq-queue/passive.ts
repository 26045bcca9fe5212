// Counts by passive declare, which needs no management API but sees only ready messages and consumers.

import type { Tls } from '../../amqp/connect.ts';
import { type Endpoints, SharedConnection } from '../../amqp/connection.ts';
import { ACCESS_REFUSED, brokerSays, hostAndPort, isMissingQueue } from '../../amqp/errors.ts';
import type { Clock } from '../../clock.ts';
import { codeOf } from '../../errors.ts';

const CONNECT_MS = 3000;
const DEADLINE_MS = 4000;

type Count = { ready: number; consumers: number } | 'missing' | 'forbidden';

/**
 * Counts that overlap share a connection, and the last one closes it. One that was kept would miss its heartbeats while
 * the function is frozen between runs, and finding that out can take longer than a sample has.
 */
export class Passive {
  readonly clock: Clock;
  readonly #endpoints: Endpoints;
  #session: { connection: SharedConnection; endpoints: Endpoints; counts: number } | undefined;
  #closing: Promise<unknown> | undefined;

  constructor(urls: readonly string[], tls: Tls, clock: Clock) {
    this.clock = clock;
    // A silent node must leave time for those after it.
    const hurried = urls.map((address) => {
      const url = new URL(address);
      url.searchParams.set('connection_timeout', String(Math.ceil(CONNECT_MS / urls.length)));
      return url.href;
    });
    this.#endpoints = { urls: hurried, tls, first: 0 };
  }

  async count(queue: string): Promise<Count> {
    if (!this.#session) {
      // A copy, because a connection that closes, even on purpose, moves `first` on to the next node.
      const endpoints = { ...this.#endpoints };
      this.#session = { connection: new SharedConnection(endpoints, 'consuming', this.clock), endpoints, counts: 0 };
    }
    const session = this.#session;
    session.counts++;
    try {
      const seen = await this.clock.within(DEADLINE_MS, declarePassively(session.connection, queue));
      if (seen) return seen;
      const address = hostAndPort(new URL(session.endpoints.urls[session.endpoints.first] ?? ''));
      throw new Error(`RabbitMQ at ${address} did not count ${queue} in time. Check that most of its nodes are up.`);
    } finally {
      if (--session.counts === 0) {
        this.#session = undefined;
        this.#endpoints.first = session.endpoints.first;
        this.#closing = session.connection.close();
      }
    }
  }

  async close(): Promise<void> {
    await Promise.all([this.#session?.connection.close(), this.#closing]);
  }
}

async function declarePassively(connection: SharedConnection, queue: string): Promise<Count> {
  const channel = await connection.channel();
  try {
    const { messageCount, consumerCount } = await channel.checkQueue(queue);
    return { ready: messageCount, consumers: consumerCount };
  } catch (error) {
    if (codeOf(error) === ACCESS_REFUSED) return 'forbidden';
    if (isMissingQueue(error)) return 'missing';
    throw connection.loss ?? new Error(`Cannot count ${queue} (${brokerSays(error)}). Check that its node is running.`);
  }
}
