// Where Millrace is known to break a promise. While an entry is true, the simulation does not draw or check that case.
// Set it to false with the fix, and then remove it.

export const KNOWN_FAULTS = {
  /** A replay into an `exactly_once` table can double rows after a takeover, a lost reply or a config change. */
  replayDoublesRows: true,
};
