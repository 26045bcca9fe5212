import type { Batching } from '../sinks/sink.ts';

/** A request costs gRPC as much CPU as some fifty messages do. Larger batches save no more, and cost memory. */
export const UNORDERED: Omit<Batching, 'messages'> = { bytes: 1_000_000, lingerMs: 10, inFlight: 16 };

/**
 * A lane moves one batch in each round trip, so these are larger and more. One socket to Google carries a hundred calls at
 * a time.
 */
export const IN_LANES: Omit<Batching, 'messages'> = { bytes: 2_000_000, lingerMs: 5, inFlight: 64 };
