// Looks after a pipeline that is stuck: it lets other messages in, gives back borrowed memory, and says what is awaited.
import type { Clock, Timer } from '../clock.ts';
import type { Consumer, ConsumerState } from '../sources/source.ts';
import type { Archiver } from './archiver.ts';
import type { Ledger, Stage, Wait } from './budget.ts';
import type { PipelineEvent } from './events.ts';
import type { HeldMessages } from './held.ts';
import type { Journey } from './journey.ts';

const TICK_MS = 250;
/** Shorter failures and waits are part of ordinary work. */
const STUCK_MS = 2000;
/** Healthy pipelines with large messages queue for loans too, so only a wait this long counts as a stop. */
const STARVED_MS = 30_000;
/** A sink may answer a probe and still fail each message, and each loan that is given back costs a delivery. */
const LONGEST_REST_MS = 60_000;

const NEEDED_FOR: Record<Stage, string> = {
  bodies: 'a message',
  outputs: "the transform's outputs",
  values: 'a decoded body',
  requests: 'a request',
};

/** The transformer, or a writer. */
export interface Step {
  /** Set while it is failing. */
  readonly problem: string | undefined;
  /** It has failed for all that it was given, which only other messages can tell from an outage. */
  readonly needsOtherMessages: boolean;
  /** Hands back the messages that are recalled, as failed. */
  letGo(): void;
  /** Why it could take no message now, if so. It needs none to find out. */
  ask?(): Promise<string | undefined>;
}

export interface WatchdogParts {
  steps: readonly Step[];
  archiver?: Archiver | undefined;
  consumers: readonly Consumer[];
  held: HeldMessages;
  ledger: Ledger;
  clock: Clock;
  emit(event: PipelineEvent): void;
}

export class Watchdog {
  readonly #parts: WatchdogParts;
  /** Since when each has waited to be parked, oldest first. */
  readonly #parking = new Map<Journey, number>();
  #recalled: Journey[] = [];
  #failingSince: number | undefined;
  #lastRest = { ms: 0, endedAt: Number.NEGATIVE_INFINITY };
  readonly #closed = new AbortController();
  /** What has been reported, and is still awaited. */
  #reported: string[] = [];
  #timer: Timer | undefined;

  constructor(parts: WatchdogParts) {
    this.#parts = parts;
  }

  start(): void {
    this.#timer = this.#parts.clock.every(TICK_MS, () => {
      this.#compact();
      this.#widen();
      this.#parts.archiver?.review();
      this.#giveBack();
      this.#report();
    });
  }

  close(): void {
    this.#timer?.cancel();
    this.#closed.abort();
  }

  parking(journey: Journey, stored: Promise<boolean>): Promise<boolean> {
    this.#parking.set(journey, this.#parts.clock.monotonic());
    return stored.finally(() => this.#parking.delete(journey));
  }

  /** A source asks before it spends a delivery that it cannot get back. */
  whyNotWriting(): string | undefined {
    const failing = this.#parts.steps.find((step) => step.problem && !step.needsOtherMessages);
    return failing && `${failing.problem}.`;
  }

  async askSinks(): Promise<string | undefined> {
    return (await Promise.all(this.#parts.steps.map((step) => step.ask?.()))).find(Boolean);
  }

  state(): Pick<ConsumerState, 'problem' | 'warning'> {
    const { memory, parking } = this.#waits();
    const isStarved = [...this.#parts.ledger.waits].some(
      (wait) => wait.forLoan && this.#lasted(wait.since, STARVED_MS),
    );
    const warning = [!isStarved && memory, parking].filter(Boolean).join(' ');
    return { problem: isStarved ? memory : undefined, warning: warning || undefined };
  }

  #lasted(since: number | undefined, ms = STUCK_MS): boolean {
    return since !== undefined && this.#parts.clock.monotonic() - since >= ms;
  }

  /**
   * A body is read in place, since most are gone in a moment and a copy costs CPU. One that stays would keep alive all that was
   * read with it, such as other pipelines' messages that have long been acked.
   */
  #compact(): void {
    const { held, clock } = this.#parts;
    const before = clock.now() - TICK_MS;
    for (const journey of held) if (journey.message.receivedAt <= before) journey.compact();
  }

  /**
   * A prefetch window grows as messages are settled. It would never grow while it is full of messages that wait to be
   * parked, or to be proved bad, and those would keep out the good ones behind them.
   */
  #widen(): void {
    const { steps, consumers, held } = this.#parts;
    if (steps.some((step) => step.needsOtherMessages) || this.#parking.size * 2 > held.size)
      for (const consumer of consumers) consumer.widen();
  }

  /** Only when another pipeline waits for the room, since a sink that has the message already will get it again. */
  #giveBack(): void {
    const { steps, held, ledger, clock, emit } = this.#parts;
    this.#failingSince = this.#isFailing() ? (this.#failingSince ?? clock.monotonic()) : undefined;
    const isFailing = this.#lasted(this.#failingSince);
    // A request ends by itself, so it is enough to make no more.
    if (isFailing && ledger.isWanted('requests')) ledger.rest ??= this.#rest();

    const [bodies, outputs] = [ledger.isWanted('bodies'), ledger.isWanted('outputs')];
    for (const journey of bodies || outputs ? (isFailing ? held : this.#parking.keys()) : []) {
      const isWanted = (bodies && journey.delivery.isBorrowed) || (outputs && journey.releaseOutputs?.isLoan);
      if (!isWanted || journey.isRecalled || !(isFailing || this.#lasted(this.#parking.get(journey)))) continue;
      if (!journey.delivery.revoke?.()) continue;
      ledger.rest ??= this.#rest();
      journey.isRecalled = ledger.isUnproven = true;
      this.#recalled.push(journey);
      emit({ type: 'recalled', queue: journey.message.queue });
    }
    // Until they are settled, since one may be in a request, or between two steps.
    this.#recalled = this.#recalled.filter((journey) => held.has(journey));
    if (this.#recalled.length > 0) for (const step of steps) step.letGo();
  }

  /** Under an alarm, a sink that keeps a checkpoint waits for its journal. */
  #isFailing(): boolean {
    const { steps, consumers, ledger } = this.#parts;
    if (steps.some((step) => step.problem)) return true;
    const hasLoan = Object.values(ledger.loans).some(Boolean);
    return hasLoan && consumers.map((each) => each.state()).some(({ blocked, problem }) => blocked && problem);
  }

  /** Lasts until the sinks answer. */
  async #rest(): Promise<void> {
    const { ledger, clock } = this.#parts;
    const { signal } = this.#closed;
    const isRepeat = !this.#lasted(this.#lastRest.endedAt, LONGEST_REST_MS);
    const ms = isRepeat ? Math.min(LONGEST_REST_MS, 2 * this.#lastRest.ms) : STUCK_MS;
    await clock.pause(ms, signal);
    while (!signal.aborted && (await this.askSinks())) await clock.pause(STUCK_MS, signal);
    this.#lastRest = { ms, endedAt: clock.monotonic() };
    ledger.rest = undefined;
  }

  #report(): void {
    const waits = Object.entries(this.#waits()).filter(([, text]) => text);
    for (const [on, text = ''] of waits)
      if (!this.#reported.includes(on)) this.#parts.emit({ type: 'waiting', on, text });
    this.#reported = waits.map(([on]) => on);
  }

  #waits(): { memory: string | undefined; parking: string | undefined } {
    const { ledger, consumers } = this.#parts;
    const long = [...ledger.waits].filter(({ since }) => this.#lasted(since));
    const wait = long.find(({ forLoan }) => forLoan) ?? long[0];
    const memory = wait && this.#explain(wait);
    if (!this.#lasted(this.#parking.values().next().value)) return { memory, parking: undefined };
    const why = consumers.some((each) => each.state().blocked) ? ', since the source refuses writes' : '';
    return { memory, parking: `Waiting to park messages (${this.#parking.size})${why}.` };
  }

  #explain({ stage, bytes, forLoan }: Wait): string {
    const what = `Waiting for memory for ${NEEDED_FOR[stage]} (${Math.ceil(bytes / 1000)} KB).`;
    if (this.#parts.ledger.rest) return `${what} The pipeline borrows none until it can write again.`;
    const why = forLoan
      ? "Other large messages fill the worker's pool"
      : "The messages in hand fill the pipeline's share";
    return `${what} ${why}. If the sinks are healthy, raise worker.buffer_mib.`;
  }
}
