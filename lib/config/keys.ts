import * as z from 'zod';
import { configSchema } from './schema.ts';

/** Stands in a key's path for a name that the user chooses. */
export const ANY_NAME = '<name>';

export interface Key {
  path: string[];
  schema: z.core.JSONSchema.JSONSchema;
  required: boolean;
}

/** Every key of the config, each section before the keys in it. Lists add no step to a path. */
export function listKeys(): Key[] {
  const keys: Key[] = [];
  function walk(schema: unknown, path: string[]): void {
    if (typeof schema !== 'object' || schema === null) return;
    const { properties = {}, required = [], items, additionalProperties, anyOf } = schema as Key['schema'];
    for (const [name, child] of Object.entries(properties)) {
      if (typeof child !== 'object') continue;
      keys.push({
        path: [...path, name],
        schema: child,
        required: required.includes(name) && child.default === undefined,
      });
      walk(child, [...path, name]);
    }
    // Of a section or a list of them, the first form has every key.
    walk(items ?? anyOf?.[0], path);
    walk(additionalProperties, [...path, ANY_NAME]);
  }
  walk(z.toJSONSchema(configSchema), []);
  // Zod marks a section with `prefault` as required, since the loaded config always has it. The user need not write it.
  for (const key of keys) {
    const section = key.path.length === 1 && Reflect.get(configSchema.shape, key.path[0] ?? '');
    if (section instanceof z.ZodPrefault) key.required = false;
  }
  return keys;
}
