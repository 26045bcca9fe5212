import { printable } from '../../terminal/terminal.ts';
import type { Tally } from './deliver.ts';

export interface Result {
  pipeline: string;
  queue: string;
  tally: Tally;
  seconds: number;
  /** The messages are lines, which can be read again. */
  resumable: boolean;
}

const messages = (count: number) => `${count} ${count === 1 ? 'message' : 'messages'}`;

export function report({ pipeline, queue, tally, seconds, resumable }: Result, json = false): void {
  const { confirmed, refused, unknown, resumeAt, confirmedBeyond, failure } = tally;
  const resumeLine = resumable && failure !== undefined ? resumeAt : null;
  if (json) {
    const counts = { confirmed, refused, unknown, seconds: Number(seconds.toFixed(3)) };
    const resuming = { resume_line: resumeLine, confirmed_after_resume_line: confirmedBeyond };
    console.log(JSON.stringify({ pipeline, queue, ...counts, ...resuming, error: failure ?? null }));
  } else {
    console.log(`${messages(confirmed)} confirmed in ${printable(queue)}, in ${seconds.toFixed(1)} s.`);
  }
  if (failure === undefined) return;

  console.error(printable(failure));
  if (refused > 0) console.error(`${messages(refused)} refused.`);
  if (unknown > 0) console.error(`${messages(unknown)} sent without an answer, which may or may not be stored.`);
  if (resumeLine === null || confirmed + refused + unknown === 0) return;
  const twice = confirmedBeyond > 0 ? ` That sends ${messages(confirmedBeyond)} a second time.` : '';
  console.error(`Resume from line ${resumeLine}: run it again with --from-line ${resumeLine}.${twice}`);
}
