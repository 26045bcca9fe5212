// Copies into the parking place. The server makes each copy itself, so every field keeps its type and its bytes.
import type { AggregateOptions, Document } from 'mongodb';
import type { Parking } from '../source.ts';
import { type Id, literal } from './document.ts';
import { driver, UnsafeParking } from './driver.ts';
import { findExpiry } from './expiry.ts';
import { BY_ID, MAJORITY, type Store } from './store.ts';

/** With the rest of a note, this fits in the room that a claimable document has. */
const MOST_DETAIL = 2000;

type Leased = { _id: Id; queue: string; lease: string };

/** A copy has an `_id` of its own, since producers may use theirs again. It stays the same if the write is retried. */
const copyIds = new WeakMap<Leased, Id>();

export const ORIGIN = { id: { $ifNull: ['$millrace.id', '$_id'] }, parkedAt: '$$NOW' };

/** Stores what these stages make of the queue's documents. It looks each time, since an index can be added at any time. */
export async function mergeIntoParked(store: Store, stages: Document[], options: AggregateOptions = {}): Promise<void> {
  const into = store.parked.collectionName;
  const [expiry] = await findExpiry(store, store.parked);
  if (expiry) {
    throw new UnsafeParking(
      `In ${into}, the ${expiry.cause} would delete them, so they stay in the queue. ${expiry.fix}`,
    );
  }
  const merge = { $merge: { into, whenMatched: 'keepExisting' } };
  await store.messages.aggregate([...stages, merge], { ...MAJORITY, ...options }).toArray();
}

/** Resolves to the messages whose copies are stored. The others have been lost to another worker. */
export async function copyToParked(store: Store, batch: { leased: Leased; parking: Parking }[]): Promise<Set<Leased>> {
  const notes = batch.map(({ leased, parking: { reason, detail, sinks, storedIn } }) => {
    const copy = copyIds.get(leased) ?? new (driver().ObjectId)();
    copyIds.set(leased, copy);
    const lists = { ...(sinks.length > 0 && { sinks }), ...(storedIn && { storedIn }) };
    return { copy, note: { reason, detail: detail.slice(0, MOST_DETAIL), ...lists } };
  });
  const keys = batch.map(({ leased }) => [leased._id, leased.queue, leased.lease]);
  const place = { $indexOfArray: [literal(keys), ['$_id', '$queue', '$lease']] };
  const own = (field: 'copy' | 'note') => ({ $arrayElemAt: [literal(notes.map((each) => each[field])), place] });
  const stages = [
    { $match: { _id: { $in: batch.map(({ leased }) => leased._id) }, $expr: { $gte: [place, 0] } } },
    { $set: { _id: own('copy'), millrace: { $mergeObjects: [ORIGIN, own('note')] }, tries: { $add: ['$tries', -1] } } },
    { $unset: ['lease', 'visibleAt'] },
  ];
  await mergeIntoParked(store, stages, BY_ID);
  const found = await store.parked.distinct('_id', { _id: { $in: notes.map(({ copy }) => copy) } });
  const stored = new Set(found.map(String));
  return new Set(batch.map(({ leased }) => leased).filter((leased) => stored.has(String(copyIds.get(leased)))));
}
