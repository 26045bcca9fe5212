// Chooses which of the due messages to claim next. Memory is reserved for each, so nothing is claimed that cannot be held.
import { type Account, MESSAGE_BYTES } from '../../pipeline/budget.ts';
import type { Release } from '../../pipeline/semaphore.ts';
import { BsonDocument } from './bson-document.ts';
import type { KeyRange } from './claim-coordinator.ts';
import { type Id, MOST_CLAIMABLE_BYTES } from './document.ts';

/** A claim is read in one piece, and held as BSON until each of its documents has become a message. */
const MOST_CLAIM_BYTES = 8 * 2 ** 20;

export interface Candidate {
  _id: Id;
  queue: string;
  /** See `keyOf`. */
  key: string;
  bytes: number;
  visibleAt: unknown;
  priority: unknown;
  /** Its `_id` or its `queue` has a value that the driver cannot write, so no filter of ours can match it. */
  unmatchable: boolean;
}

export interface Reserved extends Candidate {
  memory: Release[];
}

export interface Room {
  count: number;
  memory: Pick<Account, 'share' | 'tryTake'>;
  /** Documents that stay at the head of the queue, neither claimed nor parked. A query has to read past them. */
  skipped: { readonly count: number; has(candidate: Candidate): boolean };
  /** Of messages that have proved far larger than their documents, by `keyOf`. */
  knownSizes: ReadonlyMap<string, number>;
}

/** Identifies a document. Some shard keys let two queues have the same `_id`. */
export const keyOf = (document: BsonDocument) => document.fingerprint('queue') + document.fingerprint('_id');

export function readCandidate(raw: Uint8Array): Candidate {
  const document = new BsonDocument(raw);
  return {
    _id: document.get('_id') as Id,
    queue: document.get('queue') as string,
    // Before any other field is read.
    unmatchable: document.inexact,
    key: keyOf(document),
    bytes: Number(document.get('bytes')),
    visibleAt: document.get('visibleAt') ?? null,
    priority: document.get('priority') ?? null,
  };
}

/** What it costs to hold the message. */
export const costOf = ({ bytes }: Candidate): number => MESSAGE_BYTES + bytes;

export function releaseMemory({ memory }: Pick<Reserved, 'memory'>): void {
  for (const release of memory.splice(0)) release();
}

const sortKey = ({ visibleAt, priority, _id }: Candidate) => [visibleAt, priority, _id];

export class Choice {
  readonly chosen: Reserved[] = [];
  readonly unclaimable: Candidate[] = [];
  readonly ranges: KeyRange[] = [];
  /** The next message, if there was no memory for it. */
  next: Candidate | undefined;
  /** The first that needs a loan. It is claimed apart, so that its wait keeps out none of those behind it. */
  large: Candidate | undefined;
  /** It ended at a limit, so more may be due. */
  full = false;
  readonly #room: Room;
  #bytes = 0;

  constructor(room: Room) {
    this.#room = room;
  }

  /** Nothing is due, as far as has been seen. */
  get isEmpty(): boolean {
    return this.chosen.length === 0 && !this.full && this.unclaimable.length <= this.#room.skipped.count;
  }

  offer(query: string, due: Candidate[]): void {
    const from = this.chosen.length;
    for (const each of due) {
      if (this.full) break;
      if (each.unmatchable || each.bytes > MOST_CLAIMABLE_BYTES || this.#room.skipped.has(each)) {
        this.unclaimable.push(each);
      } else this.#reserve(each);
    }
    const [first, last] = [this.chosen[from], this.chosen.at(-1)];
    if (first && last) this.ranges.push({ query, first: sortKey(first), last: sortKey(last) });
  }

  #reserve(candidate: Candidate): void {
    const { memory, count, knownSizes } = this.#room;
    candidate.bytes = knownSizes.get(candidate.key) ?? candidate.bytes;
    if (costOf(candidate) > memory.share) this.large ??= candidate;
    else {
      const release = memory.tryTake(costOf(candidate));
      if (release) this.chosen.push({ ...candidate, memory: [release] });
      else this.next = candidate;
      this.#bytes += candidate.bytes;
    }
    const taken = this.chosen.length + (this.large ? 1 : 0);
    this.full = this.next !== undefined || taken >= count || this.#bytes >= MOST_CLAIM_BYTES;
  }
}
