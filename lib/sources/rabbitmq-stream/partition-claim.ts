// Holds one partition for a worker, and takes it over again after each fault.
//
// A claim only keeps workers from competing: the journal alone decides who may write.
import { brokerSays } from '../../amqp/errors.ts';
import { supervise } from '../../backoff.ts';
import type { Clock } from '../../clock.ts';
import { codeOf } from '../../errors.ts';
import { ignore, unlessAborted } from '../../waiting.ts';
import type { Membership } from './fleet/membership.ts';
import { PartitionSession, type PartitionSessionParts } from './partition-session.ts';
import { NoReplica, withReplica } from './replicas.ts';

const STEADY_MS = 5000;
const LAST_SAVE_MS = 800;
const RIVAL_MS = 250;
/** A replica is also missing for a moment while its stream elects a leader. */
const NO_REPLICA_MS = 3000;
/** A partition is busy once it has had messages in hand at most of the last few looks, and stays so between bursts. */
const BUSY_LOOKS = 5;
const BUSY_SHARE = 0.75;
const BUSY_MS = 5 * 60_000;

export interface ClaimEvents {
  started(): void;
  failed(code: unknown, problem: string): void;
  /** This worker cannot read it, though another might. */
  unreadable(cause: NoReplica): void;
}

export class PartitionClaim {
  problem: string | undefined;
  session: PartitionSession | undefined;
  /** It waits to learn from the heartbeats that no other worker holds the partition. */
  isConfirming = false;
  readonly #membership: Membership;
  readonly #parts: PartitionSessionParts;
  readonly #clock: Clock;
  readonly #stopped = new AbortController();
  #noReplicaSince: number | undefined;
  #activity = 0;
  #busyUntil: number;

  constructor(membership: Membership, parts: PartitionSessionParts) {
    this.#membership = membership;
    this.#parts = parts;
    this.#clock = parts.connections.consuming.clock;
    this.problem = `Taking over ${parts.partition}.`;
    // It stays as its last holder found it, so that a handover is never the cause of another.
    this.#busyUntil = membership.roster.busy.has(parts.partition) ? this.#clock.monotonic() + BUSY_MS : 0;
  }

  get leaving(): boolean {
    return this.#stopped.signal.aborted;
  }

  get isBusy(): boolean {
    return this.#busyUntil > 0;
  }

  /** Call it once a second. Returns whether `isBusy` has changed. */
  look(): boolean {
    const [wasBusy, now] = [this.isBusy, this.#clock.monotonic()];
    const isWorking = this.session?.readers.some(({ held }) => held > 0) ?? false;
    this.#activity += (Number(isWorking) - this.#activity) / BUSY_LOOKS;
    if (this.#activity > BUSY_SHARE) this.#busyUntil = now + BUSY_MS;
    else if (now >= this.#busyUntil) this.#busyUntil = 0;
    return this.isBusy !== wasBusy;
  }

  start(events: ClaimEvents): void {
    const { signal } = this.#stopped;
    void supervise(() => this.#run(events), {
      clock: this.#clock,
      signal,
      steadyMs: STEADY_MS,
      failed: async (error) => {
        const now = this.#clock.monotonic();
        this.problem = `Not reading ${this.#parts.partition}. ${brokerSays(error)}.`;
        this.#noReplicaSince = error instanceof NoReplica ? (this.#noReplicaSince ?? now) : undefined;
        if (!(error instanceof NoReplica)) events.failed(codeOf(error), this.problem);
        else if (now - (this.#noReplicaSince ?? now) >= NO_REPLICA_MS) events.unreadable(error);
        // Each new reader gets a whole new window, so none starts while the last one's is held.
        await unlessAborted(signal, this.session?.stop() ?? Promise.resolve());
      },
    });
  }

  /** No delivery follows. Resolves when those that are held are settled. */
  async stop(): Promise<void> {
    this.#stopped.abort();
    await this.session?.stop();
  }

  /** Saves how far it has come. */
  async close(): Promise<void> {
    void this.stop();
    if (this.session) await this.#clock.within(LAST_SAVE_MS, this.session.save().catch(ignore));
    this.session?.end();
  }

  async #run(events: ClaimEvents): Promise<void> {
    const { connections, partition } = this.#parts;
    await this.#confirm();
    if (this.leaving) return;
    const consuming = await withReplica(connections.consuming, partition);
    if (this.leaving) return;
    this.session = new PartitionSession({ ...this.#parts, connections: { ...connections, consuming } });
    await this.session.run(() => {
      this.problem = this.#noReplicaSince = undefined;
      events.started();
    });
  }

  /** A worker that was frozen or cut off would otherwise take the journals back from the one that replaced it. */
  async #confirm(): Promise<void> {
    const { signal } = this.#stopped;
    const isContested = () => !signal.aborted && this.#membership.roster.holdersOf(this.#parts.partition).length > 0;
    this.isConfirming = true;
    await this.#membership.echo(signal);
    while (isContested()) {
      await this.#clock.pause(RIVAL_MS, signal);
      if (!isContested()) await this.#membership.echo(signal);
    }
    this.isConfirming = false;
  }
}
