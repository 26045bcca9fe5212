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

/** Journals store this as JSON, so its keys and those within it must never change. */
export interface Checkpoint extends Offset {
  readonly plan?: PendingAppend | undefined;
}

/** The record of one sink's checkpoint, as its owner has it. */
export interface Journal {
  /** As it was last saved. */
  readonly checkpoint: Checkpoint;
  /** Fires when this process is no longer the owner. */
  readonly ended: AbortSignal;
  /** Resolves only if nobody had taken over by then, so that whoever takes over later will see it. Otherwise it ends. */
  save(checkpoint: Checkpoint): Promise<void>;
  end(cause: unknown): void;
}

/** Saves one sink's checkpoint as its messages are settled. */
export interface Committer {
  /** Every message before the offset is settled. */
  advance(offset: Offset): Promise<void>;
}

/** A partition, for as long as this process owns it. Each takeover makes a new object. */
export interface PartitionRef {
  readonly name: string;
}

/** Where in a stream a delivery is. */
export interface Position {
  readonly partition: PartitionRef;
  /** Just after this message. */
  readonly offset: Offset;
}
