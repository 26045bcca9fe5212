// A shop with an archive, whose past is either lived by real workers or written by the real sinks, delivery by delivery.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { systemClock as clock } from '../../../lib/clock.ts';
import { loadConfig } from '../../../lib/config/load.ts';
import { contentId } from '../../../lib/message.ts';
import { sinksOf } from '../../../lib/sinks/index.ts';
import { quietContext } from '../../../lib/sinks/quiet-context.ts';
import { Transforms } from '../../../lib/transform/index.ts';
import { toMessages } from '../../../lib/transform/outputs.ts';
import { startGoogle } from '../../../local/google/index.ts';
import { provision } from '../../../local/google/provision.ts';
import { folderWith } from '../../support/files.ts';
import { message } from '../../support/messages.ts';
import { launch, millrace } from '../../support/worker.ts';

export const GOOD = 'export default ({ value: { n, cents } }) => ({ value: { n, amount: cents / 100 } });';
export const BAD = 'export default ({ value: { n, cents } }) => ({ value: { n, amount: cents } });';
export const COLUMNS = { n: { type: 'INT64' }, amount: { type: 'FLOAT64' } };
export const order = (n, more) => JSON.stringify({ n, cents: 100 * n + 50, card: `4111-${n}`, ...more });
export const right = (...numbers) => numbers.map((n) => [n, n + 0.5]);

/** Half a minute before the end of an hour yesterday, so that a history spans two folders. */
export const START = (Math.floor(Date.now() / 3_600_000) - 24) * 3_600_000 - 30_000;
export const at = (seconds) => new Date(START + seconds * 1000).toISOString();

export async function setUpShop(
  t,
  { source = { rabbitmq: { url: '${RABBITMQ_URL}', queue: 'orders' } }, ...more } = {},
) {
  const google = await startGoogle();
  t.after(() => google.close());
  const cwd = folderWith(t, { 'orders.js': GOOD, 'good.js': GOOD, 'bad.js': BAD });
  const pipeline = {
    ...source,
    transform: 'orders.js',
    archive: { bucket: 'originals', keep_days: 30 },
    bigquery: { dataset: 'shop', table: 'orders', columns: COLUMNS },
    ...more,
  };
  const file = join(cwd, 'millrace.yaml');
  const load = () => loadConfig(file, {}, { withoutConnections: true });
  /** With `apply: false` the tables stay as they are. */
  async function deploy(transform, { apply = true } = {}) {
    if (transform) writeFileSync(join(cwd, 'orders.js'), transform);
    writeFileSync(file, JSON.stringify({ project: 'acme', pipelines: { orders: pipeline } }));
    if (apply) await provision(google, { project: 'acme', pipelines: Object.values(load().pipelines) });
  }
  await deploy();
  const run = (...words) => millrace(words, { env: google.env, cwd });
  const query = (sql) => google.bigquery.query(sql.replace(/\$(\w+)/g, '`acme.shop.$1`'));
  async function json(command, words) {
    const result = await run(command, '--json', ...(words.includes('--from') ? [] : ['--from', at(0)]), ...words);
    assert.ok(result.json, result.stderr);
    assert.equal(result.code, result.json.ok || words.includes('--dry-run') ? 0 : 1);
    return { ...result.json, stderr: result.stderr };
  }

  /**
   * Each delivery is `[delivery id, n, options]`, a second after the last unless it has `at`. It is archived unless
   * `file` is false, and `rows` names the transform that wrote its rows, if any did.
   */
  async function live(...deliveries) {
    const config = load();
    const transforms = new Transforms(process.env, clock);
    const [good, bad] = await Promise.all(
      ['good', 'bad'].map((name) => transforms.load({ file: join(cwd, `${name}.js`), sinks: [], timeoutMs: 9000 })),
    );
    const [table, archive] = await Promise.all(
      ['bigquery', 'archive'].map((key) => {
        const { kind, config: own } = sinksOf(config.pipelines.orders).find((sink) => sink.kind.key === key);
        return kind.create(own, { ...quietContext(key, 'acme', google.env, clock), pipeline: 'orders' });
      }),
    );
    const written = async (sink, batch) => assert.equal((await sink.write(batch)).kind, 'accepted');
    for (const [index, [deliveryId, n, options = {}]] of deliveries.entries()) {
      const { at = index, file = true, rows = 'good', id = `o${n}`, body = order(n), replay, ...fields } = options;
      const own = { id: id ?? contentId(body), queue: 'orders', routingKey: 'orders', receivedAt: START + at * 1000 };
      const original = message(body, { ...own, deliveryId, ...fields });
      if (file) await written(archive, [{ message: original, original: { message: original, replay } }]);
      const [outputs = []] = rows ? await { good, bad }[rows].run([original]) : [];
      if (rows)
        await written(
          table,
          toMessages(original, outputs).map((each) => ({ message: each })),
        );
    }
    transforms.close();
    await table.close();
  }

  return {
    ...{ google, cwd, pipeline, deploy, run, query, live },
    audit: (...words) => json('audit', words),
    repair: (...words) => json('repair', ['--yes', ...words]),
    startWorker: () => launch(t, ['worker', '--config', file], google.env),
    amounts: async (table = 'orders') =>
      (await query(`SELECT n, amount FROM $${table} ORDER BY 1, 2`)).map(({ n, amount }) => [
        Number(n),
        amount && Number(amount),
      ]),
  };
}

/** A result's counts that are not 0, without `read`. */
export function countsOf({ results }, index = 0) {
  const { sink, partition, from, to, read, differences, ...rest } = results[index];
  const counts = { ...rest, ...differences };
  return Object.fromEntries(Object.entries(counts).filter(([, count]) => typeof count === 'number' && count > 0));
}
