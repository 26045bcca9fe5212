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
import type { Clock } from '../../clock.ts';
import { MillraceError } from '../../errors.ts';
import type { Message } from '../../message.ts';
import type { Committer, Journal, Offset, PendingAppend } from '../../sources/checkpoint.ts';
import { ignore, unlessAborted } from '../../waiting.ts';
import { failedAttempt, type Outcome, type Retry } from '../sink.ts';

/** BigQuery forgets a write stream after three days without traffic. */
const IDLE_MS = 86_400_000;
/** How long a batch waits for a message in its midst to be parked, before the part ahead of that message goes alone. */
const PARKING_MS = 500;

export interface Appended {
  outcome: Outcome;
  /** The rows may have been stored, or may yet be. */
  inDoubt: boolean;
  /** The write stream takes no more rows. */
  closed: boolean;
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
  #done: Offset;
  /** Its rows may or may not be stored. */
  #doubt: PendingAppend | undefined;
  #open: { name: string; rows: number; usedAt: number } | undefined;
  #turn: Promise<unknown> = Promise.resolve();

  /** Finds out how far the last owner came. */
  static async takeOver(sink: string, journal: Journal, streams: WriteStreams, clock: Clock): Promise<ExactlyOnce> {
    const committer = new ExactlyOnce(sink, journal, streams, clock);
    const failure = await committer.#settleDoubt();
    if (failure) throw new MillraceError('sink_failed', `${failure.problem}. ${failure.fix ?? 'Trying again.'}`);
    return committer;
  }

  private constructor(sink: string, journal: Journal, streams: WriteStreams, clock: Clock) {
    const { plan, ...done } = journal.checkpoint;
    [this.#sink, this.#journal, this.#streams, this.#clock] = [sink, journal, streams, clock];
    [this.#done, this.#doubt] = [done, plan];
    journal.ended.addEventListener('abort', () => this.#leave());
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
    if (inTheMidst && !(await this.#clock.within(PARKING_MS, inTheMidst)) && !ended.aborted) return { kind: 'split' };
    return this.#inTurn(() => this.#append(rows)).catch((error) => (ended.aborted ? undefined : Promise.reject(error)));
  }

  advance(mark: Offset): Promise<void> {
    return this.#inTurn(async () => {
      if (this.#doubt) return;
      if (mark.next > this.#done.next) this.#done = mark;
      const { next, plan } = this.#journal.checkpoint;
      if (plan || next < this.#done.next) await this.#journal.save(this.#done);
    });
  }

  async #append(all: readonly Row[]): Promise<Outcome> {
    this.#journal.ended.throwIfAborted();
    const doubt = this.#doubt;
    const isSame = doubt && this.#open && doubt.mark === all.at(-1)?.mark && doubt.to - doubt.from === all.length;
    const failure = isSame ? undefined : await this.#settleDoubt();
    if (failure) return failure;
    const rows = all.filter(({ mark }) => mark.next > this.#done.next);
    const mark = rows.at(-1)?.mark;
    if (!mark) return { kind: 'accepted' };

    const now = this.#clock.now();
    if (!isSame && this.#open && now - this.#open.usedAt > IDLE_MS) this.#leave();
    if (!this.#open) {
      const name = await this.#streams.create();
      if (typeof name !== 'string') return name;
      this.#open = { name, rows: 0, usedAt: now };
    }
    const open = this.#open;
    const plan = { writeStream: open.name, from: open.rows, to: open.rows + rows.length, mark };
    if (!isSame) await this.#journal.save({ ...this.#done, plan });
    this.#doubt = plan;
    const { outcome, inDoubt, closed } = await this.#streams
      .append(
        open.name,
        open.rows,
        rows.map(({ message }) => message),
      )
      .catch((error) => ({ outcome: failedAttempt(error, this.#sink), inDoubt: true, closed: false }));
    if (outcome.kind === 'accepted') {
      [open.rows, open.usedAt, this.#done, this.#doubt] = [plan.to, now, mark, undefined];
      return outcome;
    }
    if (closed) this.#leave();
    if (!inDoubt && !isSame) this.#doubt = undefined;
    else if (outcome.kind === 'retry' && outcome.suspicion && mark === rows[0]?.mark) {
      // This one message may be parked for the failure, which is right only once it is certain to have no row.
      const unsettled = await this.#settleDoubt();
      if (unsettled || this.#done === mark) return unsettled ?? { kind: 'accepted' };
    } else if (outcome.kind !== 'retry') {
      // An earlier attempt may have stored what this one refuses, and a stored message must not be parked.
      this.#leave();
      return this.#append(all);
    }
    // The refusals count from the first row that was sent.
    return outcome.kind === 'refused' && rows.length < all.length ? { kind: 'split' } : outcome;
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
      const error = new MillraceError(
        'position_unknown',
        `It cannot be told whether ${this.#sink} has offsets ${this.#done.next} to ${plan.mark.next - 1}, since ${why}. ` +
          `Nothing is written until you run \`millrace rewind --sink ${this.#sink} --to table\` with this --partition.`,
      );
      this.#journal.end(error);
      throw error;
    }
    if (rows === plan.to) this.#done = plan.mark;
    await this.#journal.save(this.#done);
    this.#doubt = undefined;
    return undefined;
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
