import assert from 'node:assert/strict';
import { once } from 'node:events';
import { existsSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { after, test } from 'node:test';
import { bigqueryClient } from '../../../lib/sinks/bigquery/rest.ts';
import { startBigQuery } from '../../../local/google/bigquery/server.ts';
import { tempFolder } from '../../../local/processes.ts';

const bigquery = await startBigQuery();
after(() => bigquery.close());
await bigquery.createTable('my-project', 'd', 't', [
  { name: 'n', type: 'INT64' },
  { name: 'body', type: 'STRING' },
  { name: 'span', type: 'RANGE<TIMESTAMP>' },
]);
await bigquery.query(`INSERT INTO my-project.d.t VALUES
  (1, '{"a":{"b":"x"}}', {'$start': TIMESTAMP '2026-03-04 05:06:07', '$end': NULL}), (2, 'not json', NULL)`);
const client = bigqueryClient('my-project', { BIGQUERY_EMULATOR_HOST: bigquery.restUrl });
const rows = async (query) => (await client.query(query))[0];

test('finds a table by each of the ways to name it', async () => {
  for (const name of ['d.t', '`d.t`', '`d`.`t`', 'my-project.d.t', '`my-project.d.t`', '`my-project`.d.t']) {
    assert.deepEqual(await rows(`SELECT SUM(t.n) FROM ${name} # a comment's end`), [{ f0_: 3 }], name);
  }
});

test("gives each type in the form that Google's client reads", async () => {
  const [row] =
    await rows(`SELECT span, RANGE_START(span) AS began, DATE '2026-03-04' AS day, CAST('1.5' AS NUMERIC) AS price,
    CAST('ab' AS BYTES) AS raw, [{'ok': TRUE}] AS list FROM d.t WHERE n = 1`);
  assert.deepEqual(
    [row.span.start.value, row.span.end, row.began.value, row.day.value, `${row.price}`, `${row.raw}`, row.list],
    ['2026-03-04T05:06:07.000Z', null, '2026-03-04T05:06:07.000Z', '2026-03-04', '1.5', 'ab', [{ ok: true }]],
  );
});

test("gives GoogleSQL's common functions their own meaning, and leaves strings alone", async () => {
  const cases = [
    ['MAX(JSON_VALUE(body, "$.a.b"))', 'x'],
    ["MAX(JSON_VALUE(body, '$.a'))", null],
    ["MAX(TO_JSON_STRING(JSON_QUERY(body, '$.a')))", '{"b":"x"}'],
    ["COUNT(SAFE.PARSE_JSON(body, wide_number_mode=>'round'))", 1],
    ['MAX(SAFE_CAST(body AS FLOAT64))', null],
    ['COUNTIF(n > 1)', 1],
    ['SAFE_DIVIDE(1, 0)', null],
    ['UNIX_MILLIS(TIMESTAMP_SUB(TIMESTAMP_SECONDS(3601), INTERVAL 1 HOUR))', 1000],
    ["CURRENT_TIMESTAMP() > TIMESTAMP('2020-01-01')", true],
    ['[7, 8][OFFSET(1)]', 8],
    [String.raw`'it\'s FROM d.t -- SAFE_CAST('`, "it's FROM d.t -- SAFE_CAST("],
  ];
  for (const [sql, v] of cases) assert.deepEqual(await rows(`SELECT ${sql} AS v FROM d.t LIMIT 1`), [{ v }], sql);
  assert.deepEqual(await rows('SELECT * EXCEPT (body, span) FROM d.t WHERE n = 2'), [{ n: 2 }]);
});

test('pages through a long result in order, and refuses one past the limit', async () => {
  const all = await rows('SELECT range AS n FROM range(25000)');
  assert.deepEqual([all.length, all.every(({ n }, i) => n === i)], [25000, true]);
  await assert.rejects(rows('SELECT * FROM range(1000000000)'), /at most 100000 rows/);
});

test("fails in Google's shape", async () => {
  const fails = (sql, code, reason) =>
    assert.rejects(rows(sql), (error) => error.code === code && error.errors[0].reason === reason);
  await fails('SELEC 1', 400, 'invalidQuery');
  await fails('SELECT * FROM d.missing', 404, 'notFound');
  await fails('SELECT * FROM missing.t', 404, 'notFound');
  await fails('DROP TABLE `my-project.d.t`', 400, 'invalidQuery');
});

test('lets SQL neither read nor write a file, nor change a setting', async (t) => {
  const { path, remove } = tempFolder('sql');
  t.after(remove);
  writeFileSync(`${path}/own.csv`, 'a\n1\n');
  await assert.rejects(rows(`SELECT * FROM read_csv('${path}/own.csv')`), /disabled/);
  await assert.rejects(rows(`COPY (SELECT 1) TO '${path}/new.csv'`));
  assert.equal(existsSync(`${path}/new.csv`), false);
  await assert.rejects(bigquery.query('SET autoload_known_extensions = true'), /locked/);
});

test('refuses a foreign Host or Origin', async () => {
  async function statusWith(headers) {
    const options = { method: 'POST', headers: { 'content-type': 'application/json', ...headers } };
    const call = request(`${bigquery.restUrl}/bigquery/v2/projects/p/queries`, options).end('{"query":"SELECT 1"}');
    return (await once(call, 'response'))[0].resume().statusCode;
  }
  const statuses = await Promise.all([{}, { host: 'other.test' }, { origin: 'http://other.test' }].map(statusWith));
  assert.deepEqual(statuses, [200, 403, 403]);
});
