// Takes a batch on lease, in three round trips: find candidates, mark those that are still free, read what was won.
// The marking checks again on the server, by the server's clock, and that is the only lock.
import type { Filter } from 'mongodb';
import { BsonDocument } from './bson-document.ts';
import { type Candidate, Choice, keyOf, type Room, readCandidate } from './choice.ts';
import { ClaimCoordinator, type KeyRange } from './claim-coordinator.ts';
import { DUE, endOfLease, IS_FREE, literal, NO_DATE, ORDINARY, type QueueDocument } from './document.ts';
import { BY_ID, type Refused, type Store } from './store.ts';

/** In the order in which they are served. In one query a missing `visibleAt` would sort first, and starve the rest. */
const TIERS: Filter<QueueDocument>[] = [
  DUE,
  { ...NO_DATE, priority: { $lt: ORDINARY } },
  { ...NO_DATE, priority: { $not: { $lt: ORDINARY } } },
];
const ORDER = { visibleAt: 1, priority: 1, _id: 1 } as const;
const SORT_KEY = ['$visibleAt', '$priority', '$_id'];
/** MongoDB merges up to 200 ranges of an index in order. Beyond that it sorts every document. */
const MOST_NAMES = 50;
/** A collision over fewer messages costs less than the coordinator's lock. */
const WORTH_A_LOCK = 16;

const outside = ({ first, last }: KeyRange) => ({
  $expr: { $or: [{ $lt: [SORT_KEY, literal(first)] }, { $gt: [SORT_KEY, literal(last)] }] },
});

interface Claim<Chosen> {
  /** In the order in which they were chosen. */
  won: Map<Chosen, BsonDocument>;
  refused: Refused<Chosen>[];
}

export class Claimer {
  readonly #store: Store;
  readonly #entry: string;
  readonly #coordinator: ClaimCoordinator;
  #backlog = false;
  #nextGroup = 0;

  constructor(store: Store, entry: string) {
    this.#store = store;
    this.#entry = entry;
    this.#coordinator = new ClaimCoordinator(store, entry);
  }

  /** Chooses, in order, from what is due and is not being claimed by another worker. */
  async choose(room: Room): Promise<Choice> {
    const names = await this.#store.names([this.#entry]);
    const others = this.#backlog ? await this.#coordinator.lock() : undefined;
    const groups = Math.ceil(names.length / MOST_NAMES);
    const choice = new Choice(room);
    for (let tried = 0; tried < groups && choice.isEmpty; tried++) {
      const group = names.slice((this.#nextGroup++ % groups) * MOST_NAMES).slice(0, MOST_NAMES);
      const queries = TIERS.map(async (tier, index) => {
        const query = `${index} ${groups > 1 ? group[0] : ''}`;
        const notTheirs = (others ?? []).filter((each) => each.query === query).map(outside);
        const filter = { $and: [{ queue: { $in: group } }, tier, ...notTheirs] };
        return { query, due: await this.#find(filter, room.count + room.skipped.count) };
      });
      for (const { query, due } of await Promise.all(queries)) choice.offer(query, due);
    }
    const many = choice.chosen.length >= WORTH_A_LOCK;
    if (others) await this.#coordinator.unlock(many ? choice.ranges : []);
    this.#backlog = many || Boolean(others?.length);
    return choice;
  }

  async #find(filter: Filter<QueueDocument>, limit: number): Promise<Candidate[]> {
    const { messages, index } = this.#store;
    const projection = { ...ORDER, queue: 1, bytes: { $bsonSize: '$$ROOT' } };
    const options = { projection, sort: ORDER, hint: index.name, limit, batchSize: limit + 1, raw: true };
    return (await messages.find<Uint8Array>(filter, options).toArray()).map(readCandidate);
  }

  async claim<Chosen extends Candidate>(chosen: Chosen[], lease: string): Promise<Claim<Chosen>> {
    const store = this.#store;
    const among = (some: Candidate[]) => ({
      _id: { $in: some.map((each) => each._id) },
      queue: { $in: [...new Set(some.map((each) => each.queue))] },
    });
    const tries = { $add: [{ $cond: [{ $isNumber: '$tries' }, '$tries', 0] }, 1] };
    const mark = { $set: { lease: literal(lease), visibleAt: endOfLease(store.config.lease_seconds), tries } };
    const refused = await store.update(chosen, (some) => [{ ...among(some), ...IS_FREE }], mark);
    const options = { ...BY_ID, raw: true, batchSize: chosen.length + 1 };
    const found = await store.messages.find<Uint8Array>({ ...among(chosen), lease }, options).toArray();
    const documents = new Map(found.map((raw) => new BsonDocument(raw)).map((each) => [keyOf(each), each]));
    const won = new Map<Chosen, BsonDocument>();
    for (const each of chosen) {
      const document = documents.get(each.key);
      // Two of the queries may have found it, and it is delivered once.
      if (document && documents.delete(each.key)) won.set(each, document);
    }
    return { won, refused };
  }
}
