// Where Millrace is known to break a promise. While an entry is true, the simulation does not draw or check that case.
// Set it to false with the fix, and then remove it.

export const KNOWN_FAULTS = {
  /** A node that is down, or that has no replica, keeps its partitions. */
  nodeKeepsPartitions: true,
  /** Each pipeline shares out its partitions by itself. */
  unevenSpread: true,
};
