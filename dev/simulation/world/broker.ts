// RabbitMQ: its queues and exchanges, and the state of its faults.
import type { Envelope, Process, Run } from '../run.ts';
import { Cluster } from './cluster.ts';
import type { Arguments } from './consumer.ts';
import type { Faults } from './faults.ts';
import { Queue } from './queues.ts';
import { Stream } from './stream.ts';

/** The broker closes the channel with this. Workers read these sentences, so they are RabbitMQ's own. */
export class Refusal extends Error {
  readonly code: 404 | 406;

  constructor(code: 404 | 406, text: string) {
    super(`${code === 404 ? 'NOT_FOUND' : 'PRECONDITION_FAILED'} - ${text}`);
    this.code = code;
  }
}

/** Those of the arguments that a declaration must repeat which occur here. */
const COMPARED = ['x-queue-type', 'x-single-active-consumer', 'x-overflow', 'x-dead-letter-exchange'];
const COMPARED_BY_TYPE: Record<string, string[]> = {
  quorum: ['x-delivery-limit'],
  stream: ['x-max-length-bytes', 'x-max-age', 'x-stream-max-segment-size-bytes'],
};

export class Broker {
  readonly exchanges = new Set<string>();
  readonly run: Run;
  readonly faults: Faults;
  readonly cluster: Cluster;
  readonly #queues = new Map<string, Queue | Stream>();
  /** For each queue that has been slow, when the last publish that waits for it is stored. */
  readonly #busyUntil = new Map<string, number>();

  constructor(run: Run, faults: Faults) {
    this.run = run;
    this.faults = faults;
    this.cluster = new Cluster(run);
  }

  get streams(): Stream[] {
    return [...this.#queues.values()].filter((queue) => queue instanceof Stream);
  }

  /** Classic queues have no leader, and here they live on a node that stays up. */
  get replicated(): string[] {
    return [...this.#queues.values()].flatMap(({ name, type }) => (type === 'classic' ? [] : name));
  }

  /** A passive declare. With no leader to ask, it answers with zeros. */
  counts(name: string): { messageCount: number; consumerCount: number } {
    const counts = this.queue(name).counts();
    return this.cluster.electedAt(name) > 0 ? { messageCount: 0, consumerCount: 0 } : counts;
  }

  queue(name: string): Queue | Stream {
    const queue = this.#queues.get(name);
    if (!queue) throw new Refusal(404, `no queue '${name}' in vhost '/'`);
    return queue;
  }

  declare(name: string, args: Arguments): Queue | Stream {
    const existing = this.#queues.get(name);
    if (existing) return requireEquivalent(existing, args);
    // The policy would match the user's own streams too, which must keep their messages for the checks to follow them.
    const policy = name.includes('.') ? this.run.scenario.broker.policy : undefined;
    const queue =
      args['x-queue-type'] === 'stream' ? new Stream(this.run, name, args, policy) : new Queue(this.run, name, args);
    if (queue.type !== 'stream' && args['x-max-age'] !== undefined) throw invalidArgument('x-max-age', queue);
    this.#queues.set(name, queue);
    return queue;
  }

  /** What `rabbitmqctl forget_cluster_node` does to quorum queues. */
  forgetDeadNode(): void {
    for (const queue of this.#queues.values()) if (queue instanceof Queue) queue.forgetSuspects();
  }

  /** It is no error if there is none. */
  delete(name: string, by: Process): { messageCount: number } {
    const queue = this.#queues.get(name);
    const messageCount = queue?.counts().messageCount ?? 0;
    if (queue) this.run.note(by.name, `deletes ${name}`);
    this.#queues.delete(name);
    queue?.delete(by);
    if (queue) this.run.emit('deleted', name, by);
    return { messageCount };
  }

  /** Through the default exchange. A queue confirms a message once it has stored it. */
  publish(envelope: Envelope, by: Process, answer: (outcome: 'ack' | 'nack' | 'return') => void): void {
    const { routingKey: name } = envelope;
    const queue = this.#queues.get(name);
    const isParking = name.endsWith('.parked');
    if (!queue || (isParking && this.faults.active('full-parking'))) {
      answer(queue ? 'nack' : 'return');
      return;
    }
    const store = () => {
      // A channel confirms what was on its way to a queue that has been deleted.
      if (this.#queues.get(name) === queue) queue.publish(envelope, by);
      answer('ack');
    };
    const slow = isParking ? 'slow-parking' : name.endsWith('.journal') && 'slow-journal';
    const fault = slow && this.faults.active(slow);
    const until = fault ? fault.at + fault.ms : 0;
    const at = Math.max(until, this.cluster.electedAt(name), this.#busyUntil.get(name) ?? 0);
    this.#busyUntil.set(name, at);
    if (at >= this.run.now) this.run.timeline.at(at, store);
    else store();
  }
}

export const invalidArgument = (argument: string, { name, type }: Queue | Stream) =>
  new Refusal(406, `invalid arg '${argument}' for queue '${name}' in vhost '/' of queue type rabbit_${type}_queue`);

function requireEquivalent(queue: Queue | Stream, args: Arguments): Queue | Stream {
  const compared = [...COMPARED, ...(COMPARED_BY_TYPE[queue.type] ?? [])];
  const key = compared.find((each) => args[each] !== queue.arguments[each]);
  if (key === undefined) return queue;
  const show = (value: unknown) => (value === undefined ? 'none' : `'${value}'`);
  throw new Refusal(
    406,
    `inequivalent arg '${key}' for queue '${queue.name}' in vhost '/': ` +
      `received ${show(args[key])} but current is ${show(queue.arguments[key])}`,
  );
}
