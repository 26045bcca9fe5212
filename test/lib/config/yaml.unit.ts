import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertFault, MINIMAL, parse } from './support.ts';

const withUrl = (text) => MINIMAL.replace('amqp://localhost', text);
const withQueue = (text) => MINIMAL.replace('queue: events', `queue: ${text}`);
const inBraces = (text) =>
  `project: p\npipelines:\n  a:\n    rabbitmq: { ${text}, queue: q }\n    pubsub: { topic: abc }`;

const REFUSED = [
  ['an empty file', '# nothing yet\n', /millrace.yaml: is empty/],
  ['plain text', 's3cret', /is not a set of "key: value" lines/],
  ['a tab', MINIMAL.replace('      queue', '\tqueue'), /line 6, column 1: .*tab; use spaces/],
  ['an open quote', withUrl('"amqp://u:s3cret@h'), /line \d+, column \d+: a quote/],
  ['a second document', `${MINIMAL}---\nname: x`, /line 8.*second document/],
  ['a repeated key', `${MINIMAL}project: other`, /project: is given again at line 8/],
  ['an unquoted variable in braces', inBraces('url: ${URL}'), /line 4.*needs quotes: "\$\{NAME\}"/],
  ['an unquoted variable in brackets', withUrl('[${A}, amqp://u:${B}@h]'), /line 5.*needs quotes/],
  ['a password cut by a comma', inBraces('url: amqp://u:a,s3cret'), /line 4.*quote a value that has a comma/],
  ['a missing space', inBraces('url:amqp://u:s3cret@h'), /line 4.*space after the colon/],
  ['text read as an alias', withUrl('*s3cret'), /line 5.*if it is text, quote it/],
  ['text read as a tag', withUrl('!s3cret'), /line 5.*needs quotes/],
  ['an alias inside its anchor', 'a: &a { b: *a }', /line 1.*anchor that ends before it/],
  ['a merge of text', `${MINIMAL}<<: s3cret`, /merges what is not a section/],
  ['a key that objects cannot hold', MINIMAL.replace('  events:', '  __proto__:'), /line 3.*rename it/],
  ['a number as a key', MINIMAL.replace('  events:', '  2024:'), /pipelines.2024: .*quotes/],
  [
    'a routing key read as a comment',
    withQueue('q\n      bind:\n        - exchange: x\n          routing_key: #'),
    /routing_key: .*quotes/,
  ],
  ['yes for true', `${MINIMAL}    paused: yes`, /paused: must be true or false/],
];
for (const [title, text, pattern] of REFUSED) test(`refuses ${title}`, () => assertFault(text, pattern));

test('words that an older YAML reads as booleans or dates are text', () => {
  for (const word of ['y', 'N', 'yes', 'No', 'ON', '2024-01-31']) {
    const { pipelines } = parse(withQueue(word).replace('  events:', `  ${word}:`));
    assert.deepEqual(pipelines[word].rabbitmq.queue, [word]);
  }
});

test('shares settings through anchors and merges', () => {
  const text = `project: p
pipelines:
  a:
    rabbitmq: &broker { url: "amqp://u:\${PASSWORD}@h", queue: a, prefetch: 7 }
    pubsub: &sink { topic: events }
  b:
    rabbitmq: { queue: b, <<: *broker }
    pubsub: *sink
`;
  const { a, b } = parse(text, { PASSWORD: '%' }).pipelines;
  assert.deepEqual(b, { ...a, rabbitmq: { ...a.rabbitmq, url: ['amqp://u:%25@h'], queue: ['b'] } });
});

test('refuses aliases that expand without bound', () => {
  const levels = Array.from({ length: 9 }, (_, i) => `k${i + 1}: &k${i + 1} [${Array(9).fill(`*k${i}`).join(', ')}]`);
  assertFault(['k0: &k0 x', ...levels].join('\n'), /aliases expand too far/);
});
