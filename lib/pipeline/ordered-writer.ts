import { backoffMs } from '../backoff.ts';
import type { Timer } from '../clock.ts';
import type { Outcome, Refusal, Retry } from '../sinks/sink.ts';
import { Blame } from './blame.ts';
import {
  failedAttempt,
  HURRIED_BACKOFF_MS,
  METADATA_BYTES,
  type SinkWriterParts,
  type Writable,
} from './sink-writer.ts';

/** Under the hundred calls that one socket to Google carries at a time. */
const MAX_IN_FLIGHT = 64;
/** Larger than for other writes, since a lane moves one batch in each round trip. */
const MAX_BATCH_BYTES = 2_000_000;
const LINGER_MS = 5;
/** A batch that fails for no clear reason is sent this often as it is, before its messages are suspected. */
const SAME_ATTEMPTS = 3;

const TAKEN_BACK = { reason: 'taken_back', detail: 'It is not parked, since it will come again.' };

export interface OrderedWriterParts<Key, Item> extends SinkWriterParts<Item> {
  /** Undefined if the items are no longer this process's to write. */
  write(key: Key, items: readonly Item[]): Promise<Outcome | undefined>;
  /** Items of one unit are added one after the other, and are written or refused together. */
  unitOf(item: Item): unknown;
  /** What the lane must wait for before this item can go. Meanwhile it holds no slot, and is not the probe. */
  blocker?(key: Key, item: Item): Promise<unknown> | undefined;
}

interface Lane<Key, Item> {
  readonly key: Key;
  items: Item[];
  /** The most items in the next batch. */
  limit: number;
  failures: number;
}

/**
 * Gets items into one sink in the order in which they were added, for each key. A key is a lane with one batch under
 * way at most, and a batch that fails stays at its head. Lanes take turns, so that one cannot hold up another.
 *
 * A failure pauses all lanes, and one then probes. A batch that may have failed because of one message is halved until
 * that one is alone, and `Blame` decides.
 */
export class OrderedWriter<Key, Item extends Writable> {
  problem: string | undefined;
  readonly #parts: OrderedWriterParts<Key, Item>;
  readonly #blame: Blame<Item>;
  readonly #lanes = new Map<Key, Lane<Key, Item>>();
  /** Those with items and no batch under way, longest waiting first. */
  readonly #ready = new Set<Lane<Key, Item>>();
  #held = 0;
  #inFlight = 0;
  #round = 0;
  #failures = 0;
  #probing = false;
  #timer: Timer | undefined;
  #hurried = false;
  #closed = false;

  constructor(parts: OrderedWriterParts<Key, Item>) {
    this.#parts = parts;
    this.#blame = new Blame(parts.clock);
  }

  add(key: Key, item: Item): void {
    this.#held++;
    const lane = this.#lanes.get(key);
    if (lane) return void lane.items.push(item);
    const opened = { key, items: [item], limit: this.#parts.sink.maxMessages, failures: 0 };
    this.#lanes.set(key, opened);
    this.#ready.add(opened);
    this.#sendAfter(LINGER_MS);
  }

  hurry(): void {
    this.#hurried = true;
    this.#pause(0);
  }

  close(): void {
    this.#closed = true;
    this.#timer?.cancel();
  }

  #sendAfter(ms: number): void {
    this.#timer ??= this.#parts.clock.after(ms, () => {
      this.#timer = undefined;
      this.#send();
    });
  }

  #pause(ms: number): void {
    this.#timer?.cancel();
    this.#timer = undefined;
    this.#sendAfter(ms);
  }

  #send(): void {
    for (const lane of this.#ready) {
      if (this.#closed || this.#probing || this.#inFlight >= MAX_IN_FLIGHT) return;
      this.#ready.delete(lane);
      if (!this.#mayWrite(lane)) continue;
      this.#probing = this.#failures > 0;
      void this.#write(lane);
    }
  }

  #mayWrite(lane: Lane<Key, Item>): boolean {
    // They will come again in their order, and a lane that fails would keep their queue from being read.
    if (lane.items[0]?.isRevoked())
      this.#refuse(
        lane,
        lane.items.filter((item) => item.isRevoked()),
        TAKEN_BACK,
      );
    const [first] = lane.items;
    if (!first) {
      this.#lanes.delete(lane.key);
      if (this.#held === 0) this.#recover();
      return false;
    }
    const blocker = this.#parts.blocker?.(lane.key, first);
    void blocker?.then(() => {
      this.#ready.add(lane);
      if (!this.#closed) this.#sendAfter(0);
    });
    return !blocker;
  }

  #recover(): void {
    if (this.problem) this.#parts.emit({ type: 'sink-recovered', sink: this.#parts.sink.name });
    [this.#failures, this.problem] = [0, undefined];
  }

  #nextBatch({ items, limit }: Lane<Key, Item>): { batch: Item[]; bytes: number } {
    const { unitOf, memory } = this.#parts;
    const most = Math.min(MAX_BATCH_BYTES, memory.share / 4);
    const batch: Item[] = [];
    let [bytes, unit] = [0, undefined as unknown];
    for (const item of items) {
      const size = item.message.body.length + METADATA_BYTES;
      if (unitOf(item) !== unit && batch.length > 0 && (batch.length >= limit || bytes + size > most)) break;
      unit = unitOf(item);
      batch.push(item);
      bytes += size;
    }
    return { batch, bytes };
  }

  async #write(lane: Lane<Key, Item>): Promise<void> {
    const { memory, sink, write } = this.#parts;
    const { batch, bytes } = this.#nextBatch(lane);
    const round = this.#round;
    this.#inFlight++;
    const release = memory.tryTake(bytes) ?? (await memory.take(bytes));
    const number = this.#blame.begin();
    const outcome = await write(lane.key, batch).catch((error) => failedAttempt(error, sink.name));
    release();
    this.#inFlight--;
    if (this.#closed) return;
    const current = round === this.#round;
    if (current) this.#probing = false;

    if (!outcome) this.#refuse(lane, lane.items, TAKEN_BACK);
    else if (outcome.kind === 'accepted') {
      this.#blame.accepted(number, batch);
      lane.items = lane.items.slice(batch.length);
      lane.limit = Math.min(sink.maxMessages, 2 * lane.limit);
      lane.failures = 0;
      this.#held -= batch.length;
      this.#parts.accepted(batch);
    } else if (outcome.kind === 'refused') {
      for (const { index, ...refusal } of outcome.refusals) this.#refuse(lane, batch.slice(index, index + 1), refusal);
    } else if (outcome.kind === 'retry') this.#retry(lane, batch, outcome, current);
    else if (!this.#halve(lane, batch)) {
      this.#refuse(lane, batch, {
        reason: 'too_large',
        detail: 'Its rows must go in one request, and are too large for one.',
      });
    }

    if ((current && outcome?.kind === 'accepted') || this.#held === 0) this.#recover();
    if (lane.items.length > 0) this.#ready.add(lane);
    else this.#lanes.delete(lane.key);
    // Lanes that queue for a slot have lingered already.
    if (!this.#timer && (this.#ready.size > 1 || lane.items.length >= Math.min(100, lane.limit))) this.#send();
    else if (this.#ready.size > 0) this.#sendAfter(LINGER_MS);
  }

  /** False if the batch is one unit. */
  #halve(lane: Lane<Key, Item>, batch: Item[]): boolean {
    const { unitOf } = this.#parts;
    const last = batch.findIndex((item) => batch.slice(-1).some((end) => unitOf(end) === unitOf(item)));
    lane.limit = Math.max(1, Math.min(last, Math.ceil(batch.length / 2)));
    return last > 0;
  }

  #retry(lane: Lane<Key, Item>, batch: Item[], failure: Retry, current: boolean): void {
    const { suspicion, problem, fix, details } = failure;
    const [first] = batch;
    const isRefusal = suspicion !== undefined && suspicion.odds !== 'unlikely';
    lane.limit = batch.length;
    if (suspicion && first && (isRefusal || ++lane.failures >= SAME_ATTEMPTS)) {
      this.#blame.suspect(batch);
      const halved = this.#halve(lane, batch);
      if (halved && isRefusal) return;
      if (!halved && this.#blame.isCulprit(first, suspicion)) {
        this.#refuse(lane, batch, suspicion);
        return;
      }
    }
    if (current) {
      this.#round++;
      this.#failures++;
      this.#pause(Math.min(backoffMs(this.#failures), this.#hurried ? HURRIED_BACKOFF_MS : Infinity));
      if (!isRefusal || this.#failures >= SAME_ATTEMPTS) this.problem = problem;
    }
    const failing = !isRefusal || this.problem !== undefined;
    const sink = this.#parts.sink.name;
    this.#parts.emit({ type: 'write-failed', sink, held: this.#held, failing, failure: { problem, fix, details } });
  }

  #refuse(lane: Lane<Key, Item>, some: readonly Item[], refusal: Omit<Refusal, 'index'>): void {
    const { unitOf, refused } = this.#parts;
    const units = new Set(some.map(unitOf));
    const gone = lane.items.filter((item) => units.has(unitOf(item)));
    lane.items = lane.items.filter((item) => !units.has(unitOf(item)));
    this.#held -= gone.length;
    for (const item of gone) refused(item, refusal);
  }
}
