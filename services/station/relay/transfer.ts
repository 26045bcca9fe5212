// Moves messages from the two local queues to the master, for as long as one uplink and its two channels last.
//
// A prefetched message never expires, so live messages are all taken at once, onto a stack. The newest is sent whenever
// the link has room, and the oldest is demoted to the backlog when its time is up or the stack is full. The backlog is
// sent only while the stack is empty. A message is acked only on the master's confirm.

import type { ConsumeMessage } from 'amqplib';
import type { ConfirmPublisher } from '../../../lib/amqp/confirm-publisher.ts';
import type { ConsumerChannel } from '../../../lib/amqp/consumer-channel.ts';
import { tableBytes } from '../../../lib/amqp/encoded-size.ts';
import { BrokerError, brokerSays } from '../../../lib/amqp/errors.ts';
import { PrefetchController } from '../../../lib/amqp/prefetch-controller.ts';
import type { Held } from '../../../lib/amqp/window.ts';
import type { Clock, Timer } from '../../../lib/clock.ts';
import type { StationConfig } from '../../../lib/config/station.ts';
import { Account } from '../../../lib/pipeline/budget.ts';
import type { Warn } from '../../../lib/telemetry/warner.ts';
import type { TrafficClass } from '../carrier.ts';
import { outbound } from './outbound.ts';
import { Pace } from './pace.ts';
import { Stack, type Stacked } from './stack.ts';

/** The stack's limit, and as many again on the link. */
const LIVE_PREFETCH = 8000;
const BACKLOG_PREFETCH = 5000;
const BACKLOG_BYTES = 64 * 2 ** 20;
/** How far live messages may go past the window, so that they need not wait for the backlog's to be confirmed. */
const LIVE_OVERDRAFT = 1.5;
const FRAME_BYTES = 100;
const HIGHEST_PRIORITY = 9;
const TICK_MS = 100;
/** After a nack, so that a full queue on the master does not cost the link's whole rate in resends. */
const REST_MS = 1000;

interface Item extends Stacked {
  readonly raw: ConsumeMessage;
  readonly traffic: TrafficClass;
  /** Only the backlog's memory is budgeted. */
  readonly held?: Held;
}

export interface TransferParts {
  config: StationConfig;
  clock: Clock;
  uplink: ConfirmPublisher;
  channels: Record<TrafficClass, ConsumerChannel>;
  /** The master's `max_message_size`, as far as it is known. */
  maxBodyBytes: number;
  sent(traffic: TrafficClass, ageMs: number): void;
  tooLarge(): void;
  warn: Warn;
}

export class Transfer {
  readonly #parts: TransferParts;
  readonly #pace = new Pace();
  readonly #stack = new Stack<Item>();
  readonly #backlog: Item[] = [];
  readonly #prefetch: PrefetchController;
  readonly #onLink = { live: 0, backlog: 0 };
  readonly #restUntil = { live: 0, backlog: 0 };
  #ticks: Timer | undefined;
  #soon: NodeJS.Immediate | undefined;
  #sending = true;

  constructor(parts: TransferParts) {
    this.#parts = parts;
    this.#prefetch = new PrefetchController(parts.channels.backlog, {
      maxPrefetch: BACKLOG_PREFETCH,
      memory: new Account(BACKLOG_BYTES),
      mayRequeue: () => true,
      receive: (held) => {
        this.#backlog.push({ ...toItem(held.raw, 'backlog', this.#parts.clock.monotonic()), held });
        this.#sendSoon();
      },
    });
  }

  async start(): Promise<void> {
    this.#ticks = this.#parts.clock.every(TICK_MS, () => this.#send());
    const { live } = this.#parts.channels;
    await live.consume(LIVE_PREFETCH, (raw) => {
      live.acks.open(raw.fields.deliveryTag, 0);
      this.#stack.push(toItem(raw, 'live', this.#parts.clock.monotonic()));
      this.#demoteOverflow();
      this.#sendSoon();
    });
    await this.#prefetch.start();
  }

  /** Whether the master has lately refused messages. */
  get refused(): boolean {
    return this.#parts.clock.monotonic() < Math.max(this.#restUntil.live, this.#restUntil.backlog) + REST_MS;
  }

  get unconfirmedBytes(): number {
    return this.#onLink.live + this.#onLink.backlog;
  }

  /** Sends no more. Confirms for what is on the link are still acked. */
  stop(): void {
    this.#sending = false;
    this.#ticks?.cancel();
  }

  /** After the rest of this read from the socket, which may hold newer messages. */
  #sendSoon(): void {
    this.#soon ??= setImmediate(() => {
      this.#soon = undefined;
      this.#send();
    });
  }

  #send(): void {
    const { uplink, maxBodyBytes, tooLarge } = this.#parts;
    this.#demoteOverflow();
    while (this.#sending && !uplink.ended.aborted) {
      const item = this.#next();
      if (!item) return;
      if (item.raw.content.length > maxBodyBytes) {
        this.#demote(item);
        tooLarge();
        continue;
      }
      try {
        this.#publish(item);
      } catch (error) {
        uplink.end(new BrokerError('channel_closed', `Cannot send to the master (${brokerSays(error)}).`));
      }
    }
  }

  #next(): Item | undefined {
    const now = this.#parts.clock.monotonic();
    const { window, full } = this.#pace;
    const total = this.unconfirmedBytes;
    if (this.#stack.size > 0 && now >= this.#restUntil.live) {
      const room = total === 0 || (this.#onLink.live < window && total < full * LIVE_OVERDRAFT);
      return room ? this.#stack.pop() : undefined;
    }
    return now >= this.#restUntil.backlog && (total === 0 || total < window) ? this.#backlog.shift() : undefined;
  }

  #publish(item: Item): void {
    const { config, uplink, channels, sent, warn } = this.#parts;
    const { raw, traffic, bytes, takenAt } = item;
    const queue = config[`${traffic}_queue`];
    const ahead = this.unconfirmedBytes;
    const sentAt = this.#parts.clock.monotonic();
    this.#onLink[traffic] += bytes;
    const message = outbound(raw, queue, config, uplink.frameMax);
    uplink.publish(message.queue, message, (answer) => {
      if (answer === 'unknown') return;
      const now = this.#parts.clock.monotonic();
      this.#onLink[traffic] -= bytes;
      this.#pace.confirmed({ bytes, ahead, delayMs: now - sentAt }, now);
      if (answer === 'confirmed') {
        if (item.held) this.#prefetch.ack(item.held, now - takenAt);
        else channels.live.acks.finish(raw.fields.deliveryTag);
        sent(traffic, now - takenAt);
      } else {
        this.#restUntil[traffic] = now + REST_MS;
        warn(`nacked ${queue}`, `The master refuses messages for ${queue}, which is probably full. They stay here.`);
        if (traffic === 'live') this.#demote(item);
        else this.#backlog.unshift(item);
      }
      this.#sendSoon();
    });
  }

  #demoteOverflow(): void {
    const takenBefore = this.#parts.clock.monotonic() - this.#parts.config.live_ttl_seconds * 1000;
    for (const item of this.#stack.overflow(takenBefore)) this.#demote(item);
  }

  /** From live to the backlog, and from there to the oversize queue. */
  #demote({ raw, traffic, held }: Item): void {
    this.#parts.channels[traffic].deadLetter(raw.fields.deliveryTag);
    if (held) this.#prefetch.release(held);
  }
}

function toItem(raw: ConsumeMessage, traffic: TrafficClass, takenAt: number): Item {
  const { headers, priority = 0 } = raw.properties;
  // A backlog message's headers are mostly the record of its expiry, which is not sent.
  const bytes = raw.content.length + FRAME_BYTES + (traffic === 'live' && headers ? tableBytes(headers) : 0);
  return { raw, traffic, bytes, priority: Math.min(priority, HIGHEST_PRIORITY), takenAt };
}
