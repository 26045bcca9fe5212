// The broker's nodes: which of them answer, and what becomes of queues and streams when one dies.
import type { Run } from '../run.ts';
import type { Fault } from '../scenario/types.ts';
import type { Stream } from './stream.ts';

/** To elect a stream's leader, RabbitMQ stops all its replicas and starts them again. */
const REPLICA_RESTART_MS = 1000;

export class Cluster {
  readonly #run: Run;
  /** By name: until when a queue or a stream has no leader. */
  readonly #leaderless = new Map<string, number>();

  constructor(run: Run) {
    this.#run = run;
  }

  /** What an attempt to connect meets. */
  reach(node: number): 'up' | 'refused' | 'silent' {
    const { now, scenario } = this.#run;
    const fault = scenario.faults.find((each) => 'node' in each && each.node === node);
    if (!fault) return 'up';
    if (fault.kind === 'node-joins') return now < fault.at ? 'refused' : 'up';
    if (now < fault.at) return 'up';
    return fault.kind === 'node-killed' ? 'refused' : 'silent';
  }

  /** Those that the dead node led are without a leader until the fault's end. */
  loseLeaders(names: Iterable<string>, { at, ms }: Fault): void {
    for (const name of names) if (this.#run.random.chance(0.5)) this.#leaderless.set(name, at + ms);
  }

  /** When it has a leader again, or 0 if it has one. */
  electedAt(name: string): number {
    const at = this.#leaderless.get(name) ?? 0;
    return at > this.#run.now ? at : 0;
  }

  /** A node that joins gets no replica of the streams that are already there. */
  hasReplica(node: number, { name, createdAt }: Stream): boolean {
    const { now, scenario } = this.#run;
    const electedAt = this.electedAt(name);
    if (electedAt > 0 && electedAt - now < REPLICA_RESTART_MS) return false;
    return !scenario.faults.some(
      (fault) => fault.kind === 'node-joins' && fault.node === node && createdAt <= fault.at,
    );
  }
}
