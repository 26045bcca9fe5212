// Reads a file of sample messages whole.
import { UserError } from '../../lib/errors.ts';
import { messagesIn } from '../../terminal/documents.ts';
import { envelopesWarning, type MessageLine, openEnvelope } from '../../terminal/envelopes.ts';
import { inputName, type Line, readNumberedLines } from '../../terminal/lines.ts';

// All of it is kept in memory, and a sample is for reading.
const MAX_MESSAGES = 10_000;
const MAX_LINES = 500_000;
const MAX_MIB = 64;

/** One message a line, or else pretty-printed JSON. `envelopes` is undefined if the user has not said. */
export async function readSample(
  file: string,
  envelopes: boolean | undefined,
  pipelines: string[],
): Promise<MessageLine[]> {
  const limit = `${MAX_MESSAGES.toLocaleString('en')} messages and ${MAX_MIB} MiB`;
  const tooLarge = new UserError(`${inputName(file)}: a sample has at most ${limit}; give only its first lines`);
  const lines: Line[] = [];
  let bytes = 0;
  for await (const line of readNumberedLines(file)) {
    bytes += line.bytes.length;
    if (lines.push(line) > MAX_LINES || bytes > MAX_MIB * 2 ** 20) throw tooLarge;
  }
  const messages = await messagesIn(lines, file);
  if (messages.length > MAX_MESSAGES) throw tooLarge;
  if (messages.length === 0) throw new UserError(`${inputName(file)}: has no messages; put one on each line`);
  const warning = envelopes === undefined && envelopesWarning(messages, file);
  if (warning) console.error(warning);
  return envelopes ? messages.map((line) => openEnvelope(line, file, pipelines)) : messages;
}
