import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { PAGE, renderPage } from '../../../dev/docs.ts';
import { listKeys } from '../../../lib/config/keys.ts';
import { decodeText } from '../../../lib/text/files.ts';
import { parse } from './support.ts';

const page = decodeText(readFileSync(PAGE));

test('the table of keys matches the schema', () => {
  assert.equal(page, renderPage(page), 'docs/configuration.md is stale; run node dev/docs.ts');
});

test('every key is described', () => {
  assert.deepEqual(
    listKeys().filter(({ schema }) => !schema.description),
    [],
  );
});

test("the page's examples are valid configs", () => {
  const examples = Array.from(page.matchAll(/```yaml\n(.*?)```/gs), ([, example]) => example);
  assert.deepEqual(
    examples.map((example) => Object.keys(parse(example, { RABBITMQ_URL: 'amqp://localhost' }).pipelines)),
    [['orders'], ['orders', 'refunds']],
  );
});
