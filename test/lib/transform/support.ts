import { join } from 'node:path';
import { systemClock } from '../../../lib/clock.ts';
import { Transforms } from '../../../lib/transform/index.ts';
import { folderWith } from '../../support/files.ts';
import { BARE_ENV } from '../../support/worker.ts';

/** Loads the first of these files into a real process. */
export async function load(t, files, spec = {}, env = {}) {
  const folder = folderWith(t, files);
  const transforms = new Transforms({ ...BARE_ENV, ...env }, systemClock);
  t.after(() => transforms.close());
  const file = join(folder, Object.keys(files)[0]);
  const transform = await transforms.load({ file, sinks: ['pubsub', 'bigquery'], timeoutMs: 20_000, ...spec });
  return { transform, transforms, runAll: (messages) => runAll(transform, messages), folder };
}

export async function runAll(transform, messages) {
  const results = [];
  while (results.length < messages.length) results.push(...(await transform.run(messages.slice(results.length))));
  return results;
}

/** A transform whose line `n + 2` runs for a message with the routing key `n`. */
export const byKey = (lines) => ({
  'shop.ts': `export default (message: any) => { switch (message.routingKey) {\n${lines
    .map((line, index) => `case '${index}': { ${line} }`)
    .join('\n')}\n} return { value: message.value }; };`,
});
