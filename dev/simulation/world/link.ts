// One direction of a socket. Frames arrive late, and in order.
import type { Run } from '../run.ts';

type Frame = () => void;

export class Link {
  /** Whatever is on its way is lost, as is all that follows. */
  severed = false;
  readonly #run: Run;
  readonly #mostMs: number;
  readonly #enter: (read: Frame) => void;
  #last: { sentAt: number; dueAt: number; frames: Frame[] | undefined } = { sentAt: 0, dueAt: 0, frames: undefined };

  /** `enter` is the way into the process at the far end, which may be frozen. */
  constructor(run: Run, mostMs: number, enter = (read: Frame) => read()) {
    this.#run = run;
    this.#mostMs = mostMs;
    this.#enter = enter;
  }

  /** It is read in a step of its own, so promises that it settles have run before the next is read. */
  send(frame: Frame, delayMs = 0): void {
    this.#begin([frame], delayMs);
    this.#last.frames = undefined;
  }

  /** It is read together with others that were sent this way at the same moment. */
  pour(frame: Frame): void {
    if (this.#last.frames && this.#last.sentAt === this.#run.now) this.#last.frames.push(frame);
    else this.#begin([frame], 0);
  }

  #begin(frames: Frame[], delayMs: number): void {
    const { now, random, timeline } = this.#run;
    const dueAt = Math.max(this.#last.dueAt, now + delayMs + this.#mostMs * (0.1 + 0.9 * random.next()));
    this.#last = { sentAt: now, dueAt, frames };
    timeline.at(dueAt, () => {
      if (this.severed) return;
      this.#enter(() => {
        for (const frame of frames) frame();
      });
    });
  }
}
