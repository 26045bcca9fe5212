// When a worker takes another for gone.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { parseHeartbeat, Roster } from '../../../lib/sources/rabbitmq-stream/fleet/roster.ts';

const STATE = { holds: ['p'], takes: ['p'], busy: ['p'] };

function setUp(everyMs = 1000) {
  const abandoned = [];
  const roster = new Roster((partitions) => abandoned.push(...partitions));
  const hear = (more = {}) => roster.hear({ worker: 'peer', everyMs, ...more });
  const echo = (times, ms = 1000) => {
    for (let count = 0; count < times; count++) roster.advance(ms, 1000);
  };
  hear({ state: STATE });
  return { roster, abandoned, hear, echo };
}

test('a peer is gone after five of its own intervals without a heartbeat, and its partition stays busy', () => {
  for (const seconds of [1, 3]) {
    const { roster, abandoned, hear, echo } = setUp(1000 * seconds);
    echo(4);
    hear();
    echo(5 * seconds - 1);
    assert.deepEqual([roster.holdersOf('p'), abandoned], [['peer'], []]);
    echo(1);
    assert.deepEqual([roster.holdersOf('p'), abandoned, [...roster.busy]], [[], ['p'], ['p']]);
  }
});

test('neither an hour under an alarm nor a burst of its own heartbeats makes a peer look gone', () => {
  const { roster, echo } = setUp();
  echo(1, 3_600_000);
  echo(50, 2);
  assert.deepEqual([roster.peers.size, roster.heardLately], [1, 2]);
});

test('a newcomer waits for the others for as long as for a silent peer, and again after a break', () => {
  const { roster, hear, echo } = setUp();
  for (let round = 0; round < 2; round++) {
    echo(4);
    assert.equal(roster.isComplete, false);
    hear({ state: STATE });
    echo(1);
    assert.equal(roster.isComplete, true);
    roster.rejoin();
  }
});

test("the broker's count drops only a peer that is late", () => {
  const { roster, abandoned, echo } = setUp();
  echo(1);
  roster.closeRanks();
  assert.deepEqual([roster.isComplete, roster.isInDoubt, abandoned], [true, false, []]);
  echo(1);
  assert.deepEqual([roster.isInDoubt, roster.heardLately], [true, 1]);
  roster.closeRanks();
  assert.deepEqual(abandoned, ['p']);
});

test('a peer is asked for its state if that is unknown, or may have changed unheard', () => {
  const { roster, abandoned, hear } = setUp();
  assert.deepEqual([hear(), hear({ worker: 'stranger' })], [true, false]);
  roster.rejoin();
  assert.deepEqual([hear(), hear({ state: STATE }), hear()], [false, true, true]);
  hear({ goodbye: true });
  assert.deepEqual([roster.peers.size, abandoned], [0, []]);
});

test('whatever else is in the stream is no heartbeat', () => {
  for (const text of ['', '{}', 'null', '{"worker":1}']) assert.equal(parseHeartbeat(Buffer.from(text)), undefined);
});
