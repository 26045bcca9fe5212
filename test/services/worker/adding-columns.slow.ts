import assert from 'node:assert/strict';
import { test } from 'node:test';
import { STANDARD_COLUMNS } from '../../../lib/sinks/bigquery/table.ts';
import { range, setUpLedger } from '../../support/streams.ts';
import { until } from '../../support/wait.ts';
import { setUpWorld } from '../../support/worker.ts';

test('a worker adds a column before its first message, and says what holds messages until it may', async (t) => {
  const { vhost, google, pipeline, rows, startWorker } = await setUpWorld(t);
  const table = ['test-project', 'streaming', 'events'];
  google.bigquery.setPermissions(...table, ['bigquery.tables.get', 'bigquery.tables.updateData']);
  const events = pipeline('events');
  Object.assign(events.bigquery, { keep_body: false, columns: { temp: { type: 'integer' } } });
  const worker = startWorker({ pipelines: { events } });
  await worker.logged(/lacks configured columns \(temp\).*Grant roles\/bigquery.dataEditor/);

  await vhost.publish('events', ['{"temp":20}']);
  await until(async () => /\(temp\).*lacks bigquery.tables.update/.test((await worker.get('/readyz')).text));
  google.bigquery.setPermissions(...table, undefined);
  await until(async () => (await rows()).length > 0);
  assert.deepEqual(
    (await rows()).map(({ temp }) => temp),
    [20n],
  );
  await worker.process.stop();
});

test('exactly_once adds stream_offset, and writes each row once through the lag', async (t) => {
  const ledger = await setUpLedger(t, { partitions: 2 });
  const { bigquery } = ledger.google;
  const table = ['test-project', 'bank', 'ledger'];
  await bigquery.dropColumn(...table, 'stream_offset');
  const [show, take] = [
    bigquery.lagSchema(...table, STANDARD_COLUMNS),
    bigquery.lagAppends(...table, STANDARD_COLUMNS),
  ];
  ledger.pipeline.bigquery.columns = { n: { type: 'INT64' } };
  await ledger.publish(range(100));
  const worker = ledger.startWorker();
  await Promise.all([worker.logged(/Added n, stream_offset/), worker.logged(/does not take n, stream_offset/)]);
  const opened = bigquery.connectionsOpened;
  show();
  await until(() => bigquery.connectionsOpened > opened);
  take();
  await ledger.untilStored(100);
  await worker.process.stop();
  const rows = await bigquery.rows(...table);
  assert.deepEqual(await ledger.stored(), range(100));
  assert.ok(rows.every((row) => row.stream_offset !== null && (row.n !== null || /"n"/.test(row.conversion_errors))));
});
