// Hands each original to the writer of the sink that takes those, and decides when a file may linger no longer.
//
// A file waits for company, since each is billed. But its messages are not acked meanwhile, and a source delivers only so
// many without an ack. So a file is closed early if it is what the source waits for.
import type { Sink } from '../sinks/sink.ts';
import type { Delivery } from '../sources/source.ts';
import type { Ledger, Wait } from './budget.ts';
import type { HeldMessages } from './held.ts';
import { type Journey, Output } from './journey.ts';
import type { Writers } from './writers.ts';

/** With fewer of the held messages than this, a file is not what holds up the source: another sink or file is. */
const CROWDING_SHARE = 1 / 3;

/** A request gives its memory back by itself. */
const endsWithAck = ({ stage }: Wait) => stage !== 'requests';

export interface ArchiverParts {
  sink: Sink;
  writers: Writers;
  /** The pipeline's other sinks. */
  routed: readonly Sink[];
  held: HeldMessages;
  ledger: Ledger;
}

export class Archiver {
  readonly #parts: ArchiverParts;
  #isHurried = false;

  constructor(parts: ArchiverParts) {
    this.#parts = parts;
    parts.ledger.onWait = (wait) => endsWithAck(wait) && this.#makeRoom();
  }

  /** A replay is archived again, since its rows get another time, by which an audit looks for their original. */
  add(journey: Journey): void {
    const { sink, writers } = this.#parts;
    const { delivery, message } = journey;
    if (!delivery.replay && !delivery.needs(sink.name)) return;
    journey.isArchiving = true;
    writers.add(new Output(journey, message, 0, []), undefined);
    if (this.#isHurried) this.flush();
    else if (delivery.fillsWindow) this.#makeRoom();
  }

  /** Whether no other sink lacks it, as when there is none, or when the archive reads a stream's history by itself. */
  isAllItNeeds(delivery: Delivery): boolean {
    const { sink, routed } = this.#parts;
    if (routed.length === 0) return !delivery.fault;
    return !routed.some(({ name }) => delivery.needs(name)) && (delivery.replay?.sinks.includes(sink.name) ?? true);
  }

  /** Call it several times a second. A file may become what the source waits for after its last message has arrived. */
  review(): void {
    const { held, ledger } = this.#parts;
    const holdsUp = ({ isArchiving, delivery }: Journey) => isArchiving && delivery.fillsWindow;
    if ([...ledger.waits].some(endsWithAck) || [...held].some(holdsUp)) this.#makeRoom();
  }

  /** The source can deliver no more until messages are acked. */
  #makeRoom(): void {
    const { writers, held } = this.#parts;
    writers.flush(held.size * CROWDING_SHARE);
  }

  flush(): void {
    this.#parts.writers.flush(1);
  }

  /** No file lingers from now on, for shutdown. */
  hurry(): void {
    this.#isHurried = true;
    this.flush();
  }
}
