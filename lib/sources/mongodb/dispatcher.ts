// Turns claimed documents into deliveries, without holding the event loop or outgrowing the memory that was reserved.
import { setImmediate } from 'node:timers/promises';
import type { Clock } from '../../clock.ts';
import type { PrefetchSizer } from '../prefetch-sizer.ts';
import type { DeliveryHandler } from '../source.ts';
import type { BsonDocument } from './bson-document.ts';
import type { Candidate } from './choice.ts';
import { type DeliveryContext, MongoDelivery } from './delivery.ts';
import { ORDINARY } from './document.ts';
import type { LeasedMessage, LeaseSet } from './lease-set.ts';
import { readDocument, type StoredMessage } from './to-message.ts';
import type { Wakeup } from './wakeup.ts';

type Claimed = LeasedMessage & Candidate;

/** How much BSON to convert before letting other work run. */
const SLICE_BYTES = 256 * 1024;

/** Other workers may take the documents whose sizes are known, so those are forgotten at this many. */
const MOST_KNOWN_SIZES = 10_000;

/** All consumers queue up for this, so that each pass of the event loop converts one slice, however many are busy. */
let lastSlice: Promise<void> = Promise.resolve();
const nextSlice = () => (lastSlice = lastSlice.then(() => setImmediate()));

const rank = ({ priority }: Candidate) => (typeof priority === 'number' ? priority : ORDINARY);

interface Parts {
  handler: DeliveryHandler;
  leases: LeaseSet;
  window: PrefetchSizer;
  wakeup: Wakeup;
  clock: Clock;
  /** Whether the next claim has to wait for acks. */
  isFull(): boolean;
}

export class Dispatcher {
  /** Deliveries that are not yet settled. */
  held = 0;
  /** What the messages take that were put back for their size, by `keyOf`. The next claim borrows that much. */
  readonly knownSizes = new Map<string, number>();
  readonly #parts: Parts;
  readonly #context: DeliveryContext;
  #widened = false;

  constructor(parts: Parts) {
    const { handler, leases, window, clock } = parts;
    this.#parts = parts;
    this.#context = {
      sinks: handler.sinks,
      leases,
      settled: ({ receivedAt }) => {
        this.held--;
        window.settled(clock.now() - receivedAt);
      },
    };
  }

  /** A pipeline that is stuck on a message needs the next one, so this lets one through without waiting for memory. */
  widen(): void {
    this.#widened = true;
  }

  /**
   * Delivers the most urgent first, and removes each from `undelivered`. Ends early if the consumer stops. A message that
   * outgrows its document by more than a whole share is left there, or every queue could hold one outside the budget.
   */
  async dispatch(won: Map<Claimed, BsonDocument>, undelivered: Set<Claimed>): Promise<void> {
    const { wakeup, handler, clock } = this.#parts;
    let converted = 0;
    for (const [leased, document] of [...won].sort(([a], [b]) => rank(a) - rank(b))) {
      converted += document.size;
      if (converted > SLICE_BYTES) {
        await nextSlice();
        converted = document.size;
      }
      if (wakeup.signal.aborted) return;
      const read = readDocument(document, clock.now());
      if (read.bytes - leased.bytes > handler.memory.share) {
        if (this.knownSizes.size >= MOST_KNOWN_SIZES) this.knownSizes.clear();
        this.knownSizes.set(leased.key, read.bytes);
        continue;
      }
      this.knownSizes.delete(leased.key);
      const reserveRest = this.#deliver(leased, read, undelivered.size === 1);
      undelivered.delete(leased);
      this.#widened = false;
      if (!reserveRest()) await wakeup.until(() => reserveRest() || this.#widened);
    }
  }

  /**
   * JSON can be larger than the BSON that memory was reserved for. This returns a function that tries to reserve the
   * difference, and says whether nothing more is needed.
   */
  #deliver(leased: Claimed, read: StoredMessage, isLast: boolean): () => boolean {
    const { handler, isFull } = this.#parts;
    const delivery = new MongoDelivery(leased, read, this.#context);
    delivery.fillsWindow = isLast && isFull();
    this.held++;
    handler.take(delivery);
    return () => {
      if (!delivery.isOpen || read.bytes <= leased.bytes) return true;
      const release = handler.memory.tryTake(read.bytes - leased.bytes);
      if (release) leased.memory.push(release);
      return release !== undefined;
    };
  }
}
