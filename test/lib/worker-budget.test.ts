import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { systemClock as clock } from '../../lib/clock.ts';
import { parseConfig } from '../../lib/config/load.ts';
import { Worker } from '../../lib/worker/worker.ts';
import { folderWith } from '../support/files.ts';
import { recordedLog } from '../support/messages.ts';

test('requests have the larger pool only while no pipeline runs a transform, whose processes need that memory', async (t) => {
  const transform = join(folderWith(t, { 'pass.js': 'export default (message) => message;' }), 'pass.js');
  async function poolMib(second) {
    const pipeline = (queue) => ({ rabbitmq: { url: 'amqp://127.0.0.1:1', queue }, pubsub: { topic: queue } });
    const pipelines = { first: pipeline('first'), second: { ...pipeline('second'), ...second } };
    const config = parseConfig(JSON.stringify({ project: 'test-project', pipelines }), 'test', {});
    const adapt = t.mock.fn((parts) => parts);
    const env = { PUBSUB_EMULATOR_HOST: '127.0.0.1:1' };
    const worker = await Worker.create(config, { log: recordedLog().log, env, clock, onEvent() {}, adapt });
    await worker.stop(0);
    return adapt.mock.calls[0].arguments[0].budget.pool('requests').size / 2 ** 20;
  }
  assert.deepEqual(
    [await poolMib({}), await poolMib({ transform }), await poolMib({ transform, paused: true })],
    [96, 32, 96],
  );
});
