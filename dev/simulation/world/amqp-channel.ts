// A channel as amqplib 2.4 gives it, with the methods that Millrace calls.
import { EventEmitter } from 'node:events';
import type { Envelope, Process } from '../run.ts';
import { type Broker, Refusal } from './broker.ts';
import { BrokerChannel, type Delivered } from './broker-channel.ts';
import type { Arguments } from './consumer.ts';
import type { Link } from './link.ts';

type Tagged = Pick<Delivered, 'fields'>;
type Confirmed = (error: Error | null) => void;
type PublishOptions = Envelope['properties'] & { mandatory?: boolean; persistent?: boolean };

/** What a channel uses of its connection. */
interface Socket {
  readonly broker: Broker;
  readonly process: Process;
  readonly node: number;
  readonly toClient: Link;
  readonly channels: Set<AmqpChannel>;
  send(publishes: boolean, arrive: () => void): void;
}

export class AmqpChannel extends EventEmitter {
  readonly connection = { frameMax: 131_072 };
  readonly far: BrokerChannel;
  readonly #socket: Socket;
  readonly #receivers = new Map<string, (message: Delivered | null) => void>();
  /** amqplib sends one call at a time, and these wait their turn behind the first. */
  readonly #calls: { send(): void; reject(error: Error): void }[] = [];
  readonly #unconfirmed = new Set<Confirmed>();
  #state: 'open' | 'closing' | 'closed' = 'open';
  #consumers = 0;

  constructor(socket: Socket) {
    super();
    this.#socket = socket;
    this.far = new BrokerChannel(socket, {
      deliver: (consumerTag, message) =>
        socket.toClient.pour(() => this.#state === 'open' && this.#receivers.get(consumerTag)?.(message)),
      refuse: (error) => socket.toClient.send(() => this.#refused(error)),
    });
    this.on('close', () => {
      for (const confirmed of this.#unconfirmed) confirmed(new Error('channel closed'));
      this.#unconfirmed.clear();
    });
  }

  open() {
    return this.#call(() => this);
  }

  prefetch(count: number) {
    return this.#call(() => (this.far.prefetch = count));
  }

  checkQueue(name: string) {
    return this.#call(() => this.far.broker.counts(name));
  }

  assertQueue(name: string, options: { arguments?: Arguments } = {}) {
    return this.#call(() => this.far.broker.declare(name, options.arguments ?? {}).counts());
  }

  deleteQueue(name: string) {
    return this.#call(() => this.far.broker.delete(name, this.#socket.process));
  }

  checkExchange(name: string) {
    return this.#call(() => {
      if (!this.far.broker.exchanges.has(name)) throw new Refusal(404, `no exchange '${name}' in vhost '/'`);
      return {};
    });
  }

  assertExchange(name: string) {
    return this.#call(() => this.far.broker.exchanges.add(name));
  }

  deleteExchange(name: string) {
    return this.#call(() => this.far.broker.exchanges.delete(name));
  }

  consume(
    queue: string,
    receive: (message: Delivered | null) => void,
    options: { consumerTag?: string; arguments?: object },
  ) {
    const { consumerTag = `amq.ctag-${++this.#consumers}`, arguments: args } = options;
    this.#receivers.set(consumerTag, receive);
    return this.#call(() => {
      this.far.consume(queue, consumerTag, { ...args });
      return { consumerTag };
    });
  }

  cancel(consumerTag: string) {
    return this.#call(() => this.far.cancel(consumerTag));
  }

  ack({ fields }: Tagged, multiple = false): void {
    this.#send(() => this.far.settle(fields.deliveryTag, multiple, false));
  }

  nack({ fields }: Tagged, multiple = false, requeue = true): void {
    this.#send(() => this.far.settle(fields.deliveryTag, multiple, requeue));
  }

  sendToQueue(queue: string, content: Buffer, options: PublishOptions, confirmed: Confirmed): boolean {
    return this.publish('', queue, content, options, confirmed);
  }

  publish(exchange: string, routingKey: string, content: Buffer, options: PublishOptions, confirmed: Confirmed) {
    const { mandatory, persistent: _, ...properties } = options;
    const envelope = { exchange, routingKey, content, properties: structuredClone(properties) };
    const answer = (outcome: string) => {
      if (outcome === 'return' && mandatory) this.emit('return', { fields: { exchange, routingKey } });
      if (this.#unconfirmed.delete(confirmed)) confirmed(outcome === 'nack' ? new Error('message nacked') : null);
    };
    const publish = () =>
      this.far.broker.publish(envelope, this.#socket.process, (outcome) => this.#reply(() => answer(outcome)));
    this.#send(publish, { publishes: true });
    this.#unconfirmed.add(confirmed);
    return true;
  }

  async close(): Promise<void> {
    this.#send(() => {
      this.far.close();
      this.#socket.toClient.send(() => this.end());
    });
    this.#state = 'closing';
    await new Promise((resolve) => this.once('close', resolve));
  }

  /** The client's end closes, as it also does when the connection is lost. */
  end(): void {
    if (this.#state === 'closed') return;
    this.#state = 'closed';
    this.#socket.channels.delete(this);
    for (const { reject } of this.#calls.splice(0)) reject(new Error('Channel ended, no reply will be forthcoming'));
    this.emit('close');
  }

  #call<Reply>(method: () => Reply): Promise<Reply> {
    return new Promise((resolve, reject) => {
      const atBroker = () => {
        const reply = method();
        this.#reply(() => {
          this.#calls.shift();
          this.#calls[0]?.send();
          resolve(reply);
        });
      };
      this.#requireOpen();
      const call = { send: () => this.#send(atBroker), reject };
      if (this.#calls.push(call) === 1) call.send();
    });
  }

  #requireOpen(): void {
    if (this.#state !== 'open') throw new Error(`Channel ${this.#state}`);
  }

  #send(method: () => void, { publishes = false } = {}): void {
    this.#requireOpen();
    this.#socket.send(publishes, () => {
      if (this.far.closed) return;
      try {
        method();
        this.far.dispatch();
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
        this.far.refuse(error);
      }
    });
  }

  /** A channel that is closing ignores all but the answer to that. */
  #reply(read: () => void): void {
    this.#socket.toClient.send(() => this.#state === 'open' && read());
  }

  #refused({ code, message }: Refusal): void {
    if (this.#state === 'open') {
      const error = Object.assign(new Error(`Channel closed by server: ${code} with message "${message}"`), { code });
      this.#calls.shift()?.reject(error);
      this.emit('error', error);
    }
    this.end();
  }
}
