// What would stop delivery from a collection, or lose messages in it.
import type { Document } from 'mongodb';
import { about, type Finding } from '../../config/findings.ts';
import { isPattern } from '../../pipeline/routing-keys.ts';
import { indexesOf } from './claim-index.ts';
import { INDEX, INDEX_NAME } from './document.ts';
import { explain, VALIDATOR_FIX } from './driver.ts';
import { findExpiry, onCollection } from './expiry.ts';
import { jsonText } from './json.ts';
import type { Store } from './store.ts';

const DEADLINE_MS = 8000;
const LOOK = { maxTimeMS: 3000 };
const WRITES = ['find', 'insert', 'update', 'remove'];
/** A claim changes these, which MongoDB allows in a shard key only one document at a time. */
const CHANGING = ['visibleAt', 'lease', 'tries'];

const server = about('MongoDB');

export async function checkStore(store: Store): Promise<Finding[]> {
  try {
    await store.clock.deadline(DEADLINE_MS, () => store.hello());
  } catch (error) {
    return [server.error(explain(error))];
  }
  const parts = {
    permissions,
    collection,
    indexes: () => expiry(store, store.messages, 'deletes messages that have not been delivered, even leased ones'),
    'indexes of the parking place': () =>
      expiry(store, store.parked, 'deletes parked messages, so workers hold them instead'),
    'order of claims': order,
    queues: contents,
    ...(store.topology === 'sharded cluster' && { sharding }),
  };
  const findings = Object.entries(parts).map(([name, part]) =>
    store.clock
      .deadline(DEADLINE_MS, () => part(store))
      .catch((error) => [server.warning(`Could not check the ${name}. ${explain(error)}`)]),
  );
  return [...durability(store), ...(await Promise.all(findings)).flat()];
}

function* durability({ config, topology }: Store): Generator<Finding> {
  if (topology === 'standalone') {
    yield server.warning(
      'This is a standalone server, so it has the only copy, and workers poll.',
      'Run it as a replica set.',
    );
  } else {
    yield server.ok(`Connected to a ${topology}.`);
  }
  if (config.write_concern !== 'majority') {
    yield server.warning(
      `With write_concern ${config.write_concern}, a failover can lose what \`millrace send\` stored, and repeat deliveries.`,
      'Remove write_concern, to wait for a majority.',
    );
  }
}

async function permissions({ db, messages, parked, workers }: Store): Promise<Finding[]> {
  const { authInfo } = await db.command({ connectionStatus: 1, showPrivileges: true });
  const grants: Document[] = authInfo.authenticatedUserPrivileges ?? [];
  const fix = `Log in as a user with the role readWrite on ${db.databaseName}.`;
  if (authInfo.authenticatedUsers.length === 0) {
    const needsLogin = await messages.findOne({ _id: {} }, LOOK).then(
      () => false,
      () => true,
    );
    return needsLogin ? [server.error('The server needs a login, and the URL has none.', fix)] : [];
  }
  return [messages, parked, workers].flatMap(({ collectionName: name }) => {
    const covers = ({ resource }: Document) =>
      resource.anyResource || (['', db.databaseName].includes(resource.db) && ['', name].includes(resource.collection));
    const allowed = grants.filter(covers).flatMap(({ actions }) => actions);
    const needed = name === messages.collectionName ? [...WRITES, 'listIndexes'] : WRITES;
    const lacking = needed.filter((action) => !allowed.includes(action) && !allowed.includes('anyAction'));
    return lacking.length > 0
      ? [about(`collection ${name}`).error(`The user may not ${lacking.join(', ')}.`, fix)]
      : [];
  });
}

async function collection(store: Store): Promise<Finding[]> {
  const { db, messages } = store;
  const say = about(`collection ${messages.collectionName}`);
  const found = await store.describe();
  if (!found) {
    const message = `It is not in the database ${db.databaseName} yet. A worker or a producer will create it.`;
    return [say.warning(message, 'If producers already write to it, check database and collection.')];
  }
  if (found.type !== 'collection') return [say.error(`It is a ${found.type}.`, 'Use an ordinary collection.')];
  const create = `${onCollection(messages)}.createIndex(${JSON.stringify(INDEX)}, {name: "${INDEX_NAME}"})`;
  const fix = (await indexesOf(messages)).some(({ name }) => name === INDEX_NAME)
    ? `The index ${INDEX_NAME} is hidden, different or still being built. Unless it is being built, drop it and run in mongosh:`
    : 'The first worker creates it, or run in mongosh:';
  return [
    (await store.index.find())
      ? say.ok('It has the index that claims need.')
      : say.warning('It lacks the index that claims need.', `${fix} ${create}`),
    ...(found.options?.validator ? [say.warning('It has a validator.', VALIDATOR_FIX)] : []),
  ];
}

/** An index that has once held a list in a field cannot sort by that field again, even after the document has gone. */
async function order(store: Store): Promise<Finding[]> {
  const { messages } = store;
  const hint = await store.index.find();
  const plan = hint && (await messages.find({ queue: '' }, { hint }).explain('queryPlanner'));
  const field = /"(priority|visibleAt)":\["\1"/.exec(jsonText(plan))?.[1];
  if (!field) return [];
  return [
    about(`collection ${messages.collectionName}`).warning(
      `A document has had a list as its ${field}, so every claim reads the whole queue.`,
      `Correct the producer. Once those documents have gone, drop the index ${hint}, and a worker creates it again.`,
    ),
  ];
}

async function expiry(store: Store, place: Store['messages'], effect: string): Promise<Finding[]> {
  const say = about(`collection ${place.collectionName}`);
  return (await findExpiry(store, place)).map(({ cause, fix }) => say.error(`The ${cause} ${effect}.`, fix));
}

async function contents(store: Store): Promise<Finding[]> {
  const { messages, config } = store;
  const each = config.queue.map(async (entry) => {
    const say = about(`queue ${entry}`);
    const names = await store.names([entry]);
    const any = await messages.findOne({ queue: { $in: names } }, { ...LOOK, projection: { _id: 1 }, raw: true });
    if (!any) return say.ok('It is empty.');
    return say.ok(isPattern(entry) ? `Queues with messages that match: ${names.length}.` : 'It has messages.');
  });
  return Promise.all(each);
}

async function sharding({ db, messages }: Store): Promise<Finding[]> {
  const say = about(`collection ${messages.collectionName}`);
  const collections = db.client.db('config').collection<{ _id: string; key: Document }>('collections');
  const key = (await collections.findOne({ _id: messages.namespace }, LOOK))?.key;
  if (!key) return [];
  const changing = CHANGING.filter((field) => field in key);
  return changing.length > 0
    ? [say.error(`Its shard key has ${changing.join(' and ')}, which claims change.`, 'Reshard it on {_id: "hashed"}.')]
    : [say.ok(`It is sharded on ${JSON.stringify(key)}.`)];
}
