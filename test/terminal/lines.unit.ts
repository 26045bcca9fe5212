import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { UserError } from '../../lib/errors.ts';
import { tempFolder } from '../../local/processes.ts';
import { MAX_LINE_BYTES, readNumberedLines } from '../../terminal/lines.ts';

const folder = tempFolder('lines');
after(() => folder.remove());

function saved(content) {
  const file = join(folder.path, 'messages.txt');
  writeFileSync(file, content);
  return file;
}
const linesOf = (content) => Array.fromAsync(readNumberedLines(saved(content)), ({ bytes }) => bytes);
const refusal = (pattern) => (error) => error instanceof UserError && pattern.test(error.message);

const ENCODINGS = {
  'UTF-8': (text) => Buffer.from(text),
  'UTF-8 with a mark': (text) => Buffer.from(`\uFEFF${text}`),
  'UTF-16LE': (text) => Buffer.from(`\uFEFF${text}`, 'utf16le'),
  'UTF-16BE': (text) => Buffer.from(`\uFEFF${text}`, 'utf16le').swap16(),
};

test('every encoding and line ending gives the same lines and numbers, wherever a read happens to end', async () => {
  // Reads are 64 KiB, so these lengths put an ending, and each half of the emoji, on either side of the boundary.
  for (const length of [32_763, 32_764, 32_765, 32_766, 65_528, 65_529, 65_531, 65_532, 65_534]) {
    const long = `${'x'.repeat(length)}😀`;
    for (const [name, encode] of Object.entries(ENCODINGS)) {
      for (const ending of ['\n', '\r\n', '\r']) {
        const file = saved(encode([long, '', ' \t', ' {"a": "é"} ', 'last'].join(ending)));
        const lines = await Array.fromAsync(readNumberedLines(file), ({ number, bytes }) => `${number}:${bytes}`);
        assert.deepEqual(lines, [`1:${long}`, '4: {"a": "é"} ', '5:last'], `${name} ${JSON.stringify(ending)}`);
      }
    }
  }
});

test('bytes that are not UTF-8 stay as they are', async () => {
  const bytes = Buffer.from([0x01, 0xe9, 0xff, 0xfe, 0x85]);
  assert.deepEqual(await linesOf(Buffer.concat([bytes, Buffer.from('\n'), bytes])), [bytes, bytes]);
});

test('a NUL in any line is refused by its number, with the way to send a binary body', async () => {
  await assert.rejects(linesOf('a\n\n17\0paid\n'), refusal(/Line 3 has a NUL byte; .* body_base64/));
  // With no byte order mark, and a first line so short that it has one NUL.
  await assert.rejects(linesOf(Buffer.from('1\n2\n', 'utf16le')), refusal(/save it as UTF-8. Line 1 has a NUL/));
});

test('a file shorter than a byte order mark is read, and one with nothing else has no lines', async () => {
  assert.deepEqual(await linesOf('a'), [Buffer.from('a')]);
  for (const encode of Object.values(ENCODINGS)) assert.deepEqual(await linesOf(encode('')), []);
});

test('a line at the limit is read, and a longer one is refused by its number', async () => {
  const [line] = await linesOf(`${'x'.repeat(MAX_LINE_BYTES)}\r\n`);
  assert.equal(line.length, MAX_LINE_BYTES);
  await assert.rejects(linesOf(`a\n\n${'x'.repeat(MAX_LINE_BYTES + 1)}`), refusal(/line 3 is longer than .* 16 MiB/));
});

test('what cannot be read as lines is refused with its name and the cause', async () => {
  await assert.rejects(Array.fromAsync(readNumberedLines(join(folder.path, 'no'))), refusal(/no: does not exist/));
  await assert.rejects(Array.fromAsync(readNumberedLines(folder.path)), refusal(/is a folder/));
  const utf32 = Buffer.from(Uint32Array.of(0xfeff, 0x61, 0x62).buffer);
  const cutShort = ENCODINGS['UTF-16LE']('abcd').subarray(0, -1);
  for (const content of [gzipSync('a\n'), Buffer.from('{"a": 1}\n', 'utf16le'), utf32, cutShort]) {
    await assert.rejects(linesOf(content), refusal(/messages.txt: is not UTF-8 text; save it as UTF-8/));
  }
});
