// What a kind of source or sink tells the config about itself.
import type { z } from 'zod';
import { type Fault, isMap, type Path, valueAt } from './faults.ts';

/** A section of a kind, before the schema has checked it. In a list, its path ends with its index. */
export interface Section {
  path: Path;
  data: Record<string, unknown>;
  /** The pipeline that it is in. */
  pipeline: unknown;
}

export interface Kind<Key extends string = string, Schema extends z.ZodType = z.ZodType> {
  /** The key of its section in a pipeline. */
  readonly key: Key;
  /** Its descriptions become the reference in docs/configuration.md. */
  readonly schema: Schema;
  /** Rules that span several keys, or several pipelines. It is given all the config's sections of this kind. */
  faults?(sections: readonly Section[], config: unknown): Iterable<Fault>;
}

type Shape<Kinds extends Kind> = { [Each in Kinds as Each['key']]: z.ZodOptional<Each['schema']> };

/** An optional key for each kind, to spread into the schema of a pipeline. */
export function shapeOf<Kinds extends Kind>(kinds: readonly Kinds[]): Shape<Kinds> {
  return Object.fromEntries(kinds.map(({ key, schema }) => [key, schema.optional()])) as Shape<Kinds>;
}

/** Finds a kind's sections in a config, checked or not. */
export function sectionsOf(config: unknown, { key }: Kind): Section[] {
  const pipelines = valueAt(config, ['pipelines']);
  return Object.keys(isMap(pipelines) ? pipelines : {}).flatMap((name) => {
    const path = ['pipelines', name, key];
    const [data, pipeline] = [valueAt(config, path), valueAt(pipelines, [name])];
    if (!Array.isArray(data)) return isMap(data) ? [{ path, data, pipeline }] : [];
    return data.flatMap((item, index) => (isMap(item) ? [{ path: [...path, index], data: item, pipeline }] : []));
  });
}
