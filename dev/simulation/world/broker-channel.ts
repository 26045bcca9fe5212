// The broker's end of a channel: its consumers, and the deliveries that they have not settled.
import type { Process } from '../run.ts';
import { type Broker, invalidArgument, Refusal } from './broker.ts';
import type { Arguments, Consumer as Bare, Entry } from './consumer.ts';
import type { Queue } from './queues.ts';
import { Stream } from './stream.ts';

type Consumer = Bare & { readonly queue: Queue | Stream };

export interface Delivered {
  content: Buffer;
  fields: { consumerTag: string; deliveryTag: number; redelivered: boolean; exchange: string; routingKey: string };
  properties: object;
}

/** A channel looks for overdue acks this often. */
const TICK_MS = 60_000;

interface Client {
  /** Null is the broker's own cancel. */
  deliver(consumerTag: string, message: Delivered | null): void;
  refuse(error: Refusal): void;
}

export class BrokerChannel {
  /** For the next consumer. It does not change one that is running. */
  prefetch = 0;
  closed = false;
  readonly broker: Broker;
  readonly #process: Process;
  readonly #node: number;
  readonly #client: Client;
  readonly #consumers = new Map<string, Consumer>();
  readonly #unacked = new Map<number, { consumer: Consumer; entry: Entry; at: number }>();
  readonly #queues = new Set<Consumer['queue']>();
  #lastTag = 0;

  constructor({ broker, process, node }: { broker: Broker; process: Process; node: number }, client: Client) {
    this.broker = broker;
    this.#process = process;
    this.#node = node;
    this.#client = client;
    const { consumerTimeoutMs } = broker.run.scenario.broker;
    if (consumerTimeoutMs) this.#watch(consumerTimeoutMs);
  }

  consume(name: string, consumerTag: string, args: Arguments): void {
    const queue = this.broker.queue(name);
    const foreign = queue.type === 'stream' ? 'x-priority' : 'x-stream-offset';
    if (args[foreign] !== undefined) throw invalidArgument(foreign, queue);
    if (queue.type === 'stream' && this.prefetch === 0)
      throw new Refusal(406, `consumer prefetch count is not set for stream queue '${name}' in vhost '/'`);
    if (queue instanceof Stream && !this.broker.cluster.hasReplica(this.#node, queue))
      throw new Refusal(406, `stream queue '${name}' in vhost '/' does not have a running replica on the local node`);
    const consumer: Consumer = {
      queue,
      process: this.#process,
      prefetch: this.prefetch,
      unacked: 0,
      cursor: 0,
      deliver: (entry, added) => {
        const { content, exchange, routingKey, properties } = entry.envelope;
        const deliveryTag = ++this.#lastTag;
        consumer.unacked++;
        this.#unacked.set(deliveryTag, { consumer, entry, at: this.broker.run.now });
        const number = properties.headers?.number;
        if (number) this.broker.run.note(this.#process.name, `is sent message ${number} from ${name}`);
        this.#client.deliver(consumerTag, {
          content,
          fields: { consumerTag, deliveryTag, redelivered: entry.returns > 0, exchange, routingKey },
          properties: { ...properties, headers: { ...properties.headers, ...added } },
        });
      },
      cancelled: () => {
        this.#consumers.delete(consumerTag);
        this.#client.deliver(consumerTag, null);
      },
    };
    this.#consumers.set(consumerTag, consumer);
    this.#queues.add(queue);
    queue.subscribe(consumer, args['x-stream-offset']);
  }

  cancel(consumerTag: string): void {
    const consumer = this.#consumers.get(consumerTag);
    this.#consumers.delete(consumerTag);
    consumer?.queue.cancel(consumer);
  }

  cancelAll(): void {
    for (const consumerTag of this.#consumers.keys()) this.cancel(consumerTag);
  }

  /** Its node is down. */
  suspectAll(): void {
    for (const consumer of this.#consumers.values()) consumer.queue.suspect(consumer);
    this.#consumers.clear();
  }

  /** An ack, or a nack. With no dead-letter exchange, a nack that does not requeue deletes the message too. */
  settle(tag: number, multiple: boolean, requeue: boolean): void {
    if (!this.#unacked.has(tag)) {
      this.broker.run.fail('the protocol', `${this.#process.name} settled the tag ${tag}, which is not open.`);
      throw new Refusal(406, `unknown delivery tag ${tag}`);
    }
    for (const [each, { consumer, entry }] of this.#unacked) {
      if (multiple ? each > tag : each !== tag) continue;
      this.#unacked.delete(each);
      consumer.unacked--;
      if (requeue) consumer.queue.requeue(entry);
      else consumer.queue.remove(entry, this.#process);
    }
  }

  /** After each method and its reply, since a consumer must hear that it exists before it gets a message. */
  dispatch(): void {
    for (const queue of this.#queues) queue.dispatch();
  }

  refuse(error: Refusal): void {
    this.close();
    this.#client.refuse(error);
  }

  close(): void {
    this.closed = true;
    this.cancelAll();
    for (const { consumer, entry } of [...this.#unacked.values()].sort((a, b) => a.entry.index - b.entry.index)) {
      consumer.unacked--;
      consumer.queue.requeue(entry);
    }
    this.#unacked.clear();
    this.dispatch();
  }

  /** Until RabbitMQ 4.3, `consumer_timeout` covers streams too. */
  #watch(timeoutMs: number): void {
    const { run } = this.broker;
    run.timeline.after(TICK_MS, () => {
      const [oldest] = this.#unacked.values();
      if (this.closed) return;
      if (!oldest || run.now - oldest.at <= timeoutMs) return this.#watch(timeoutMs);
      run.emit('timedOut', oldest.consumer.queue.name, this.#process);
      this.refuse(
        new Refusal(406, `delivery acknowledgement on channel 1 timed out. Timeout value used: ${timeoutMs} ms.`),
      );
    });
  }
}
