// How far a sink has come in one partition of a stream. A stream forgets nothing when it is acked, so this is recorded.

/** Everything before `next` is done with. */
export interface Offset {
  readonly next: number;
  /** Of the message at `next - 1`, if one was read there. It tells a stream from another of the same name. */
  readonly digest?: number | undefined;
  /** The partition has had compressed batches, so even a gap of one offset may hide a message. */
  readonly hadBatches?: boolean | undefined;
}

/** An append that takes a write stream from so many rows to so many. If it lands, the sink has come to `mark`. */
export interface PendingAppend {
  readonly writeStream: string;
  readonly from: number;
  readonly to: number;
  readonly mark: Offset;
  /** Only if it writes replayed messages: their offsets, which are no longer parked once it lands. */
  readonly replayed?: readonly number[] | undefined;
}

/** What a table with `exactly_once` has passed and still lacks. Whoever moves the checkpoint keeps this as it is. */
export interface StoredParked {
  /** It says nothing of this offset and later ones. */
  readonly before: number;
  /** The bounds of their ranges, each as its distance from the last, in a JSON array that is deflated and in base64. */
  readonly offsets: string;
  /** Set when the stream has been recreated, to tell copies of the old one's messages from those of the new. */
  readonly incarnation?: number | undefined;
}

/** Journals store this as JSON, so its keys and those within it must never change. */
export interface Checkpoint extends Offset {
  readonly plan?: PendingAppend | undefined;
  readonly parked?: StoredParked | undefined;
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

/** The parked messages that a sink still lacks, by their offsets. */
export interface ParkedRecord {
  has(offset: number): boolean;
  readonly isLarge: boolean;
  /** Takes every offset so far for parked, which takes no room, and is as good once no copy is left to replay. */
  forget(): void;
}

/** Saves one sink's checkpoint as its messages are settled. */
export interface Committer {
  /** Every message before the offset is settled. */
  advance(offset: Offset): Promise<void>;
  /** Only if the sink writes each message once. */
  readonly parked?: ParkedRecord;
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
  /** It comes from the retry queue, and so out of order. */
  readonly isReplay?: boolean;
}
