// How far a sink has come in one partition of a stream. A stream forgets nothing when it is acked, so this is recorded.

/** Everything before `next` is done with. */
export interface Offset {
  readonly next: number;
  /** Of the message at `next - 1`, if one was read there. It tells a stream from another of the same name. */
  readonly digest?: number | undefined;
}

/** An append that takes a write stream from so many rows to so many. If it lands, the sink has come to `mark`. */
export interface PendingAppend {
  readonly writeStream: string;
  readonly from: number;
  readonly to: number;
  readonly mark: Offset;
}

export interface Checkpoint extends Offset {
  readonly plan?: PendingAppend | undefined;
}

/** The record of one position, as its owner has it. */
export interface Journal {
  /** As it was last saved. */
  readonly checkpoint: Checkpoint;
  /** Fires when this process is no longer the owner. */
  readonly ended: AbortSignal;
  /** Resolves only if nobody had taken over by then, so that whoever takes over later will see it. Otherwise it ends. */
  save(position: Checkpoint): Promise<void>;
  end(cause: unknown): void;
}

/** A sink's own hold on its journal. */
export interface Committer {
  /** Every message before the mark is settled. */
  advance(mark: Offset): Promise<void>;
}

/** Where in a partition a delivery is. */
export interface Place {
  /** Just after this message. */
  readonly mark: Offset;
  /** By sink. */
  readonly committers: ReadonlyMap<string, Committer>;
}
