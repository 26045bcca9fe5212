// The real journal on a model of streams and their retention.
import assert from 'node:assert/strict';
import { EventEmitter } from 'node:events';
import { test } from 'node:test';
import { JournalLog } from '../../../lib/sources/rabbitmq-stream/journal/journal-log.ts';
import { BrokerJournalStore } from '../../../lib/sources/rabbitmq-stream/journal/journal-store.ts';
import { large, NAME, read, SMALL, Streams } from '../../support/journal-store.ts';
import { ManualClock } from '../../support/manual-clock.ts';

function setUp(policy, bounds) {
  const [streams, clock, warnings] = [new Streams(policy), new ManualClock(), []];
  streams.createRoot(NAME);
  async function owner(store = streams.store(), choose = (position) => position ?? { next: 0 }) {
    const warn = (text) => warnings.push(text);
    const journal = new JournalLog({ store, name: NAME, clock, over: new AbortController(), warn, bounds });
    await journal.takeOver(choose);
    return journal;
  }
  const append = (number, next, more) =>
    streams.append(NAME, JSON.stringify({ id: 'other', number, position: { next }, ...more }));
  return { streams, clock, warnings, owner, append, position: () => read(streams.store(), clock) };
}

test('old entries are read from the end, past those that came too late, probes and junk', async () => {
  const { streams, owner, append, position } = setUp({ mostBytes: 2e10, segmentBytes: 5e8 });
  for (let number = 1; number <= 20_000; number++) append(number, number);
  append(20_000, 1);
  for (let number = 7; number < 30; number++) append(number, number);
  assert.deepEqual(await position(), { next: 20_000 });
  streams.append(NAME, '{"id":"probe","number":0}');
  for (let count = 0; count < 300; count++) streams.append(NAME, 'junk');
  const store = streams.store();
  assert.equal((await owner(store)).checkpoint.next, 20_000);
  assert.ok(store.messagesRead < 1000, `${store.messagesRead} read`);
});

test('a reader of new entries reads one, or two if the last came too late', async () => {
  const { streams, clock, owner, append } = setUp();
  const journal = await owner();
  for (let next = 1; next <= 50; next++) await journal.save({ next });
  journal.end();
  for (const count of [1, 2]) {
    const store = streams.store();
    assert.deepEqual([await read(store, clock), store.messagesRead], [{ next: 50 }, count]);
    append(4, 3, { after: 3 });
  }
});

test("a replaced owner's entry that alone survives is no position, and cannot undo a rewind", async () => {
  const { streams, owner, append, position } = setUp({ mostBytes: 1, segmentBytes: 3000 });
  const journal = await owner();
  for (let next = 1; next <= 50; next++) await journal.save({ next });
  journal.end();
  while (streams.kept(NAME).length > 0) streams.append(NAME, 'junk');
  append(4, 3, { after: 3 });
  assert.equal(await position(), undefined);
  (await owner(undefined, () => ({ next: 70 }))).end();
  append(30, 29, { after: 31 });
  assert.deepEqual(await position(), { next: 70 });
});

test('an owner that leaves after any save leaves its entry in the newest segment', async () => {
  for (const segmentBytes of [1000, 5000, 100_000]) {
    const { streams, owner } = setUp({ segmentBytes });
    let journal = await owner();
    for (let next = 1; next <= 400; next++) {
      await journal.save({ next });
      const { segments, all } = streams.byName.get(NAME);
      assert.ok(all.at(-1).offset >= segments.at(-1).from, `${next} filled one of ${segmentBytes}`);
      if (next % 97 === 0) journal = await owner();
    }
  }
});

test('large entries are written at 2 MB a second, and small ones at once', async () => {
  const { streams, clock, owner } = setUp();
  const journal = await owner();
  let bytes = 0;
  streams.onStored = (_name, stored) => (bytes += stored.bytes);
  void (async () => {
    for (let next = 1; next <= 60; next++) await journal.save(large(next, 1_000_000));
  })();
  await clock.pass(20_000);
  assert.ok(bytes > 38e6 && bytes < 44e6, `${bytes} bytes`);
  while (journal.checkpoint.next < 60) await clock.pass(100);
  await journal.save({ next: 61 });
});

test('if no stream can be created, it says so, stays where it is, and moves later', async () => {
  const { streams, clock, warnings, owner, position } = setUp({ mostBytes: 2e10 }, SMALL);
  const store = streams.store();
  const { create } = store;
  store.create = () => Promise.reject(new Error('No room.'));
  const journal = await owner(store);
  for (let next = 1; next <= 20; next++) await journal.save({ next }).then(() => journal.tidy());
  assert.equal(warnings.length, 1);
  assert.match(warnings[0], /^Cannot move the journal .* \(No room\)\. It goes on where it is/);
  store.create = create;
  await clock.pass(60_000);
  await journal.tidy();
  assert.deepEqual([await position(), streams.byName.size], [{ next: 20 }, 2]);
});

test('the next owner deletes a stream whose creator died before it moved there', async () => {
  const { streams, clock, owner } = setUp();
  const store = streams.store();
  store.create = (name) => new Promise(() => streams.create(name));
  void (await owner(store)).save(large(1, 40_000));
  await clock.pass(100);
  assert.equal(streams.byName.size, 2);
  await owner();
  assert.deepEqual([...streams.byName.keys()], [NAME]);
});

test('an owner that hears late of its own seal does not point the root back', async () => {
  const { streams, clock, owner, position } = setUp({ mostBytes: 2e10 }, { ...SMALL, rootEntry: 0, continuation: 1 });
  const store = streams.store();
  const { follow } = store;
  const unheard = [];
  // From its first seal of a continuation on, it hears only of the root.
  store.follow = (name, see, over) => {
    const hear = (stored) =>
      unheard.length > 0 || stored.entry.movedTo ? unheard.push(() => see(stored)) : see(stored);
    return name === NAME ? follow(name, see, over) : follow(name, hear, new AbortController());
  };
  const late = await owner(store);
  await late.save({ next: 1 });
  const refused = assert.rejects(late.save({ next: 2 }), { code: 'taken_over' });
  await clock.pass(100);
  await (await owner()).save({ next: 7 });
  unheard[0]();
  await clock.pass(100);
  assert.equal(streams.byName.has(streams.kept(NAME).at(-1).entry.movedTo), true);
  await refused;
  assert.deepEqual(await position(), { next: 7 });
});

test('an entry cannot have it follow or delete a stream that is not its own', async () => {
  const { streams, clock, owner, append } = setUp();
  streams.create('ledger');
  append(1, 5, { unused: ['ledger', NAME] });
  assert.equal((await owner()).checkpoint.next, 5);
  append(99, 5, { position: undefined, movedTo: 'ledger' });
  const taken = owner();
  await clock.pass(1000);
  assert.deepEqual([(await taken).checkpoint, streams.kept('ledger'), streams.byName.size], [{ next: 0 }, [], 2]);
});

/** A broker that stores nothing. The test sends the follower its messages, and a later reader is sent the offset `oldest`. */
async function followByHand(oldest) {
  const [clock, over, seen, receivers] = [new ManualClock(), new AbortController(), [], []];
  const at = (offset) => ({ content: Buffer.from('junk'), properties: { headers: { 'x-stream-offset': offset } } });
  const channel = Object.assign(new EventEmitter(), {
    prefetch: async () => {},
    consume: async (_name, receive) => receive(at(receivers.push(receive) === 1 ? 5 : oldest)),
    close: async () => {},
    ack() {},
    sendToQueue() {},
  });
  const connection = { clock, confirmChannel: async () => channel, withChannel: (work) => work(channel) };
  const append = await new BrokerJournalStore(connection).follow(NAME, ({ offset }) => seen.push(offset), over);
  return { clock, over, seen, append, deliver: (offset) => receivers[0](at(offset)) };
}

test('a follower stops at a gap that retention may have made, and goes on past any other', async () => {
  for (const [oldest, expected] of [
    [7, [5, 7, 11, 12]],
    [11, [5, 7]],
  ]) {
    const { clock, over, seen, deliver } = await followByHand(oldest);
    for (const offset of [7, 11, 12]) deliver(offset);
    await clock.pass(1);
    assert.deepEqual(seen, expected);
    assert.equal(/^Retention deleted entries/.test(over.signal.reason?.message), oldest === 11);
  }
});

test('a writer waits for its entry for as long as others arrive', async () => {
  const { clock, over, append, deliver } = await followByHand();
  append('{}', new Promise(() => {}));
  for (let offset = 6; offset < 16; offset++) await clock.pass(10_000).then(() => deliver(offset));
  assert.equal(over.signal.aborted, false);
  await clock.pass(30_000);
  assert.match(over.signal.reason.message, /does not store an entry/);
});
