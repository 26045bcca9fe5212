// Decides which of a channel's messages stay in memory. RabbitMQ sends a message before anyone knows its size, so one
// that has no room is dropped and left unacked, and is requeued only when room has been reserved for its return:
//
//   arrives ──fits the share, or can borrow──► kept
//      ▲   └──else──► body dropped ──room reserved──► requeued ──┐
//      └─────────────────────────────────────────────────────────┘
//
// A quorum queue redelivers in the order of requeueing. So when a whole window of large messages has been requeued, one
// that is dropped again goes behind the rest, and may be dropped each time that its turn comes. To spare their deliveries,
// the memory that one of them has borrowed is not released when it is acked, but reserved for the next.

import type { Account } from '../pipeline/budget.ts';
import type { Release } from '../pipeline/semaphore.ts';
import type { ConsumerChannel } from './consumer-channel.ts';
import { bytesToReserve, Reservations, type Room } from './reservation.ts';
import type { Held } from './window.ts';

/** All that is remembered of a message whose body has been dropped. */
export interface Dropped {
  tag: number;
  bytes: number;
}

export class BodyBudget {
  /** The tags of the dropped messages that wait for room. */
  readonly waiting = { forShare: new Set<number>(), forLoan: new Set<number>() };
  readonly #channel: ConsumerChannel;
  readonly #memory: Account;
  readonly #reservations: Reservations;
  /** What was requeued with no reservation, and has not been kept since. */
  readonly #expected = { count: 0, largest: 0 };
  /** The loan that a redelivered message holds. */
  #toPassOn: Room | undefined;

  constructor(channel: ConsumerChannel, memory: Account) {
    this.#channel = channel;
    this.#memory = memory;
    this.#reservations = new Reservations(channel, memory);
  }

  /** Room for the message, if there is any. It is `alone` in a window of one, so no narrower window could help it. */
  admit(bytes: number, redelivered: boolean, alone: boolean): Release | undefined {
    const memory = this.#memory;
    const reserved = redelivered || alone ? this.#reservations.claim(bytes) : undefined;
    let release = reserved?.release;
    if (bytes <= memory.share) release ??= memory.tryTake(bytes) ?? (alone ? memory.tryBorrow(bytes) : undefined);
    else {
      const loanBytes = reserved?.bytes ?? this.#roomFor(bytes);
      release ??= memory.tryBorrow(loanBytes);
      if (release && redelivered) this.#toPassOn = { bytes: loanBytes, release };
    }
    if (release && redelivered && this.#expected.count > 0 && --this.#expected.count === 0) this.#expected.largest = 0;
    return release;
  }

  /** For a message that is kept though it has no room. It takes its part of the share as soon as that is free. */
  overdraw(bytes: number): Release {
    const taken = this.#memory.take(Math.min(bytes, this.#memory.share));
    return () => void taken.then((release) => release());
  }

  /** Requeues a dropped message at once, for a narrower window or another worker. */
  requeue({ tag, bytes }: Dropped): void {
    this.#expected.count++;
    this.#expected.largest = Math.max(this.#expected.largest, bytes);
    this.#channel.requeue(tag);
  }

  /** Requeues a dropped message once there is room for it. */
  async requeueWithRoom({ tag, bytes: own }: Dropped): Promise<void> {
    const bytes = this.#roomFor(own);
    const waiting = bytes > this.#memory.share ? this.waiting.forLoan : this.waiting.forShare;
    waiting.add(tag);
    const release = await this.#memory.take(bytes, this.#channel.ended).catch(() => undefined);
    waiting.delete(tag);
    if (!release) return;
    if (this.#channel.taking) this.#reservations.add({ bytes, release });
    else release();
    this.#channel.requeue(tag);
  }

  /** Only an acked message passes its loan on, since only that shows that the pipeline is moving. */
  release({ room }: Held, isAcked: boolean): void {
    const loan = this.#toPassOn?.release === room ? this.#toPassOn : undefined;
    if (loan) this.#toPassOn = undefined;
    // Those that wait for a loan of their own are still unacked, and so will not come for this one.
    const isExpected = this.#expected.count > this.waiting.forLoan.size;
    if (loan && isAcked && isExpected && this.#channel.taking) this.#reservations.add(loan);
    else room();
  }

  /** The pipeline is giving back what it has borrowed, so nothing is kept for a message that has yet to come. */
  keepNothing(): void {
    this.#toPassOn = undefined;
    this.#reservations.releaseAll();
  }

  /** A loan is large enough for whichever requeued message comes next. */
  #roomFor(bytes: number): number {
    return bytesToReserve(bytes > this.#memory.share ? Math.max(bytes, this.#expected.largest) : bytes, this.#memory);
  }
}
