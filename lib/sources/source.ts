// What the rest of Millrace knows about a queue, whichever system keeps it.

import type { Finding } from '../config/findings.ts';
import type { Message } from '../message.ts';
import type { Account } from '../pipeline/budget.ts';
import type { Committer, Journal, PartitionRef, Position } from './checkpoint.ts';
import type { Recipients, SinkName } from './needs.ts';
import type { ParkingPlace } from './parked.ts';
import type { Envelope, Sender } from './sending.ts';

/** Why a message is parked. It is stored with the message. */
export interface Parking extends Recipients {
  /** A short, fixed phrase to group by, such as `too_large`. */
  reason: string;
  /** For a person. It may quote the body, so it is never logged. */
  detail: string;
}

export interface ExactProperties {
  json: string;
  /** In the source's own encoding and with the headers, if JSON cannot tell the type of some value. */
  encoded: Buffer | undefined;
}

/** One delivery of a message, as it came from its queue. */
export interface Original {
  readonly message: Message;
  /** Set if it was parked, and someone sent it on. */
  readonly replay?: Recipients | undefined;
  /** Why no topic or table should be given it, as when the source could not read it. Its handler parks it. */
  readonly fault?: Omit<Parking, keyof Recipients> | undefined;
  /** Only from a source whose messages have more than a `Message` holds. */
  properties?(): ExactProperties;
}

/** Whether a worker may have had the message before. */
export const isRepeat = ({ message, replay }: Original): boolean => message.redelivered || !!replay;

/** A message that its queue has delivered, and still keeps. Its handler calls exactly one of `ack` and `park`, once. */
export interface Delivery extends Original {
  /** Only from a stream. */
  readonly position?: Position | undefined;
  /** Its queue delivers no more until one that is held has been settled. It may change while it is held. */
  readonly fillsWindow?: boolean | undefined;
  /** The queue has taken the message back, and will deliver it again. It must be settled all the same. */
  readonly revoked?: boolean | undefined;
  /** Its memory is a loan from the worker's pool. */
  readonly isBorrowed?: boolean | undefined;
  /** Whether the sink lacks the message. Routing decides whether it should have it. */
  needs(sink: string): boolean;
  /**
   * Has the queue take the message back, so that its memory is free once it is settled. Where order matters, the messages
   * behind it are revoked with it. A `park` that is under way gives up. Returns false if that could lose the message.
   */
  revoke?(): boolean;
  /** Copies its body out of any larger buffer, since the memory budget counts only the body. */
  compact?(): void;
  /** Lets the queue forget the message. If the queue has taken it back, this does nothing and the message comes again. */
  ack(): void;
  /**
   * Stores the message in the parking place and then acks it, trying until that succeeds. Resolves to false if the
   * queue takes the message back first, so that it comes again. Never rejects.
   */
  park(parking: Parking): Promise<boolean>;
}

export interface ConsumerState {
  /** Why messages are not being taken, with the fix if one is known. Absent while they are. */
  problem?: string | undefined;
  /** Something that needs fixing, though messages are being taken. */
  warning?: string | undefined;
  /** The source refuses writes, so that nothing can be parked. */
  blocked: boolean;
  /** Deliveries given to the handler and not yet settled. */
  held: number;
}

/** Takes messages from one queue until it is stopped, and recovers from every fault by itself. */
export interface Consumer {
  state(): ConsumerState;
  /** If its window is full, takes more messages than it otherwise would, as far as `prefetch` and memory allow. */
  widen(): void;
  /** Takes no more. Once this resolves no delivery follows; those already given can still be settled. Never rejects. */
  stop(): Promise<void>;
  /** Sends the last acks and requeues whatever is unsettled. Ends within about a second, and never rejects. */
  close(): Promise<void>;
}

export interface DeliveryHandler {
  readonly sinks: readonly SinkName[];
  /** Some sink saves checkpoints of its own, so only a partition's owner can write what is replayed from it. */
  readonly writesOnce?: boolean;
  /** Never throws. */
  take(delivery: Delivery): void;
  /** Told of each message that the source parks by itself, because it cannot be made into a delivery. */
  parked(reason: string): void;
  /**
   * A partition of a stream has been taken over. It gives a committer if the sink saves checkpoints of its own, and rejects if
   * it cannot be told how far that sink has come.
   */
  takeOver(sink: string, partition: PartitionRef, journal: Journal): Promise<Committer | undefined>;
  /** A stream's retention deleted these offsets before they were read. */
  overtaken(partition: string, from: number, to: number): void;
  /** Why the pipeline is not writing, as a sentence. A sink that may only be refusing bad messages does not count. */
  whyNotWriting(): string | undefined;
  /** The same, but it asks the sinks, and so needs no message. Settles within a few seconds. */
  probeSinks(): Promise<string | undefined>;
  /** For the messages that are held. One that is larger than the share is taken when there is room to borrow. */
  readonly memory: Account;
}

export interface Queue {
  readonly name: string;
  /** Only if the name is a pattern: whether it stands for this queue. */
  readonly matches?: ((name: string) => boolean) | undefined;
  /** Further streams that are consumed with it. */
  readonly others?: readonly string[];
  consume(handler: DeliveryHandler): Consumer;
}

/** All of a pipeline's queues, added up, retry queues included. Rates are messages a second. */
export interface Depth {
  ready: number;
  /** Absent where the source cannot tell, as are the fields below that may be. */
  unacknowledged?: number | undefined;
  /** How many processes consume. */
  consumers: number;
  arrivalRate?: number | undefined;
  /** Acks. */
  throughput?: number | undefined;
  parked?: number | undefined;
  /** The source is short of memory or disk, and blocks its producers. */
  alarm?: boolean | undefined;
  /** The age of the oldest message that is ready or unacknowledged, by its timestamp. */
  oldestSeconds?: number | undefined;
  /** Where that is not known: some message has been in the queue for at least this long. */
  waitedSeconds?: number | undefined;
  /** How long these numbers take to show a change in full. */
  lagSeconds: number;
  capped?: CappedDepth | undefined;
  /** The most workers that can share the work, as with the partitions of a stream. */
  maxWorkers?: number | undefined;
  /** Why these numbers are less complete than they should be, with the fix. It is safe to log. */
  warning?: string | undefined;
}

/**
 * The part of a depth that is in queues which deliver to only so many workers, however many are connected. Without
 * rates of its own, all of the pipeline's traffic is taken to pass through it.
 */
export interface CappedDepth extends Pick<Depth, 'ready' | 'unacknowledged' | 'arrivalRate' | 'throughput'> {
  maxConsumers: number;
}

/** What a source is told of the pipeline that reads it. */
export interface PipelineInfo {
  project: string;
  pipeline: string;
  /** Some sink needs the messages in their order. */
  ordered: boolean;
  /** `destination` is the topic or table in full. */
  sinks: readonly (SinkName & { destination: string; routingKeys?: readonly string[] | undefined })[];
}

/** Where one pipeline's messages come from. */
export interface Source {
  readonly queues: readonly Queue[];
  /**
   * Changes nothing, and settles within a few seconds. `not-declared` means that a queue is missing and a worker would
   * create it. A count that cannot be read is never zero: this rejects, with a cause and a fix that are safe to log.
   */
  measure(): Promise<Depth | 'not-declared'>;
  /** Nothing connects until one is scanned. */
  parkingPlaces(): ParkingPlace[];
  /** Looks for whatever would stop delivery or lose messages. Changes nothing, has deadlines, and never rejects. */
  check(): Promise<Finding[]>;
  /** Creates the queue if a worker would. Its messages reach no other queue. Rejects with a cause and a fix. */
  sender(envelope: Envelope): Promise<Sender>;
}
