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
  /** Only for a stream's sinks: the topic or table in full. */
  readonly destination?: string | undefined;
}

/** Each sink's topic or table, by the name that the sink had when a copy was made. */
export type Destinations = Readonly<Record<string, string>>;

export const destinationsOf = (sinks: readonly SinkName[]): Destinations =>
  Object.fromEntries(sinks.flatMap(({ name, destination }) => (destination ? [[name, destination]] : [])));

/** What a copy from a stream says, in the names that its topics and tables have today. */
export function renamed(copy: Recipients, then: Destinations | undefined, sinks: readonly SinkName[]): Recipients {
  const named = (name: string) => sinks.find((sink) => sink.name === name);
  if (!then) {
    // A lone sink has its kind's name. If that has become a list, each has the message or reads the stream for itself.
    const ofKind = (name: string) => sinks.filter(({ kind }) => kind === name).map((sink) => sink.name);
    return { ...copy, storedIn: copy.storedIn?.flatMap((name) => (named(name) ? name : [name, ...ofKind(name)])) };
  }
  const today = (name: string) =>
    Object.hasOwn(then, name) ? sinks.find(({ destination }) => destination === then[name])?.name : name;
  // One that is gone keeps its name, under which a new one may have taken its place, unless an old one has that now.
  const gone = (name: string) =>
    Object.values(then).includes(named(name)?.destination ?? '') ? `${then[name]}` : name;
  return {
    sinks: copy.sinks.map((name) => today(name) ?? gone(name)),
    storedIn: copy.storedIn?.flatMap((name) => today(name) ?? []),
  };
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
