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
import { codeOf, describe } from '../errors.ts';
import { unlessAborted } from '../waiting.ts';
import type { SharedConnection } from './connection.ts';
import { ConsumerChannel } from './consumer-channel.ts';
import { type DeliveryContext, RabbitDelivery } from './delivery.ts';
import { BrokerError, brokerSays } from './errors.ts';
import { OrderedWindow } from './ordered-window.ts';
import { PrefetchController, type PrefetchPlan, type Sharing } from './prefetch-controller.ts';
import type { Held, PrefetchWindow } from './window.ts';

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
  handler: { take(delivery: RabbitDelivery): void };
  context: DeliveryContext;
  /** Told of each message that the handler gets. It may return what to call when that is no longer held. */
  keep?(raw: Held['raw']): RabbitDelivery['onRelease'];
  /** Runs before each window is opened. What it throws becomes the problem. */
  prepare(): Promise<Sharing | Ordered>;
  /** Told each time that consuming starts. */
  started(): void;
  failed(code: unknown, problem: string): void;
}

export class Subscription {
  /** Once this is false, what arrives is left for the channel's end to requeue. */
  isDelivering = true;
  readonly #plan: SubscriptionPlan;
  readonly #stopped = new AbortController();
  #problem: string | undefined = 'Connecting to RabbitMQ.';
  #held = 0;
  #prefetch: PrefetchWindow | undefined;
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

  deliver(held: Held): void {
    if (!this.isDelivering || held.window.ended.aborted) {
      held.window.release(held);
      return;
    }
    const delivery = new RabbitDelivery(held, this.#plan.context);
    const onRelease = this.#plan.keep?.(held.raw);
    delivery.onRelease = onRelease ? this.#releasedAfter(onRelease) : this.#released;
    this.#held++;
    try {
      this.#plan.handler.take(delivery);
    } catch (error) {
      // With the channel ended, the ack only stops the count of what is held from waiting for this one.
      held.channel.end(`A delivery could not be handled (${describe(error)}).`);
      delivery.ack();
    }
  }

  readonly #released = (): void => {
    if (--this.#held === 0) this.#drained?.();
  };

  #releasedAfter(first: (isAcked: boolean) => void): (isAcked: boolean) => void {
    return (isAcked) => {
      first(isAcked);
      this.#released();
    };
  }

  widen(): void {
    this.#prefetch?.widen();
  }

  get isPaused(): boolean {
    return this.#paused?.ended.aborted === false;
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
    await window.start().then(this.#plan.started, (error) => window.channel?.end(`${brokerSays(error)}.`));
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
    this.isDelivering = false;
    void this.cancel();
    await this.#prefetch?.channel?.close();
  }

  /** Consumes through one window, and rejects with why it ended. */
  async #consume(): Promise<void> {
    const { connection, prepare, started } = this.#plan;
    const window = await this.#windowFor(await prepare());
    if (this.#stopped.signal.aborted) return window.channel?.end();
    this.#prefetch = window;
    await window.start();
    if (!window.ended.aborted) {
      this.#problem = undefined;
      started();
      await once(window.ended, 'abort');
    }
    const cause = window.channel?.cause;
    if (!cause && connection.loss) throw connection.loss;
    if (window instanceof OrderedWindow) throw window.ended.reason;
    throw new BrokerError('channel_closed', cause ?? 'The channel was closed.');
  }

  async #windowFor(sharing: Sharing | Ordered): Promise<PrefetchWindow> {
    const plan = { ...this.#plan, copies: this.#plan.context.copies };
    const { connection, queue, failed } = plan;
    const ordered = { ...plan, over: new AbortController() };
    if (sharing === 'ordered-classic') return new OrderedWindow({ ...ordered, type: 'classic' });
    if (sharing === 'ordered-quorum')
      return new OrderedWindow({ ...ordered, type: 'quorum', overflowed: () => failed('window_too_large', TOO_LARGE) });
    return new PrefetchController(
      new ConsumerChannel(await connection.channel(), queue, connection.clock),
      plan,
      sharing,
    );
  }

  async #drain(error: unknown): Promise<void> {
    this.#prefetch?.channel?.end();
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
