// What the sections of all sinks share: each may be one of a list, and has a name and a project.
import * as z from 'zod';
import { type Fault, isMap, type Path, showPath } from './faults.ts';
import type { Kind } from './kind.ts';
import { fits, projectId } from './names.ts';

/** A parked copy lists its sinks in a header, and all its headers must fit in one AMQP frame. */
const NAME_BYTES = 128;

type NamedKind = Kind<string, z.ZodObject> & { readonly namedBy: string; readonly takesOriginals?: true };

// Any topic's or table's name will do. None has a comma, which separates sinks in what commands print.
const sinkName = z
  .string()
  .regex(/^[\p{L}\p{M}\p{N}\p{Pc}\p{Pd}\p{Zs}.~+%]+$/u, 'must be letters, digits, spaces or any of - _ . ~ + %')
  .refine(fits(NAME_BYTES), `must be at most ${NAME_BYTES} bytes long`);

const sharedKeys = ({ key, namedBy, takesOriginals }: NamedKind) => ({
  name: sinkName
    .optional()
    .describe(
      takesOriginals
        ? `Its name in metrics and commands. The default is \`${key}\`.`
        : `Its name in metrics, parked messages and a transform's \`to\`. The default is \`${key}\`, or in a list the ${namedBy}.`,
    ),
  project: projectId.optional().describe(`The ${namedBy}'s project, if it is not the top-level one.`),
});

export type SharedKeys = z.output<z.ZodObject<ReturnType<typeof sharedKeys>>>;

type OneOrList<Section> = Section | Section[];

type Shape<Kinds extends NamedKind> = {
  [Each in Kinds as Each['key']]: z.ZodOptional<z.ZodType<OneOrList<z.output<Each['schema']> & SharedKeys>>>;
};

/** The part of a loaded pipeline that has its sinks. A lone section stays lone, since that decides its name. */
export type SinkSections<Kinds extends NamedKind> = z.output<z.ZodObject<Shape<Kinds>>>;

/** An optional key for each kind, to spread into the schema of a pipeline. */
export function sinkShapeOf<Kinds extends NamedKind>(kinds: readonly Kinds[]): Shape<Kinds> {
  const entries = kinds.map((kind) => {
    const section = kind.schema.safeExtend(sharedKeys(kind));
    const list = z.array(section).min(1, 'must not be an empty list');
    // A second copy of every original would be of no use.
    const either = kind.takesOriginals ? section : z.union([section, list]);
    return [kind.key, either.optional().describe(kind.schema.description ?? '')];
  });
  return Object.fromEntries(entries);
}

interface Named<Section> {
  name: string;
  section: Section;
  /** From the pipeline. */
  path: Path;
}

/** Also reads sections that have not been checked yet, and leaves out those whose name cannot be told. */
export function nameSections<Section>(
  { key, namedBy }: Omit<NamedKind, 'schema'>,
  written: OneOrList<Section>,
): Named<Section>[] {
  const listed = Array.isArray(written);
  return (listed ? written : [written]).flatMap((section, index) => {
    const name = isMap(section) && (section.name ?? (listed ? section[namedBy] : key));
    return typeof name === 'string' ? [{ name, section, path: listed ? [key, index] : [key] }] : [];
  });
}

export function* sinkNameFaults(
  kinds: readonly NamedKind[],
  pipeline: Record<string, unknown>,
  at: Path,
): Generator<Fault> {
  const taken = new Map<string, string>();
  for (const kind of kinds) {
    for (const { name, section, path } of nameSections(kind, pipeline[kind.key])) {
      const fault = (message: string) => ({ path: [...at, ...path, 'name'], message });
      const given = isMap(section) && section.name !== undefined;
      const fix = given ? 'choose another' : `it defaults to the ${kind.namedBy}, so add a name`;
      const first = taken.get(name);
      // A replay reads a kind's key as that kind's sinks, because lone sinks are parked under it.
      if (kinds.some((other) => other !== kind && other.key === name)) {
        yield fault(`${name} is kept for sinks of that kind; ${fix}`);
      } else if (first) {
        yield fault(`is also the name of ${first}, and each sink of a pipeline needs its own; ${fix}`);
      } else if (!fits(NAME_BYTES)(name)) {
        yield fault(`must be at most ${NAME_BYTES} bytes long; ${fix}`);
      }
      if (!first) taken.set(name, showPath(path));
    }
  }
}
