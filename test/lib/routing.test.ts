import assert from 'node:assert/strict';
import { test } from 'node:test';
import { matcher, overlap } from '../../lib/pipeline/routing-keys.ts';
import { freshVhost } from '../support/broker.ts';

test("matches the same keys as RabbitMQ's topic exchange", async (t) => {
  const vhost = await freshVhost(t);
  const patterns = ['#', '*', '', 'a', 'a.*', 'a.#', '#.b', '*.*.b', 'a.#.b', '#.*', 'a*', 'a..b', '#.a.#', '(a|b)'];
  const keys = ['', 'a', 'b', 'A', 'a.b', 'a.', '.', 'a..b', 'a.x.y.b', 'a*', 'ab', '(a|b)', 'x.a'];
  for (const [index, pattern] of patterns.entries()) {
    await vhost.channel.assertQueue(`q${index}`);
    await vhost.channel.bindQueue(`q${index}`, 'amq.topic', pattern);
  }
  for (const key of keys) vhost.channel.publish('amq.topic', key, Buffer.alloc(0));
  await vhost.channel.waitForConfirms();
  for (const [index, pattern] of patterns.entries()) {
    const routed = (await vhost.drain(`q${index}`)).map(({ fields }) => fields.routingKey);
    assert.deepEqual(keys.filter(matcher([pattern])), [...new Set(routed)], pattern);
  }
});

test('answers for a pattern that would make a regular expression backtrack for ever', () => {
  assert.equal(matcher([`${'#.'.repeat(100)}z`])('a.'.repeat(120)), false);
});

test('two patterns overlap exactly when some key matches both', () => {
  const spell = (words, most) =>
    most === 0 ? [[]] : [[], ...words.flatMap((word) => spell(words, most - 1).map((rest) => [word, ...rest]))];
  const patterns = spell(['a', 'b', '*', '#'], 3).map((words) => words.join('.'));
  const keys = spell(['a', 'b'], 6).map((words) => words.join('.'));
  const matched = new Map(patterns.map((pattern) => [pattern, new Set(keys.filter(matcher([pattern])))]));
  for (const one of patterns) {
    for (const other of patterns) {
      assert.equal(overlap(one, other), !matched.get(one).isDisjointFrom(matched.get(other)), `${one} and ${other}`);
    }
  }
});
