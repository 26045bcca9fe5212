// Memory that is kept for a message which had no room, until RabbitMQ delivers it again. The message may go to another
// worker, so a reservation that is not claimed expires.
import type { Timer } from '../clock.ts';
import type { Account } from '../pipeline/budget.ts';
import type { Release } from '../pipeline/semaphore.ts';
import type { ConsumerChannel } from './consumer-channel.ts';

const EXPIRY_MS = 1000;
/** A quorum queue adds headers to a message that it delivers again. */
const REDELIVERY_BYTES = 512;

export interface Room {
  readonly bytes: number;
  readonly release: Release;
}

/** How much to reserve for a message of this size. One that fits the share is not made to borrow. */
export const bytesToReserve = (bytes: number, { share }: Account): number =>
  Math.min(bytes + REDELIVERY_BYTES, bytes > share ? Number.POSITIVE_INFINITY : share);

/** Those of one channel, with which they end. */
export class Reservations {
  readonly #channel: ConsumerChannel;
  readonly #share: number;
  /** Oldest first. */
  readonly #expiries = new Map<Room, Timer>();

  constructor(channel: ConsumerChannel, { share }: Account) {
    this.#channel = channel;
    this.#share = share;
    channel.ended.addEventListener('abort', () => this.releaseAll());
  }

  add(room: Room): void {
    const expire = async () => {
      // On a busy connection the message may still be on its way, ahead of this reply.
      await this.#channel.roundTrip();
      this.#remove(room)?.release();
    };
    if (this.#channel.ended.aborted) room.release();
    else this.#expiries.set(room, this.#channel.clock.after(EXPIRY_MS, expire));
  }

  /** A loan is only for a message that needs one. If it is too small it is released, so that a larger can be taken. */
  claim(bytes: number): Room | undefined {
    if (this.#expiries.size === 0) return undefined;
    const needsLoan = bytes > this.#share;
    for (const room of this.#expiries.keys()) {
      const isLoan = room.bytes > this.#share;
      if (isLoan === needsLoan && bytes <= room.bytes) return this.#remove(room);
      if (isLoan && needsLoan) this.#remove(room)?.release();
    }
    return undefined;
  }

  releaseAll(): void {
    for (const room of this.#expiries.keys()) this.#remove(room)?.release();
  }

  #remove(room: Room): Room | undefined {
    this.#expiries.get(room)?.cancel();
    return this.#expiries.delete(room) ? room : undefined;
  }
}
