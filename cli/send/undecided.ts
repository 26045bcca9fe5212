// Lines that may not be bodies, though the user has not said. Once they are sent, they cannot be taken back.
import type { Clock } from '../../lib/clock.ts';
import { UserError } from '../../lib/errors.ts';
import { FENCE_FAULT } from '../../lib/text/pasted.ts';
import { isFenceLine, isUnfinished } from '../../terminal/documents.ts';
import { continuesEnvelopes, WHICH_IS_MEANT } from '../../terminal/envelopes.ts';
import { inputName, type Line, MAX_LINE_BYTES } from '../../terminal/lines.ts';

/** How much of a pipe is held, and for how long, in wait for a line that is not an envelope. */
const HELD = { lines: 10_000, bytes: MAX_LINE_BYTES, ms: 2000 };

function refusal(file: string, lines: string, cut: Line | undefined): UserError {
  const except = cut ? `, except that line ${cut.number} is cut off` : '';
  return new UserError(`${inputName(file)}: ${lines} is an envelope${except}, so nothing was sent. ${WHICH_IS_MEANT}`);
}

/** Throws in place of a line that is a Markdown fence. */
export async function* unlessFenced(lines: AsyncIterable<Line>, file: string): AsyncGenerator<Line> {
  for await (const line of lines) {
    if (isFenceLine(line)) {
      const ifMeant = 'or give --no-envelopes if each line is a body as it stands';
      throw new UserError(`${inputName(file)}: line ${line.number}: ${FENCE_FAULT}, ${ifMeant}`);
    }
    yield line;
  }
}

/** Throws if every line is an envelope. It keeps none of them, since a file can be read again. */
export async function refuseEnvelopeFile(lines: AsyncIterable<Line>, file: string): Promise<void> {
  let count = 0;
  let cut: Line | undefined;
  for await (const line of lines) {
    if (!continuesEnvelopes(line, count++)) return;
    if (isUnfinished(line)) cut ??= line;
  }
  if (count > 0) throw refusal(file, 'every line', cut);
}

/** A pipe's lines. It may never end, so it is judged by how it begins. */
export async function* unlessEnvelopes(lines: AsyncGenerator<Line>, file: string, clock: Clock): AsyncGenerator<Line> {
  const held: Line[] = [];
  let bytes = 0;
  let next = await lines.next();
  if (next.done) return;
  const deadline = clock.monotonic() + HELD.ms;
  while (continuesEnvelopes(next.value, held.length)) {
    bytes += next.value.bytes.length;
    held.push(next.value);
    const hasRoom = held.length < HELD.lines && bytes < HELD.bytes;
    const following = hasRoom ? await clock.within(deadline - clock.monotonic(), lines.next()) : undefined;
    if (!following || following.done) {
      throw refusal(file, following ? 'every line' : 'every line so far', held.find(isUnfinished));
    }
    next = following;
  }
  yield* held.splice(0);
  yield next.value;
  yield* lines;
}
