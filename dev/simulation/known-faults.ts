// Where Millrace is known to break a promise. While an entry is true, the simulation does not draw or check that case.
// Set it to false with the fix, and then remove it.

export const KNOWN_FAULTS = {
  /**
   * A transform that throws on every message has its whole queue parked. Failing pipelines that hold large messages
   * stop a healthy one's. A wait for memory, a journal or an alarm does not show in both `state()` and the log.
   */
  failingPipelines: true,
  /** A pipeline that waits for a slow or full parking queue says so in the log, but not in `state()`. */
  parkingWaitIsOnlyLogged: true,
  /** A replay into an `exactly_once` table can double rows after a takeover, a lost reply or a config change. */
  replayDoublesRows: true,
  /**
   * A key's later messages are published while an earlier one waits to be parked. If its worker ends first, and the next
   * finds nothing wrong with it, it comes late without having been parked. The docs say that only of a replay.
   */
  almostParkedComesLate: true,
};
