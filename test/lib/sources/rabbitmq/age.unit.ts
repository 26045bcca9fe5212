import assert from 'node:assert/strict';
import { test } from 'node:test';
import { stepsWaited } from '../../../../lib/sources/rabbitmq-queue/age.ts';

/** Each series is newest first. */
const waited = (lengths, publishes?, acks?) =>
  stepsWaited({
    messages_ready: lengths[0],
    messages_details: lengths,
    message_stats: { publish_details: publishes, ack_details: acks },
  });

test('the history gives the least that the oldest message can have waited', () => {
  assert.equal(waited([3, 3, 3, 0, 0], [3, 3, 3, 0, 0]), 2, 'a stalled queue');
  assert.equal(waited([25, 25, 25, 25, 25], [40, 30, 20, 10, 0], [40, 30, 20, 10, 0]), 2, 'a steady backlog');
  assert.equal(waited([5, 5, 5], [200, 100, 0], [200, 100, 0]), 0, 'a busy queue that keeps up');
  assert.equal(waited([5, 5, 5], undefined, [200, 100, 0]), 0, 'the same, fed by dead letters');
  assert.equal(waited([]), 0);
});
