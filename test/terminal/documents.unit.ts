import assert from 'node:assert/strict';
import { test } from 'node:test';
import * as fc from 'fast-check';
import { messagesIn, splitDocuments, wholeLines } from '../../terminal/documents.ts';

const linesOf = (text) => text.split('\n').map((line, index) => ({ number: index + 1, bytes: Buffer.from(line) }));

/** The lines that get through, and the error that ends them. */
async function read(text) {
  const passed = [];
  try {
    for await (const { bytes } of wholeLines(linesOf(text), 'f')) passed.push(String(bytes));
    return { passed };
  } catch (error) {
    return { passed, error: error.message };
  }
}

test('no line of a document that runs over several gets through, however it is laid out', async () => {
  for (const text of [
    '[\n  {\n    "a": 1\n  }\n]',
    '[{"a":1},\n{"a":2}]',
    '[{"a":1},\n{"a":2},\n{"a":3}]',
    '[{"a":1}\n,{"a":2}]',
    '{"items": [\n{"a":1}\n]}',
    '{"a": 1,\n "b": 2}',
    '{"a":\n1}',
    "[{'a': 1,\n  'b': 2}]",
    '[',
    '<?xml version="1.0"?>\n<a>\n</a>',
  ]) {
    const { passed, error } = await read(`{"whole":true}\n${text}`);
    assert.deepEqual(passed, ['{"whole":true}'], text);
    assert.match(error, /^f: line 2 begins a document/);
  }
});

test('lines that are whole, plain text, or only cut short are messages', async () => {
  for (const text of [
    '[INFO] started\n  at x',
    '{"a":"[{"}\n[1,2]',
    '{"a":1,\n{"a":2}',
    '{"a":1}\n{"a":"cu',
    'a {\n}',
  ]) {
    assert.deepEqual(await read(text), { passed: text.split('\n') });
  }
});

test('pretty-printed JSON splits into its messages, with every digit', async () => {
  await fc.assert(
    fc.property(fc.array(fc.dictionary(fc.string(), fc.jsonValue())), (values) => {
      const wanted = values.map((value) => JSON.stringify(value));
      for (const text of [
        JSON.stringify(values, null, 2),
        values.map((value) => JSON.stringify(value, null, '\t')).join('\n'),
      ]) {
        assert.deepEqual(
          splitDocuments(linesOf(text), 'f').map(({ bytes }) => String(bytes)),
          wanted,
        );
      }
    }),
  );
  assert.equal(String(splitDocuments(linesOf('[\n 9007199254740993\n]'), 'f')[0].bytes), '9007199254740993');
});

test('a pretty-printed document is JSON if the worker takes it, and otherwise its line is named', async () => {
  const [{ bytes }] = await messagesIn(linesOf('{\n "a": NaN,\n "b": -Infinity\n}'), 'f');
  assert.equal(String(bytes), '{"a":NaN,"b":-Infinity}');
  for (const [text, error] of [
    ['[\n{"a":1},', /f: line 2: the file ends before/],
    ['[\n{"a":1}\n{"a":2}\n]', /f: line 2: the document that begins here .* not JSON/],
    ['{"a":1}\n{\n"a": 1 2\n}', /f: line 2: the document that begins here .* not JSON/],
    ['```json\n{"a":1}\n```', /f: line 1: is a Markdown code fence/],
    ['<?xml version="1.0"?>\n<a/>', /join its lines/],
  ]) {
    await assert.rejects(messagesIn(linesOf(text), 'f'), error);
  }
  const latin1 = linesOf('{\n\n}').with(1, { number: 2, bytes: Buffer.from('"a": "é"', 'latin1') });
  await assert.rejects(messagesIn(latin1, 'f'), /line 2: is not UTF-8/);
});
