// What queues and streams share, though they are two kinds.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Sources } from '../../../lib/sources/sources.ts';
import { freshVhost } from '../../support/broker.ts';
import { recordedLog } from '../../support/messages.ts';
import { configFor, proxied } from './rabbitmq/harness.ts';

test('a queue and a stream on one broker share a connection, and each is declared as its own type', async (t) => {
  const vhost = await freshVhost(t);
  const { proxy, url } = await proxied(t, vhost);
  const sources = new Sources();
  t.after(() => sources.close());
  const sections = { quorum: { queue: ['quorum'] }, stream: { queue: [], stream: ['stream'] } };
  for (const [type, section] of Object.entries(sections)) {
    const rabbitmq = configFor(url, { ...section, declare: true });
    const source = sources.open({ rabbitmq }, recordedLog().log, { project: 'p', pipeline: type });
    await source.sender({ queue: type, headers: {} });
    assert.equal((await vhost.api('GET', `/queues/${vhost.name}/${type}`)).type, type);
  }
  assert.equal(proxy.connections, 1);
});
