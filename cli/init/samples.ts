// Reads sample messages as the worker will read them.

import { type DecodeOptions, loadFormat } from '../../lib/decode/index.ts';
import { MAX_BODY_BYTES } from '../../lib/decode/limits.ts';
import { UserError } from '../../lib/errors.ts';
import { withStatedScales } from '../../lib/sinks/bigquery/columns/debezium.ts';
import { type Fields, isFields } from '../../lib/sinks/bigquery/columns/value.ts';
import { isFenceLine, messagesIn, pastedInJson, splitDocuments } from '../../terminal/documents.ts';
import { envelopesWarning, type MessageLine, openEnvelope } from '../../terminal/envelopes.ts';
import { inputName, type Line, readNumberedLines } from '../../terminal/lines.ts';

const MAX_LINES = 200_000;
const LIMIT = `${MAX_BODY_BYTES / 1e6} MB or ${MAX_LINES} lines`;
const CUT = `Only the first ${LIMIT} of the samples were read.`;
const ARRAY =
  "The samples are an array on one line, which `test` and `send` take for one message. For them, split it with jq -c '.[]'.";

export interface Samples {
  objects: Fields[];
  format: DecodeOptions['format'];
  /** Those that envelopes name. */
  pipelines: string[];
  /** Whether `send` can take the same file. */
  canBeSent: boolean;
  notes: string[];
}

async function firstLines(file: string): Promise<{ lines: Line[]; cut: boolean }> {
  const lines: Line[] = [];
  let bytes = 0;
  for await (const line of readNumberedLines(file)) {
    bytes += line.bytes.length + 1;
    if (bytes > MAX_BODY_BYTES || lines.length === MAX_LINES) return { lines, cut: true };
    lines.push(line);
  }
  return { lines, cut: false };
}

/** It stops at the limit too, since a small file of compressed bodies can inflate to gigabytes. */
async function decodeAs(format: DecodeOptions['format'], messages: readonly MessageLine[]) {
  const decoder = await loadFormat({ format });
  const objects: Fields[] = [];
  const faults: string[] = [];
  let inflated = 0;
  for (const { number, bytes, ...metadata } of messages) {
    if (inflated > MAX_BODY_BYTES) break;
    const { body, textBytes } = decoder.decode({ ...metadata, body: bytes });
    inflated += textBytes;
    const value = 'value' in body ? withStatedScales(body.value) : null;
    if (isFields(value)) objects.push(value);
    else faults.push(`line ${number}: ${'error' in body ? body.error + pastedInJson(bytes) : 'It is not an object.'}`);
  }
  return { format, objects, faults };
}

/** `envelopes` is undefined if the user has not said. */
export async function readSamples(file: string, envelopes?: boolean): Promise<Samples> {
  const refuse = (fault: string) => new UserError(`${inputName(file)}: ${fault}`);
  const { lines, cut } = await firstLines(file);
  const [first] = lines;
  const tooLarge = refuse(`holds a document of over ${LIMIT}; give fewer samples, or one a line`);
  if (!first) throw cut ? tooLarge : refuse('is empty; give it JSON messages, one a line');

  // As `mongoexport --jsonArray` writes.
  const isArray = !cut && lines.length === 1 && /^\s*\[/.test(first.bytes.toString());
  const found = isArray
    ? splitDocuments(lines, file)
    : await messagesIn(lines, file).catch((error) => Promise.reject(cut ? tooLarge : error));
  const messages: MessageLine[] = envelopes ? found.map((line) => openEnvelope(line, file)) : found;

  // Only an envelope can hold a binary body. Protobuf is not tried, since it needs a schema.
  const asJson = await decodeAs('json', messages);
  const packed = envelopes && asJson.faults.length > 0 ? await decodeAs('msgpack', messages) : asJson;
  const { format, objects, faults } = packed.objects.length > asJson.objects.length ? packed : asJson;
  if (objects.length === 0) {
    const cause = faults.length > 0 ? ` From ${faults[0]}` : '';
    const protobuf = envelopes ? ' For Protobuf, set decode and write the columns from the schema.' : '';
    throw refuse(`holds no JSON object to take columns from.${cause} Fix it, or leave out --sample.${protobuf}`);
  }

  const warning = envelopes === undefined && envelopesWarning(found, file);
  const isInDoubt = warning || (envelopes === undefined && lines.some(isFenceLine));
  const notes = [
    warning,
    (cut || objects.length + faults.length < messages.length) && CUT,
    isArray && ARRAY,
    faults.length > 0 && `Skipped ${faults.length} of the samples, first ${faults[0]}`,
  ];
  return {
    objects,
    format,
    pipelines: [...new Set(messages.flatMap(({ pipeline }) => pipeline ?? []))],
    canBeSent: !isInDoubt && found[0] === first && found.length === lines.length,
    notes: notes.filter((note) => typeof note === 'string'),
  };
}
