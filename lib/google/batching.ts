import type { Batching } from '../sinks/sink.ts';

/** Larger batches save no CPU, and cost memory. */
export const UNORDERED: Omit<Batching, 'messages'> = { bytes: 500_000, lingerMs: 10, inFlight: 16 };

/**
 * A lane moves one batch in each round trip, so these are larger and more. One socket to Google carries a hundred calls at
 * a time.
 */
export const IN_LANES: Omit<Batching, 'messages'> = { bytes: 2_000_000, lingerMs: 5, inFlight: 64 };
