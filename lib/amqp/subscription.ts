// Keeps one queue consumed.
//
//   ┌─► starting ──► consuming ──channel ends──► draining ──nothing held──┐
//   │      │ fails                                                        │
//   └── backing off ◄─────────────────────────────────────────────────────┘
//
// Draining is what makes a sink outage safe. Each new channel gets a whole new window, and costs every message in it one
// of its limited deliveries, so none is opened while the handler still holds messages from the last.
import { once } from 'node:events';
import { supervise } from '../backoff.ts';
import { codeOf } from '../errors.ts';
import { ignore, unlessAborted } from '../waiting.ts';
import type { SharedConnection } from './connection.ts';
import { ConsumerChannel } from './consumer-channel.ts';
import { BrokerError, brokerSays } from './errors.ts';
import { OrderedWindow } from './ordered-window.ts';
import { PrefetchController, type PrefetchPlan, type PrefetchWindow, type Sharing } from './prefetch-controller.ts';

/** After a channel that ends sooner than this the backoff grows, so that a fault that recurs at once cannot spin. */
const STEADY_MS = 2000;

/** The messages must keep their order, and the queue is of this type. */
export type Ordered = 'ordered-classic' | 'ordered-quorum';

const TOO_LARGE =
  'A window of its messages does not fit in memory, so some are fetched more than once to keep their order. ' +
  'Raise worker.buffer_mib, or lower prefetch while the queue is empty.';

export interface SubscriptionPlan extends PrefetchPlan {
  connection: SharedConnection;
  queue: string;
  /** Runs before each channel is opened. What it throws becomes the problem. */
  prepare(): Promise<Sharing | Ordered>;
  /** Told each time that consuming starts. */
  started(): void;
  failed(code: unknown, problem: string): void;
}

export class Subscription {
  readonly #plan: SubscriptionPlan;
  readonly #stopped = new AbortController();
  #problem: string | undefined = 'Connecting to RabbitMQ.';
  #held = 0;
  #prefetch: PrefetchWindow | undefined;
  #orderedPrefetch: number | undefined;
  #drained: (() => void) | undefined;
  /** The window that takes nothing for now. */
  #paused: PrefetchWindow | undefined;
  #running: Promise<void> | undefined;

  constructor(plan: SubscriptionPlan) {
    this.#plan = plan;
  }

  get held(): number {
    return this.#held;
  }

  get problem(): string | undefined {
    if (this.#stopped.signal.aborted) return 'Stopped.';
    if (!this.#drained) return this.#problem;
    return `${this.#problem} Consuming resumes once the messages in hand (${this.#held}) are written.`;
  }

  hold(): void {
    this.#held++;
  }

  release(): void {
    if (--this.#held === 0) this.#drained?.();
  }

  widen(): void {
    this.#prefetch?.widen();
  }

  get isPaused(): boolean {
    return this.#paused?.channel.ended.aborted === false;
  }

  /** Takes no more until `resume`. The channel stays open, so what is held is not requeued. */
  async pause(why: BrokerError): Promise<void> {
    if (this.problem) return;
    this.#paused = this.#prefetch;
    this.#problem = why.message;
    this.#plan.failed(why.code, why.message);
    await this.#paused?.cancel();
  }

  async resume(): Promise<void> {
    const window = this.isPaused && !this.#stopped.signal.aborted && this.#paused;
    if (!window) return;
    this.#paused = this.#problem = undefined;
    await window.start().then(this.#plan.started, (error) => window.channel.end(`${brokerSays(error)}.`));
  }

  /** Later calls do nothing. */
  start(): void {
    this.#running ??= supervise(() => this.#consume(), {
      clock: this.#plan.connection.clock,
      signal: this.#stopped.signal,
      steadyMs: STEADY_MS,
      failed: (error) => this.#drain(error),
    });
  }

  async cancel(): Promise<void> {
    this.#stopped.abort();
    await this.#prefetch?.cancel();
  }

  async close(): Promise<void> {
    void this.cancel();
    await this.#prefetch?.channel.close();
  }

  /** Consumes on one channel, and rejects with why it ended, unless that was to change the prefetch. */
  async #consume(): Promise<void> {
    const { connection, queue, prepare, started } = this.#plan;
    const sharing = await prepare();
    const opened = await connection.channel();
    if (this.#stopped.signal.aborted) return opened.close().catch(ignore);
    const channel = new ConsumerChannel(opened, queue, connection.clock);
    const window =
      sharing === 'ordered-classic' || sharing === 'ordered-quorum'
        ? new OrderedWindow(channel, this.#plan, {
            mayNarrow: sharing === 'ordered-classic',
            prefetch: this.#orderedPrefetch,
          })
        : new PrefetchController(channel, this.#plan, sharing);
    this.#prefetch = window;
    await window.start();
    if (!channel.ended.aborted) {
      this.#problem = undefined;
      started();
      await once(channel.ended, 'abort');
    }
    if ('next' in window && window.next !== undefined) {
      this.#orderedPrefetch = window.next;
      if (sharing === 'ordered-quorum') this.#plan.failed('window_too_large', TOO_LARGE);
      if (this.#held === 0 && window.tookAny) return;
    }
    if (!channel.cause && connection.loss) throw connection.loss;
    throw new BrokerError('channel_closed', channel.cause ?? 'The channel was closed.');
  }

  async #drain(error: unknown): Promise<void> {
    this.#prefetch?.channel.end();
    // This is all that amqplib tells a call that was cut off.
    const cutOff = /^(Channel|Connection) (ended|closed|closing)/.test(brokerSays(error));
    const cause = (cutOff && this.#plan.connection.loss) || error;
    this.#problem = `${brokerSays(cause)}.`;
    const drained = this.#held > 0 && new Promise<void>((resolve) => (this.#drained = resolve));
    this.#plan.failed(codeOf(cause), this.problem ?? this.#problem);
    if (drained) await unlessAborted(this.#stopped.signal, drained);
    this.#drained = undefined;
  }
}
