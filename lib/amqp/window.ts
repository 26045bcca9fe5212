// What the two kinds of prefetch window have in common: prefetch-controller.ts requeues, and ordered-window.ts never does.
import type { ConsumeMessage } from 'amqplib';
import { type Account, MESSAGE_BYTES } from '../pipeline/budget.ts';
import { headerBytes } from '../pipeline/header-bytes.ts';
import type { Release } from '../pipeline/semaphore.ts';
import type { ConsumerChannel } from './consumer-channel.ts';
import { packedHeaders } from './stored-format.ts';

/** A prefetch that cannot change: enough for some 15,000 messages a second when the sinks take 50 ms. */
export const SINGLE_ACTIVE_PREFETCH = 1000;

/** What it costs to hold the message. Its headers are held twice: as they came, for parking, and as JSON. */
export function costOf(raw: ConsumeMessage, isCopy = false): number {
  const { headers } = raw.properties;
  const bytes = MESSAGE_BYTES + raw.content.length;
  if (!hasKeys(headers)) return bytes;
  return bytes + headerBytes(headers, 2) + (isCopy ? headerBytes(packedHeaders(raw)) : 0);
}

/** Many clients send an empty table with every message. */
function hasKeys(table: object | undefined): boolean {
  for (const _ in table) return true;
  return false;
}

/** A message that has been given room in memory. */
export interface Held {
  readonly raw: ConsumeMessage;
  readonly channel: ConsumerChannel;
  readonly window: PrefetchWindow;
  readonly bytes: number;
  readonly room: Release;
  /** It alone goes back to its queue when it is released. */
  isRevoked: boolean;
}

export interface WindowPlan {
  maxPrefetch: number;
  /** Whether the messages are in the stored format. */
  copies?: boolean;
  memory: Account;
  /** Each message must be passed to its window's `ack` or `release` in the end, once, even if the window has ended. */
  receive(held: Held): void;
}

export interface PrefetchWindow {
  /** No more comes through it until held messages are settled. */
  readonly awaitsAcks: boolean;
  /** The newest one. */
  readonly channel: ConsumerChannel | undefined;
  /** Fires when the broker has taken back all that is held. */
  readonly ended: AbortSignal;
  start(): Promise<void>;
  /** Asks for no more messages. */
  cancel(): Promise<void>;
  /** Takes more messages beside those that are stuck in it. */
  widen(): void;
  /** Acks and releases. `heldMs` is how long the message took to be written or parked. */
  ack(held: Held, heldMs?: number): void;
  /** The message's body is no longer held. */
  release(held: Held): void;
  /** See `Delivery.revoke`. */
  revoke(held: Held): boolean;
}
