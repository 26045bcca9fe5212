// Decides which of a channel's messages stay in memory. RabbitMQ sends a message before anyone knows its size, so one
// that has no room is dropped and left unacked, and is requeued only when room has been reserved for its return:
//
//   arrives ──fits the share, or can borrow──► kept
//      ▲   └──else──► body dropped ──room reserved──► requeued ──┐
//      └─────────────────────────────────────────────────────────┘
//
// A requeued message may go to another worker, so a reservation that is not claimed expires.
//
// A quorum queue redelivers in the order of requeueing. So when a whole window of large messages has been requeued, one
// that is dropped again goes behind the rest, and may be dropped each time that its turn comes. To spare their deliveries,
// the memory that one of them has borrowed is not released when it is settled, but reserved for the next.

import type { Timer } from '../clock.ts';
import type { Account } from '../pipeline/budget.ts';
import type { Release } from '../pipeline/semaphore.ts';
import type { ConsumerChannel } from './consumer-channel.ts';

const RESERVATION_MS = 1000;
/** A quorum queue adds headers to a message that it delivers again. */
const REDELIVERY_BYTES = 256;

/** Memory that is borrowed from the worker's pool. */
interface Loan {
  bytes: number;
  release: Release;
}

interface Reservation {
  bytes: number;
  /** Without one, the room is in the share. */
  loan: Loan | undefined;
  expiry: Timer;
}

export interface Arrival {
  tag: number;
  bytes: number;
  redelivered: boolean;
  /** It came through a window of one, so no narrower window could help it. */
  alone: boolean;
}

export class BodyBudget {
  readonly #channel: ConsumerChannel;
  readonly #memory: Account;
  /** By delivery tag. A loan outlasts the channel, as the body does. */
  readonly #loans = new Map<number, Loan & { passOn: boolean }>();
  /** Dropped messages that wait for room in the share, oldest first. */
  readonly #waiting: Arrival[] = [];
  readonly #reservations = new Set<Reservation>();
  #reservedInShare = 0;
  #borrowing = 0;
  /** What was requeued with no reservation, and has not been kept since. */
  readonly #expected = { count: 0, largest: 0 };

  constructor(channel: ConsumerChannel, memory: Account) {
    this.#channel = channel;
    this.#memory = memory;
    channel.ended.addEventListener('abort', () => {
      for (const reservation of this.#reservations) this.#end(reservation)?.release();
    });
  }

  /** Whether a dropped message is waiting for room. */
  get exhausted(): boolean {
    return this.#waiting.length + this.#borrowing > 0;
  }

  /** Opens the message's tag if it may be kept. */
  admit({ tag, bytes, redelivered, alone }: Arrival): boolean {
    const large = bytes > this.#memory.share;
    let loan = this.#reservations.size > 0 && (redelivered || alone) ? this.#claim(bytes, large) : undefined;
    if (!this.#fits(bytes)) {
      if (large || alone) loan ??= this.#tryBorrow(large ? this.#roomFor(bytes) : bytes);
      if (!loan) return false;
      this.#loans.set(tag, { ...loan, passOn: large && redelivered });
    }
    if (redelivered && this.#expected.count > 0 && --this.#expected.count === 0) this.#expected.largest = 0;
    this.#channel.acks.open(tag, loan ? 0 : bytes);
    return true;
  }

  /** Requeues a dropped message at once, for a narrower window or another worker. */
  requeue({ tag, bytes }: Arrival): void {
    this.#expected.count++;
    this.#expected.largest = Math.max(this.#expected.largest, bytes);
    this.#channel.requeue(tag);
  }

  /** Requeues a dropped message once there is room for it. */
  requeueWithRoom(arrival: Arrival): void {
    if (arrival.bytes <= this.#memory.share) {
      this.#waiting.push(arrival);
      this.#requeueWhatFits();
      return;
    }
    const bytes = this.#roomFor(arrival.bytes);
    this.#borrowing++;
    void this.#memory.take(bytes).then((release) => {
      this.#borrowing--;
      if (!this.#channel.taking) return release();
      this.#reserve(bytes, { bytes, release });
      this.#channel.requeue(arrival.tag);
    });
  }

  /** The message's body is no longer held. */
  release(tag: number): void {
    const loan = this.#loans.get(tag);
    this.#loans.delete(tag);
    if (loan?.passOn && this.#expected.count > 0 && this.#channel.taking) this.#reserve(loan.bytes, loan);
    else loan?.release();
    this.#requeueWhatFits();
  }

  /** Enough for whichever requeued message comes next. */
  #roomFor(bytes: number): number {
    return Math.max(bytes, this.#expected.largest) + REDELIVERY_BYTES;
  }

  #tryBorrow(bytes: number): Loan | undefined {
    const release = this.#memory.tryBorrow(bytes);
    return release && { bytes, release };
  }

  #fits(bytes: number): boolean {
    return this.#channel.acks.bytes + this.#reservedInShare + bytes <= this.#memory.share;
  }

  #requeueWhatFits(): void {
    for (let next = this.#waiting[0]; next && this.#channel.taking && this.#fits(next.bytes); next = this.#waiting[0]) {
      this.#waiting.shift();
      this.#reserve(next.bytes);
      this.#channel.requeue(next.tag);
    }
  }

  #reserve(bytes: number, loan?: Loan): void {
    const expiry = this.#channel.clock.after(RESERVATION_MS, async () => {
      // On a busy connection the message may still be on its way, ahead of this reply.
      await this.#channel.roundTrip();
      this.#end(reservation)?.release();
      this.#requeueWhatFits();
    });
    const reservation = { bytes, loan, expiry };
    this.#reservations.add(reservation);
    if (!loan) this.#reservedInShare += bytes;
  }

  #claim(bytes: number, large: boolean): Loan | undefined {
    const reservation = [...this.#reservations].find(({ loan }) => large === (loan !== undefined));
    if (!reservation) return undefined;
    const loan = this.#end(reservation);
    if (bytes <= reservation.bytes) return loan;
    loan?.release();
    return undefined;
  }

  /** Returns its loan, for the caller to use or release. */
  #end(reservation: Reservation): Loan | undefined {
    if (!this.#reservations.delete(reservation)) return undefined;
    reservation.expiry.cancel();
    if (!reservation.loan) this.#reservedInShare -= reservation.bytes;
    return reservation.loan;
  }
}
