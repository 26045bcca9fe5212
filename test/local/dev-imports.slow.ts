import assert from 'node:assert/strict';
import { test } from 'node:test';
import { freshVhost } from '../support/broker.ts';
import { configOf, startDev } from './dev-support.ts';

test('millrace dev reloads when an imported file is saved, also one that a failed build lacked', async (t) => {
  const { url } = await freshVhost(t);
  const dev = startDev(t, configOf({ bind: { exchange: 'amq.topic', routing_key: '#' } }), { RABBITMQ_URL: url });
  await dev.url();
  dev.save('shape.ts', "import { id } from './id';\nexport const shape = () => ({ id });");
  await dev.said(/shape\.ts:1: Could not resolve "\.\/id"/);
  dev.save('id.ts', "import text from './id.txt';\nexport const id = Number(text);");
  await dev.said(/id\.ts:1: Could not resolve "\.\/id\.txt"/);
  dev.save('id.txt', '1');
  await dev.said(/Reloaded id\.txt/);
  await dev.call('send', { body: { n: 1 } });
  await dev.rows(1);

  dev.save('id.txt', '22');
  await dev.said(/Reloaded id\.txt[\s\S]*Reloaded id\.txt/);
  await dev.call('send', { body: { n: 2 } });
  assert.deepEqual(await dev.rows(2), [['1'], ['22']]);
});
