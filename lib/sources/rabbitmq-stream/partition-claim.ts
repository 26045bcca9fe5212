// Holds one partition for a worker, and takes it over again after each fault.
//
// The hold is a consumer on an empty queue, which the broker ends when the worker dies. It only keeps workers from
// competing: the journal alone decides who may write.
import type { Channel } from 'amqplib';
import type { SharedConnection } from '../../amqp/connection.ts';
import { brokerSays } from '../../amqp/errors.ts';
import { supervise } from '../../backoff.ts';
import { codeOf } from '../../errors.ts';
import { ignore, unlessAborted } from '../../waiting.ts';
import { PartitionSession, type PartitionSessionParts } from './partition-session.ts';

const STEADY_MS = 5000;
const LAST_SAVE_MS = 800;

/** Consumes an empty queue, so as to be counted among its consumers. */
export class Membership {
  readonly #channel: Channel;
  readonly #queue: string;
  ended = false;

  static async open(connection: SharedConnection, queue: string): Promise<Membership> {
    const channel = await connection.channel();
    const membership = new Membership(channel, queue);
    channel.on('close', () => (membership.ended = true));
    await channel.consume(queue, (message) => message ?? membership.close(), { noAck: true });
    return membership;
  }

  private constructor(channel: Channel, queue: string) {
    this.#channel = channel;
    this.#queue = queue;
  }

  /** Itself included. A quorum queue that is slow to answer counts none. */
  async count(): Promise<number> {
    return (await this.#channel.checkQueue(this.#queue)).consumerCount;
  }

  async close(): Promise<void> {
    this.ended = true;
    await this.#channel.close().catch(ignore);
  }
}

export class PartitionClaim {
  readonly membership: Membership;
  problem: string | undefined;
  session: PartitionSession | undefined;
  readonly #parts: PartitionSessionParts;
  readonly #stopped = new AbortController();

  constructor(membership: Membership, parts: PartitionSessionParts) {
    this.membership = membership;
    this.#parts = parts;
    this.problem = `Taking over ${parts.partition}.`;
  }

  get leaving(): boolean {
    return this.#stopped.signal.aborted;
  }

  start(failed: (code: unknown, problem: string) => void): void {
    const { signal } = this.#stopped;
    const run = () => {
      this.session = new PartitionSession(this.#parts);
      return this.session.run(() => (this.problem = undefined));
    };
    void supervise(run, {
      clock: this.#parts.connections.consuming.clock,
      signal,
      steadyMs: STEADY_MS,
      failed: async (error) => {
        this.problem = `Not reading ${this.#parts.partition}. ${brokerSays(error)}.`;
        failed(codeOf(error), this.problem);
        // Each new reader gets a whole new window, so none starts while the last one's is held.
        await unlessAborted(signal, this.session?.stop() ?? Promise.resolve());
      },
    });
  }

  /** No delivery follows. Resolves when those that are held are settled. */
  async stop(): Promise<void> {
    this.#stopped.abort();
    await this.session?.stop();
  }

  /** Saves how far it has come, and lets another worker have the partition. */
  async close(): Promise<void> {
    void this.stop();
    const { clock } = this.#parts.connections.consuming;
    if (this.session) await clock.within(LAST_SAVE_MS, this.session.save().catch(ignore));
    this.session?.end();
    await clock.within(LAST_SAVE_MS / 4, this.membership.close());
  }
}
