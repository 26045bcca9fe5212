import assert from 'node:assert/strict';
import { test } from 'node:test';
import { systemClock } from '../../../lib/clock.ts';
import { Account } from '../../../lib/pipeline/budget.ts';
import { OrderedWriter } from '../../../lib/pipeline/ordered-writer.ts';
import { until } from '../../support/wait.ts';

function setUp(t, parts) {
  const [accepted, refused] = [[], []];
  const writer = new OrderedWriter({
    sink: { name: 'sink', maxMessages: 10 },
    memory: new Account(1e6),
    clock: systemClock,
    unitOf: (item) => item,
    accepted: (items) => accepted.push(...items.map(({ name }) => name)),
    refused: ({ name }) => refused.push(name),
    emit() {},
    ...parts,
  });
  t.after(() => writer.close());
  const add = (key, name, isRevoked = () => false) =>
    writer.add(key, { name, isRevoked, message: { body: Buffer.from(name) } });
  return { writer, add, accepted, refused };
}

const DOWN = { kind: 'retry', problem: 'Down' };

test('a lane that waits for something else is not the probe that the others wait for', async (t) => {
  let [attempts, waits] = [0, false];
  const { add, accepted } = setUp(t, {
    blocker: (key) => (key === 'a' && waits ? new Promise(() => {}) : undefined),
    async write() {
      waits = true;
      return ++attempts <= 2 ? DOWN : { kind: 'accepted' };
    },
  });
  add('a', 'a1');
  add('b', 'b1');
  await until(() => accepted.length > 0);
  assert.deepEqual(accepted, ['b1']);
});

test('a failing lane lets go of what its queue has taken back, and writes none of it', async (t) => {
  let revoked = false;
  const { writer, add, accepted, refused } = setUp(t, {
    write: async (_, [{ name }]) => (name === 'new' ? { kind: 'accepted' } : DOWN),
  });
  for (const name of ['first', 'second']) add('a', name, () => revoked);
  await until(() => writer.problem);
  revoked = true;
  add('a', 'new');
  await until(() => accepted.length > 0);
  assert.deepEqual([refused, accepted, writer.problem], [['first', 'second'], ['new'], undefined]);
});
