// The ways in which a collection deletes documents by itself.
import { indexesOf } from './claim-index.ts';
import { recover, UNAUTHORIZED } from './driver.ts';
import type { Store } from './store.ts';

interface Expiry {
  /** The subject of a sentence. */
  cause: string;
  fix: string;
}

/** As a line for mongosh. */
const onDatabase = ({ dbName }: Store['messages']) => `db.getSiblingDB(${JSON.stringify(dbName)})`;
export const onCollection = (place: Store['messages']) =>
  `${onDatabase(place)}.getCollection(${JSON.stringify(place.collectionName)})`;

/** Those that the user is allowed to see. */
export async function findExpiry(store: Store, place: Store['messages']): Promise<Expiry[]> {
  const [described, indexes] = await Promise.all([
    store.describe(place).catch(recover(UNAUTHORIZED, null)),
    indexesOf(place).catch(recover(UNAUTHORIZED, [])),
  ]);
  const found = indexes
    .filter((index) => index.expireAfterSeconds !== undefined && !index.clustered)
    .map(({ name }) => ({
      cause: `TTL index ${name}`,
      fix: `Turn off kombu's ttl option if that created it, and run in mongosh: ${onCollection(place)}.dropIndex(${JSON.stringify(name)})`,
    }));
  if (described?.options?.capped) {
    found.push({ cause: 'size limit of a capped collection', fix: 'Use an ordinary collection.' });
  }
  // A clustered collection has its expiry as an option, and not as an index that could be dropped.
  if (described?.options?.expireAfterSeconds !== undefined) {
    const command = `{collMod: ${JSON.stringify(place.collectionName)}, expireAfterSeconds: "off"}`;
    found.push({
      cause: 'option expireAfterSeconds',
      fix: `Run in mongosh: ${onDatabase(place)}.runCommand(${command})`,
    });
  }
  return found;
}
