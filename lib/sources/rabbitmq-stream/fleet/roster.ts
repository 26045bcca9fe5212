// The other workers of one pipeline, as their heartbeats show them.
//
// Its time passes only as this worker's own heartbeats come back from the stream. So an alarm, an election or a freeze of
// this process, which hold up every heartbeat alike, make nobody look dead.
import * as z from 'zod';
import type { Member } from './assignment.ts';

/** In a worker's own intervals. It is gone after the first, and after the second if the broker no longer counts it. */
const GONE_BEATS = 5;
const LATE_BEATS = 1.5;

const names = z.array(z.string());
const state = z.object({ holds: names, takes: names, busy: names });

const heartbeat = z.object({
  worker: z.string(),
  number: z.number(),
  sentAt: z.number(),
  everyMs: z.number(),
  /** How many workers its writer knows of. */
  workers: z.number(),
  /** Left out while it has not changed and nobody has asked. */
  state: state.optional(),
  /** Asks every worker for its state. */
  hello: z.boolean().optional(),
  goodbye: z.boolean().optional(),
});

export type Heartbeat = z.infer<typeof heartbeat>;
export type WorkerState = z.infer<typeof state>;

export function parseHeartbeat(content: Buffer): Heartbeat | undefined {
  try {
    return heartbeat.parse(JSON.parse(content.toString()));
  } catch {
    // A binding or a slip of the hand can put anything in a stream.
    return undefined;
  }
}

interface Peer extends Member {
  everyMs: number;
  heardAt: number;
  /** False if heartbeats may have been missed since it told its state. */
  isCurrent: boolean;
}

export class Roster {
  readonly peers = new Map<string, Peer>();
  /** By the last word of each one's holder, which outlasts a handover. */
  readonly busy = new Set<string>();
  /** Whether every live worker has been heard since this one began to listen. */
  isComplete = false;
  readonly #changed: (abandoned: readonly string[]) => void;
  #time = 0;
  #joinedAt = 0;

  /** `changed` is also given the partitions of a worker that went without a goodbye. */
  constructor(changed: (abandoned: readonly string[]) => void) {
    this.#changed = changed;
  }

  /** Call it before listening again after a break. */
  rejoin(): void {
    this.isComplete = false;
    this.#joinedAt = this.#time;
    for (const peer of this.peers.values()) peer.isCurrent = false;
  }

  /** Takes in a peer's heartbeat. Returns false if that peer has to be asked for its state. */
  hear({ worker, everyMs, state, goodbye }: Heartbeat): boolean {
    if (goodbye) this.peers.delete(worker);
    else if (state) this.peers.set(worker, { ...state, everyMs, heardAt: this.#time, isCurrent: true });
    else {
      const peer = this.peers.get(worker);
      if (peer) Object.assign(peer, { everyMs, heardAt: this.#time });
      return peer?.isCurrent ?? false;
    }
    if (state) this.noteBusy(state);
    this.#changed([]);
    return true;
  }

  noteBusy({ holds, busy }: WorkerState): void {
    for (const partition of holds) this.busy.delete(partition);
    for (const partition of busy) this.busy.add(partition);
  }

  /** One of this worker's own heartbeats has come back, this long after the last. */
  advance(ms: number, everyMs: number): void {
    this.#time += Math.min(ms, everyMs);
    this.#drop((peer) => this.#time - peer.heardAt >= GONE_BEATS * peer.everyMs);
    if (this.#time - this.#joinedAt >= GONE_BEATS * everyMs) this.#complete();
  }

  /** This worker included. */
  get heardLately(): number {
    return 1 + [...this.peers.values()].filter((peer) => !this.#isLate(peer)).length;
  }

  get isInDoubt(): boolean {
    return !this.isComplete || this.heardLately <= this.peers.size;
  }

  /** The broker counts no more workers than were heard lately, so nobody else is worth waiting for. */
  closeRanks(): void {
    this.#drop((peer) => this.#isLate(peer));
    this.#complete();
  }

  /** The other workers that say they hold it. */
  holdersOf(partition: string): string[] {
    return [...this.peers].flatMap(([worker, { holds }]) => (holds.includes(partition) ? worker : []));
  }

  #isLate({ isCurrent, heardAt, everyMs }: Peer): boolean {
    return !isCurrent || this.#time - heardAt > LATE_BEATS * everyMs;
  }

  #drop(isGone: (peer: Peer) => boolean): void {
    for (const [worker, peer] of this.peers) {
      if (!isGone(peer)) continue;
      this.peers.delete(worker);
      this.#changed(peer.holds);
    }
  }

  #complete(): void {
    if (this.isComplete) return;
    this.isComplete = true;
    this.#changed([]);
  }
}
