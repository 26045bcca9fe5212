// The broker's end of a channel: its consumers, and the deliveries that they have not settled.
import type { Process } from '../run.ts';
import { type Broker, invalidArgument, Refusal } from './broker.ts';
import type { Arguments, Consumer, Entry } from './queues.ts';

export interface Delivered {
  content: Buffer;
  fields: { consumerTag: string; deliveryTag: number; redelivered: boolean; exchange: string; routingKey: string };
  properties: object;
}

/** Null is the broker's own cancel. */
type Send = (consumerTag: string, message: Delivered | null) => void;

export class BrokerChannel {
  /** For the next consumer. It does not change one that is running. */
  prefetch = 0;
  closed = false;
  readonly broker: Broker;
  readonly #process: Process;
  readonly #send: Send;
  readonly #consumers = new Map<string, Consumer>();
  readonly #unacked = new Map<number, { consumer: Consumer; entry: Entry }>();
  readonly #queues = new Set<Consumer['queue']>();
  #lastTag = 0;

  constructor(broker: Broker, process: Process, send: Send) {
    this.broker = broker;
    this.#process = process;
    this.#send = send;
  }

  consume(name: string, consumerTag: string, args: Arguments): void {
    const queue = this.broker.queue(name);
    const foreign = queue.type === 'stream' ? 'x-priority' : 'x-stream-offset';
    if (args[foreign] !== undefined) throw invalidArgument(foreign, queue);
    if (queue.type === 'stream' && this.prefetch === 0)
      throw new Refusal(406, `consumer prefetch count is not set for stream queue '${name}' in vhost '/'`);
    const consumer: Consumer = {
      queue,
      prefetch: this.prefetch,
      unacked: 0,
      cursor: 0,
      deliver: (entry, added) => {
        const { content, exchange, routingKey, properties } = entry.envelope;
        const deliveryTag = ++this.#lastTag;
        consumer.unacked++;
        this.#unacked.set(deliveryTag, { consumer, entry });
        const number = properties.headers?.number;
        if (number) this.broker.run.note(this.#process.name, `is sent message ${number} from ${name}`);
        this.#send(consumerTag, {
          content,
          fields: { consumerTag, deliveryTag, redelivered: entry.returns > 0, exchange, routingKey },
          properties: { ...properties, headers: { ...properties.headers, ...added } },
        });
      },
      cancelled: () => {
        this.#consumers.delete(consumerTag);
        this.#send(consumerTag, null);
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
}
