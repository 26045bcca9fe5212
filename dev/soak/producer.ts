// Publishes as a careful producer does: with ids and confirms, and again on another node if no confirm comes.
import { setTimeout as sleep } from 'node:timers/promises';
import amqp, { type ChannelModel, type ConfirmChannel } from 'amqplib';
import { ignore } from '../../lib/waiting.ts';
import { bodyOf, type FlawOf, idOf, type Range } from './messages.ts';
import type { SoakSource } from './source.ts';
import { PATIENCE_MS, waitFor } from './wait.ts';

const MAX_UNCONFIRMED = 2000;
const TICK_MS = 10;

export class Producer {
  /** For each partition, how many messages with no flaw are confirmed. */
  readonly sound: number[];
  /** Every lower number has gone out. */
  sent = 0;
  /** The broker may have stored the first copy too, so each of these can be a duplicate that no worker made. */
  resent = 0;
  readonly #urls: readonly string[];
  readonly #source: SoakSource;
  readonly #flawOf: FlawOf;
  readonly #over: AbortSignal;
  readonly #again: number[] = [];
  #confirmed = 0;
  #unconfirmed = 0;
  #attempts = 0;
  #connection: ChannelModel | undefined;
  #channel: ConfirmChannel | undefined;

  constructor(urls: readonly string[], source: SoakSource, flawOf: FlawOf, over: AbortSignal) {
    this.sound = source.names.map(() => 0);
    this.#flawOf = flawOf;
    this.#source = source;
    this.#urls = urls;
    this.#over = over;
  }

  async declare(): Promise<void> {
    const { names, type } = this.#source;
    for (const name of names) await (await this.#open()).assertQueue(name, { arguments: { 'x-queue-type': type } });
  }

  /** How many messages wait in a queue. Unlike the management API's count, it does not lag. */
  async ready(queue: string): Promise<number> {
    return (await (await this.#open()).checkQueue(queue)).messageCount;
  }

  /** Resolves once all are confirmed. `onSend` is told each number as it first goes out. */
  async publish({ from, to }: Range, perSecond: number, onSend: (number: number) => void): Promise<void> {
    const began = performance.now();
    let progress = { confirmed: this.#confirmed, at: began };
    let next = from;
    while (next < to || this.#unconfirmed + this.#again.length > 0) {
      const channel = await this.#open();
      const now = performance.now();
      for (const number of this.#again.splice(0)) {
        this.resent++;
        this.#send(channel, number);
      }
      const due = Math.min(to, from + ((now - began) / 1000) * perSecond);
      for (; next < due && this.#unconfirmed < MAX_UNCONFIRMED; next++) {
        this.#send(channel, next);
        this.sent = next + 1;
        onSend(next);
      }
      if (this.#confirmed > progress.confirmed) progress = { confirmed: this.#confirmed, at: now };
      if (now - progress.at > PATIENCE_MS) throw new Error(`RabbitMQ confirmed nothing for ${PATIENCE_MS / 1000} s`);
      await sleep(TICK_MS, undefined, { signal: this.#over });
    }
  }

  #send(channel: ConfirmChannel, number: number): void {
    const flaw = this.#flawOf(number);
    const partition = number % this.sound.length;
    const properties = { messageId: idOf(number), persistent: true, ...(flaw && { headers: { flaw } }) };
    try {
      // amqplib also calls back, with an error, for all that is unconfirmed when the channel closes.
      channel.sendToQueue(this.#source.names[partition] as string, Buffer.from(bodyOf(number)), properties, (error) => {
        this.#unconfirmed--;
        if (error) this.#again.push(number);
        else this.#confirmed++;
        if (!error && !flaw) (this.sound[partition] as number)++;
      });
      this.#unconfirmed++;
    } catch {
      this.#again.push(number);
    }
  }

  async #open(): Promise<ConfirmChannel> {
    this.#channel ??= await waitFor('a node to take the producer', () => this.#connect(), this.#over);
    return this.#channel;
  }

  async #connect(): Promise<ConfirmChannel> {
    this.#connection?.close().catch(ignore);
    const url = this.#urls[this.#attempts++ % this.#urls.length] as string;
    this.#connection = (await amqp.connect(url, { noDelay: true, timeout: 5000 })).on('error', ignore);
    const channel = await this.#connection.createConfirmChannel();
    return channel.on('error', ignore).on('close', () => {
      this.#channel = undefined;
    });
  }
}
