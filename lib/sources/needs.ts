// Which sinks still need a message that was parked. The config may have changed by the time it is replayed.

/** What a parked copy says of the sinks. */
export interface Recipients {
  /** The sinks that refused it. With none, no sink was given it. */
  sinks: readonly string[];
  /** Only after a transform or from a stream: the sinks that have all their outputs. A replay goes to any other. */
  storedIn?: readonly string[] | undefined;
}

export interface SinkName {
  readonly name: string;
  readonly kind: string;
}

export type Needs = (sink: string) => boolean;

export const EVERY_SINK: Needs = () => true;

/** Where it cannot tell, it names more sinks, since a duplicate is better than a gap. */
export function needsOf(replay: Recipients | undefined, sinks: readonly SinkName[]): Needs {
  if (!replay) return EVERY_SINK;
  const { sinks: refusers, storedIn } = replay;
  // A fixed transform may route to a sink that the message was never sent to, and so was not parked for.
  if (storedIn) return (sink) => !storedIn.includes(sink);
  if (refusers.length === 0) return EVERY_SINK;
  // Any sink may have taken the place of one that is gone, unless that had its kind's name, as a lone sink has.
  const gone = refusers.filter((refuser) => !sinks.some(({ name }) => name === refuser));
  if (gone.some((name) => !sinks.some(({ kind }) => kind === name))) return EVERY_SINK;
  const heirs = sinks.filter(({ kind }) => gone.includes(kind)).map(({ name }) => name);
  return (sink) => refusers.includes(sink) || heirs.includes(sink);
}
