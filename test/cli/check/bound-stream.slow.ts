import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { test } from 'node:test';
import { parseConfig } from '../../../lib/config/load.ts';
import { Sources } from '../../../lib/sources/sources.ts';
import { createLog } from '../../../lib/telemetry/log.ts';
import { setUpShop } from '../../support/bound-stream.ts';

test('the permissions that check asks for are enough to create a stream, bind it and read it', async (t) => {
  const shop = await setUpShop(t);
  const { api, name, url, managementUrl } = shop.vhost;
  const user = `user-${randomUUID()}`;
  await api('PUT', `/users/${user}`, { password: 'secret', tags: '' });
  t.after(() => api('DELETE', `/users/${user}`));
  const grant = (configure, write, read) => api('PUT', `/permissions/${name}/${user}`, { configure, write, read });
  // Enough for a stream that is already there and bound.
  await grant('^ledger\\.', '^amq\\.default$', '^ledger');
  Object.assign(shop.pipeline.rabbitmq, {
    url: url.replace('guest:guest', `${user}:secret`),
    management_url: managementUrl,
  });

  const { project, pipelines } = parseConfig(shop.env().MILLRACE_CONFIG, 'test', {});
  const sources = new Sources();
  t.after(() => sources.close());
  const source = sources.open(pipelines.ledger, createLog(), { project, pipeline: 'ledger' });
  const errors = async () => (await source.check()).filter(({ level }) => level === 'error');

  const [lacking] = await errors();
  assert.equal(lacking?.message, 'The user lacks configure on ledger; write on ledger; read on app.');
  const patterns = /set_permissions .*? '(.*?)' '(.*?)' '(.*?)'/.exec(lacking.command).slice(1);
  await grant(...patterns);
  assert.deepEqual(await errors(), []);
  await shop.startWorker().ready();
  await shop.emit('order.paid', [0]);
  await shop.untilStored(1);

  await grant('^ledger\\.', ...patterns.slice(1));
  assert.deepEqual(await errors(), [], 'it needs no configure once the stream exists');
});
