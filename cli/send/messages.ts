// The two things that `send` sends: a file's lines, and generated load.
import { randomUUID } from 'node:crypto';
import type { Clock } from '../../lib/clock.ts';
import { contentTypeOf, wholeLines } from '../../terminal/documents.ts';
import { type MessageLine, openEnvelope } from '../../terminal/envelopes.ts';
import type { Line } from '../../terminal/lines.ts';
import type { Numbered } from './deliver.ts';

const JSON_TYPE = 'application/json';

/** Checks the lines as it reads them. An envelope that names another pipeline is passed over. */
export async function* fromLines(
  lines: AsyncIterable<Line>,
  file: string,
  { first, envelopes }: { first: number; envelopes: { pipeline: string; all: string[] } | undefined },
): AsyncGenerator<Numbered> {
  for await (const line of wholeLines(lines, file)) {
    const {
      bytes: body,
      pipeline,
      ...message
    }: MessageLine = envelopes ? openEnvelope(line, file, envelopes.all) : line;
    if (message.number < first || (pipeline !== undefined && pipeline !== envelopes?.pipeline)) continue;
    const contentType = envelopes ? message.contentType : contentTypeOf(body);
    yield { ...message, body, id: message.id ?? randomUUID(), contentType };
  }
}

export interface Load {
  count: number;
  seconds: number;
  /** Bodies are padded to this many bytes. */
  size: number;
}

export async function* generate({ count, seconds, size }: Load, clock: Clock): AsyncGenerator<Numbered> {
  let end = Number.POSITIVE_INFINITY;
  for (let number = 1; number <= count && clock.monotonic() < end; number++) {
    const id = randomUUID();
    const fields = { id, sequence: number, sent_at: new Date(clock.now()).toISOString(), padding: '' };
    fields.padding = 'x'.repeat(Math.max(0, size - JSON.stringify(fields).length));
    yield { number, body: Buffer.from(JSON.stringify(fields)), id, contentType: JSON_TYPE };
    // The duration starts once the first message is sent, so that it leaves out the time to connect.
    if (number === 1) end = clock.monotonic() + seconds * 1000;
  }
}
