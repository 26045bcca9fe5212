// Writes one partition's rows into one table, each once.
//
// Before an append, the journal gets a plan: "when this write stream has so many rows, the sink has come this far".
// BigQuery takes an append only at the stream's end, and only one is ever under way, so the stream has the rows of that
// plan or lacks them, and nothing else is possible. Finalizing it tells which, and shuts out whoever was appending:
//
//   save the plan ─► append ─┬─ accepted ─► the next plan
//                            ├─ refused ──► park, and plan again at the same offset
//                            └─ in doubt ─► send the same again, or else finalize and count, as a new owner does
//
// Nothing is ever written twice to be compared, so a transform need not give the same outputs each time.
//
// A replay is an append like any other. Its plan moves no offset, and says instead which parked messages it writes.
import type { Clock } from '../../clock.ts';
import { MillraceError } from '../../errors.ts';
import type { Message } from '../../message.ts';
import type { Committer, Journal, Offset, ParkedRecord, PendingAppend } from '../../sources/checkpoint.ts';
import { ignore, unlessAborted } from '../../waiting.ts';
import { failedAttempt, type Outcome, type Retry } from '../sink.ts';
import { ParkedOffsets } from './parked-offsets.ts';
import { Patience } from './patience.ts';

/** BigQuery forgets a write stream after three days without traffic. */
const IDLE_MS = 86_400_000;
/** How long a batch waits for a message in its midst to be parked, before the part ahead of that message goes alone. */
const PARKING_MS = 20;
/** Of parked offsets. They take a few bytes each, in every checkpoint. */
const MANY_RANGES = 200;

export interface Appended {
  outcome: Outcome;
  /** The rows may have been stored, or may yet be. */
  inDoubt: boolean;
  /** The write stream takes no more rows. */
  closed: boolean;
  /** No request was sent, as while rows wait for a column. The outcome then says nothing of the write stream. */
  isUntried?: boolean;
}

/** Committed streams. An append lands whole or not at all, and only at the stream's end. Only an error of ours rejects. */
export interface WriteStreams {
  create(): Promise<string | Retry>;
  /** One row for each message. Rows that are at this offset already count as accepted. */
  append(stream: string, offset: number, messages: readonly Message[]): Promise<Appended>;
  /** Stops all further appends, and counts the rows. `lost` means that the count can no longer be had. */
  finalize(stream: string): Promise<number | Retry | 'lost'>;
  /** This process will not append to it again. */
  release(stream: string): void;
  close(): Promise<void>;
}

export interface Row {
  readonly message: Message;
  /** Just after the message that it was made from. */
  readonly mark: Offset;
}

export class ExactlyOnce implements Committer {
  readonly #journal: Journal;
  readonly #streams: WriteStreams;
  readonly #clock: Clock;
  readonly #sink: string;
  /** Messages that will have no row. No plan may pass one until it is safely parked. */
  readonly #parking = new Map<Offset, Promise<unknown>>();
  readonly #parked: ParkedOffsets;
  readonly #patience: Patience;
  #done: Offset;
  /** The furthest that any plan has reached. */
  #planned = 0;
  /** For each row of the latest plan, its message. */
  #sent: readonly Offset[] = [];
  /** Its rows may or may not be stored. */
  #doubt: PendingAppend | undefined;
  #open: { name: string; rows: number; usedAt: number } | undefined;
  #turn: Promise<unknown> = Promise.resolve();

  /** Finds out how far the last owner came. */
  static async takeOver(sink: string, journal: Journal, streams: WriteStreams, clock: Clock): Promise<ExactlyOnce> {
    const committer = new ExactlyOnce(sink, journal, streams, clock);
    const failure = await committer.#settleDoubt();
    if (failure) throw new MillraceError('sink_failed', `${failure.problem}. ${failure.fix ?? 'Trying again.'}`);
    // These are read from the stream again, so the copies that the last owner made of them count for nothing.
    committer.#parked.delete(committer.#done.next, Number.MAX_SAFE_INTEGER);
    return committer;
  }

  private constructor(sink: string, journal: Journal, streams: WriteStreams, clock: Clock) {
    const { plan, parked: _, ...done } = journal.checkpoint;
    [this.#sink, this.#journal, this.#streams, this.#clock] = [sink, journal, streams, clock];
    [this.#done, this.#doubt] = [done, plan];
    [this.#parked, this.#patience] = [new ParkedOffsets(journal.checkpoint), new Patience(clock)];
    journal.ended.addEventListener('abort', () => this.#leave());
  }

  get parked(): ParkedRecord {
    const parked = this.#parked;
    return {
      has: (offset) => parked.has(offset),
      get isLarge() {
        return parked.ranges > MANY_RANGES;
      },
      forget: () => parked.add(0, this.#done.next),
    };
  }

  /**
   * The message has no row, and is about to be parked. That must wait for the promise, if there is one: a table that was
   * not given the message may have passed it, and a replay may yet be routed to that table.
   */
  willPark({ next }: Offset, isReadFor = true): Promise<void> | undefined {
    const isPassed = next <= Math.max(this.#planned, this.#done.next);
    if (isPassed || isReadFor) this.#parked.add(next - 1);
    if (!isPassed) return undefined;
    const saved = this.#inTurn(async () => (this.#isParkedSaved ? undefined : this.#save(this.#doubt)));
    // A journal that fails has ended, and the message is revoked with it.
    return unlessAborted(this.#journal.ended, saved.catch(ignore));
  }

  /** `parked` never resolves unless the parked copy is confirmed. */
  awaitParking(mark: Offset, parked: Promise<unknown>): void {
    this.#parking.set(
      mark,
      parked.then(() => this.#parking.delete(mark)),
    );
  }

  /** Set while a message ahead of this one has yet to be parked. It resolves when the row can go, or never will. */
  blocker({ next }: Offset): Promise<unknown> | undefined {
    const ahead = [...this.#parking].flatMap(([mark, parked]) => (mark.next < next ? parked : []));
    const { ended } = this.#journal;
    return ahead.length > 0 && !ended.aborted ? unlessAborted(ended, Promise.all(ahead)) : undefined;
  }

  /** The rows are in order, and have all those of each of their messages. Undefined if the partition has been lost. */
  async write(rows: readonly Row[]): Promise<Outcome | undefined> {
    const { ended } = this.#journal;
    const [first, last] = [rows[0]?.mark ?? this.#done, rows.at(-1)?.mark ?? this.#done];
    await this.blocker(first);
    // A message is parked when all sinks have answered, and another table may be waiting for these rows' own answer.
    const inTheMidst = this.blocker(last);
    if (inTheMidst) await this.#clock.within(PARKING_MS, inTheMidst);
    const parking = [...this.#parking.keys()].reduce((least, { next }) => Math.min(least, next), Infinity);
    if (parking >= last.next || ended.aborted) return this.#appendInTurn(rows, false);
    const at = rows.findIndex(({ mark }) => mark.next > parking);
    return at > 0 ? { kind: 'split', at } : this.write(rows);
  }

  /** The same, for replayed messages in any order. One that the table does not lack is accepted, and not written. */
  replay(rows: readonly Row[]): Promise<Outcome | undefined> {
    return this.#appendInTurn(rows, true);
  }

  advance(mark: Offset): Promise<void> {
    return this.#inTurn(async () => {
      if (this.#doubt) return;
      if (mark.next > this.#done.next) this.#done = mark;
      const { next, plan } = this.#journal.checkpoint;
      if (plan || next < this.#done.next || !this.#isParkedSaved) await this.#save();
    });
  }

  get #isParkedSaved(): boolean {
    return this.#journal.checkpoint.parked?.offsets === this.#parked.toStored(0).offsets;
  }

  #save(plan?: PendingAppend): Promise<void> {
    const done = this.#done;
    this.#planned = Math.max(this.#planned, (plan?.mark ?? done).next);
    return this.#journal.save({
      ...done,
      parked: this.#parked.toStored(plan?.mark.next ?? done.next),
      ...(plan && { plan }),
    });
  }

  #appendInTurn(rows: readonly Row[], isReplay: boolean): Promise<Outcome | undefined> {
    const appended = this.#inTurn(() => this.#append(rows, isReplay));
    return appended.catch((error) => (this.#journal.ended.aborted ? undefined : Promise.reject(error)));
  }

  /** Those that the table does not have. Of two copies of one replayed message, that is only the first. */
  #lacking(rows: readonly Row[], isReplay: boolean): Row[] {
    const { next } = this.#done;
    if (!isReplay) return rows.filter(({ mark }) => mark.next > next);
    const firsts = new Map(rows.toReversed().map(({ mark }) => [mark.next, mark]));
    return rows.filter(
      ({ mark }) => mark.next <= next && this.#parked.has(mark.next - 1) && firsts.get(mark.next) === mark,
    );
  }

  async #append(all: readonly Row[], isReplay: boolean): Promise<Outcome> {
    this.#journal.ended.throwIfAborted();
    const doubt = this.#doubt;
    let rows = this.#lacking(all, isReplay);
    const isSame =
      doubt &&
      this.#open &&
      rows.length === this.#sent.length &&
      rows.every((row, index) => row.mark === this.#sent[index]);
    const failure = isSame ? undefined : await this.#settleDoubt();
    if (failure) return failure;
    if (doubt && !isSame) rows = this.#lacking(all, isReplay);
    const last = rows.at(-1)?.mark;
    if (!last) return { kind: 'accepted', isUnsent: true };

    const now = this.#clock.now();
    if (!isSame && this.#open && now - this.#open.usedAt > IDLE_MS) this.#leave();
    if (!this.#open) {
      const name = await this.#streams.create();
      if (typeof name !== 'string') return name;
      this.#open = { name, rows: 0, usedAt: now };
    }
    const open = this.#open;
    const marks = rows.map(({ mark }) => mark);
    const effect = isReplay
      ? { mark: this.#done, replayed: [...new Set(marks)].map(({ next }) => next - 1) }
      : { mark: last };
    const plan = { writeStream: open.name, from: open.rows, to: open.rows + rows.length, ...effect };
    if (!isSame) await this.#save(plan);
    [this.#doubt, this.#sent] = [plan, marks];
    const { outcome, inDoubt, closed, isUntried } = await this.#streams
      .append(
        open.name,
        open.rows,
        rows.map(({ message }) => message),
      )
      .catch((error): Appended => ({ outcome: failedAttempt(error, this.#sink), inDoubt: true, closed: false }));
    const isWaiting = isUntried && outcome.kind === 'retry' && !outcome.suspicion;
    const keepsFailing = !isWaiting && this.#patience.runsOut(outcome);
    if (outcome.kind === 'accepted') {
      this.#landed(plan);
      [open.rows, open.usedAt, this.#doubt] = [plan.to, now, undefined];
      return outcome;
    }
    if (closed || keepsFailing) this.#leave();
    if (!inDoubt && !isSame) this.#doubt = undefined;
    else if (outcome.kind === 'retry' && outcome.suspicion && last === rows[0]?.mark) {
      const { suspicion, ...failure } = outcome;
      // Finalizing may hang as the append did, so a first timeout is reported at once, and blames no message.
      if (suspicion.odds === 'unlikely' && this.#patience.isFirstFailure) return failure;
      // This one message may be parked for the failure, which is right only once it is certain to have no row.
      const unsettled = await this.#settleDoubt();
      if (unsettled || this.#lacking(rows, isReplay).length === 0) return unsettled ?? { kind: 'accepted' };
    } else if (outcome.kind !== 'retry') {
      // An earlier attempt may have stored what this one refuses, and a stored message must not be parked.
      this.#leave();
      return this.#append(all, isReplay);
    }
    if (outcome.kind !== 'refused') return outcome;
    // They count only the rows that were sent.
    const refusals = outcome.refusals.map((refusal) => ({
      ...refusal,
      index: all.indexOf(rows[refusal.index] as Row),
    }));
    return { kind: 'refused', refusals };
  }

  async #settleDoubt(): Promise<Retry | undefined> {
    const plan = this.#doubt;
    if (!plan) return undefined;
    this.#leave();
    const rows = await this.#streams.finalize(plan.writeStream);
    if (typeof rows === 'object') return rows;
    if (rows !== plan.from && rows !== plan.to) {
      const why =
        rows === 'lost'
          ? 'BigQuery no longer counts its write stream'
          : 'its write stream has rows that no plan explains';
      const what = plan.replayed
        ? 'the last messages that were replayed'
        : `offsets ${this.#done.next} to ${plan.mark.next - 1}`;
      const error = new MillraceError(
        'position_unknown',
        `It cannot be told whether ${this.#sink} has ${what}, since ${why}. ` +
          `Nothing is written until you run \`millrace rewind --sink ${this.#sink} --to table\` with this --partition.`,
      );
      this.#journal.end(error);
      throw error;
    }
    if (rows === plan.to) this.#landed(plan);
    await this.#save();
    this.#doubt = undefined;
    return undefined;
  }

  #landed({ mark, replayed = [] }: PendingAppend): void {
    this.#done = mark;
    for (const offset of replayed) this.#parked.delete(offset);
  }

  #leave(): void {
    if (this.#open) this.#streams.release(this.#open.name);
    this.#open = undefined;
  }

  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    const done = this.#turn.then(work);
    this.#turn = done.catch(ignore);
    return done;
  }
}
