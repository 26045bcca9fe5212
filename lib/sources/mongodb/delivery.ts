// A leased document, as its pipeline sees it.
import { compact } from '../../compact.ts';
import type { Message } from '../../message.ts';
import { type Needs, needsOf, type Recipients, type SinkName } from '../needs.ts';
import type { Delivery, Parking } from '../source.ts';
import type { LeasedMessage, LeaseSet } from './lease-set.ts';

export interface DeliveryContext {
  sinks: readonly SinkName[];
  leases: LeaseSet;
  settled(message: Message): void;
}

export class MongoDelivery implements Delivery {
  readonly message: Message;
  readonly replay: Recipients | undefined;
  readonly fault: Delivery['fault'];
  readonly needs: Needs;
  revoked = false;
  fillsWindow = false;
  isOpen = true;
  readonly #leased: LeasedMessage;
  readonly #context: DeliveryContext;

  constructor(leased: LeasedMessage, read: Pick<Delivery, 'message' | 'replay' | 'fault'>, context: DeliveryContext) {
    this.message = read.message;
    this.replay = read.replay;
    this.fault = read.fault;
    this.needs = needsOf(read.replay, context.sinks);
    this.#leased = leased;
    this.#context = context;
  }

  get isBorrowed(): boolean {
    return this.#leased.memory.some(({ isLoan }) => isLoan);
  }

  /** The lease is released when the delivery is settled, since the body is in memory until then. */
  revoke(): boolean {
    this.revoked = true;
    this.#context.leases.giveUpParking(this.#leased);
    return true;
  }

  compact(): void {
    this.message.body = compact(this.message.body);
  }

  ack(): void {
    if (this.#settle()) this.#context.leases.ack(this.#leased);
  }

  async park(parking: Parking): Promise<boolean> {
    const { leases } = this.#context;
    if (!this.#settle()) return false;
    if (!this.revoked) return leases.park(this.#leased, parking);
    leases.release([this.#leased]);
    return false;
  }

  #settle(): boolean {
    if (!this.isOpen) return false;
    this.isOpen = false;
    this.#context.settled(this.message);
    return true;
  }
}
