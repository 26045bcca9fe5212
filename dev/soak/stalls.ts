// A stall is time in which one partition has confirmed messages that one sink lacks, and none of them arrives there. It is
// kept for each pair, since the others' progress would hide a partition that nobody reads. Flawed messages do not count.
import type { Ledger, SoakSink } from './ledger.ts';

export class Stalls {
  /** The longest stall that lasted up to the latest observation. */
  currentMs = 0;
  /** The longest since the last write-off, and where it was. */
  longest = { ms: 0, where: '' };
  readonly #ledger: Ledger;
  readonly #confirmed: readonly number[];
  readonly #lanes = new Map<string, { arrived: number; movedAt: number; writtenOff: number }>();

  /** `confirmed` is the producer's running count for each partition. */
  constructor(ledger: Ledger, confirmed: readonly number[]) {
    this.#ledger = ledger;
    this.#confirmed = confirmed;
  }

  /** Call it after each collection. */
  observe(now: number): void {
    const stalls = this.#each(now).map(({ sink, partition, lane, arrived, lacking }) => {
      const stall = Math.round(now - lane.movedAt);
      if (stall > this.longest.ms) this.longest = { ms: stall, where: `${sink}, partition ${partition}` };
      if (arrived > lane.arrived || lacking <= 0) lane.movedAt = now;
      lane.arrived = arrived;
      return stall;
    });
    this.currentMs = Math.max(...stalls);
  }

  waiting(): { sink: SoakSink; partition: number; lacking: number }[] {
    return this.#each().filter(({ lacking }) => lacking > 0);
  }

  /** Stops waiting for what is missing now, so that one loss does not count as a stall in every later round. */
  writeOff(now: number): void {
    this.currentMs = 0;
    this.longest = { ms: 0, where: '' };
    for (const { lane, lacking } of this.#each(now)) {
      lane.writtenOff += lacking;
      lane.movedAt = now;
    }
  }

  #each(now = performance.now()) {
    return [...this.#ledger.sinks].flatMap((sink) =>
      this.#ledger.arrived[sink].map((arrived, partition) => {
        const key = `${sink} ${partition}`;
        const lane = this.#lanes.get(key) ?? { arrived, movedAt: now, writtenOff: 0 };
        this.#lanes.set(key, lane);
        const lacking = (this.#confirmed[partition] ?? 0) - arrived - lane.writtenOff;
        return { sink, partition, lane, arrived, lacking };
      }),
    );
  }
}
