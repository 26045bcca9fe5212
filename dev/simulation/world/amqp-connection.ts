// A connection as amqplib 2.4 gives it, and the socket under it.
import { EventEmitter } from 'node:events';
import type { Process } from '../run.ts';
import { AmqpChannel } from './amqp-channel.ts';
import type { Broker } from './broker.ts';
import { Link } from './link.ts';

const LATENCY_MS = 3;

export class AmqpConnection extends EventEmitter {
  /** Messages cross as objects, so the code that reads and writes frames finds its hook and is never called. */
  readonly connection = {
    serverProperties: { product: 'RabbitMQ', version: '4.2.5' },
    recvFrame: () => false,
    unparsed: { bytes: [] },
  };
  readonly broker: Broker;
  readonly process: Process;
  readonly node: number;
  readonly toClient: Link;
  readonly channels = new Set<AmqpChannel>();
  /** Either end gives up on the other after a silence of two heartbeats. */
  readonly patienceMs: number;
  readonly #toBroker: Link;
  /** What the broker has left unread, while it blocks this connection. */
  #unread: (() => void)[] | undefined;
  #clientIsOpen = true;
  #brokerIsOpen = true;
  /** Kept apart from `channels`, since either end can close first. */
  #farEnds: AmqpChannel['far'][] = [];

  constructor(broker: Broker, process: Process, node: number, heartbeatSeconds: number) {
    super();
    this.broker = broker;
    this.process = process;
    this.node = node;
    this.patienceMs = 2000 * heartbeatSeconds;
    this.#toBroker = new Link(broker.run, LATENCY_MS);
    this.toClient = new Link(broker.run, LATENCY_MS, (read) => process.clock.enter(read));
  }

  get isOpen(): boolean {
    return this.#clientIsOpen || this.#brokerIsOpen;
  }

  async createChannel(): Promise<AmqpChannel> {
    if (!this.#clientIsOpen) throw new Error('Connection closed');
    const channel = new AmqpChannel(this);
    this.channels.add(channel);
    this.#farEnds = [...this.#farEnds.filter(({ closed }) => !closed), channel.far];
    return channel.open();
  }

  createConfirmChannel(): Promise<AmqpChannel> {
    return this.createChannel();
  }

  async close(): Promise<void> {
    if (!this.#clientIsOpen) throw new Error('Connection closed');
    this.send(false, () => this.closeAtBroker());
    await new Promise((resolve) => this.once('close', resolve));
  }

  /** Under an alarm the broker stops reading a connection at its first publish, so acks behind that wait too. */
  send(publishes: boolean, frame: () => void): void {
    const read = () => {
      if (!this.#brokerIsOpen) return;
      if (publishes && !this.#unread && this.broker.faults.active('alarm')) {
        this.#unread = [];
        this.toClient.send(() => this.emit('blocked', 'low on memory'));
      }
      if (this.#unread) this.#unread.push(read);
      else frame();
    };
    this.#toBroker.pour(read);
  }

  unblock(): void {
    const unread = this.#unread;
    if (!unread) return;
    this.#unread = undefined;
    this.toClient.send(() => this.emit('unblocked'));
    for (const read of unread) read();
  }

  /** The client's socket closes, after what it has already sent. */
  hangUp(): void {
    this.send(false, () => this.closeAtBroker());
    this.toClient.severed = true;
    this.#closeAtClient('Socket closed abruptly');
  }

  closeAtBroker(why?: string): void {
    if (!this.#brokerIsOpen) return;
    this.#brokerIsOpen = false;
    this.toClient.send(() => this.#closeAtClient(why));
    // All at once, or one channel's messages could be handed to the next.
    for (const channel of this.#farEnds) channel.cancelAll();
    for (const channel of this.#farEnds) channel.close();
  }

  /** What is on its way is lost. A reset tells both ends at once, and a silence leaves them to their heartbeats. */
  cut(how: 'reset' | 'silence'): void {
    const { timeline, random } = this.broker.run;
    const why = how === 'reset' ? 'read ECONNRESET' : 'Heartbeat timeout';
    const noticedMs = () => (how === 'reset' ? random.between(0, 20) : this.patienceMs * (1 + random.next() / 2));
    this.#toBroker.severed = this.toClient.severed = true;
    timeline.after(noticedMs(), () => this.closeAtBroker());
    timeline.after(noticedMs(), () => this.process.clock.enter(() => this.#closeAtClient(why)));
  }

  /** Its node is gone. The other nodes find that out after so long, and until then its consumers keep their messages. */
  loseNode(how: 'reset' | 'silence', missedMs: number): void {
    const channels = this.#brokerIsOpen ? this.#farEnds : [];
    this.#brokerIsOpen = false;
    this.cut(how);
    for (const channel of channels) channel.closed = true;
    this.broker.run.timeline.after(missedMs, () => {
      for (const channel of channels) channel.suspectAll();
      for (const channel of channels) channel.close();
    });
  }

  #closeAtClient(why: string | undefined): void {
    if (!this.#clientIsOpen) return;
    this.#clientIsOpen = false;
    if (this.process.clock.state === 'dead') return;
    for (const channel of this.channels) channel.end();
    this.emit('close', why && new Error(why));
  }
}
