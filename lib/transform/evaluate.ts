// Evaluates a bundle in the process that runs transforms, and finds the user's line in its errors.
import { isBuiltin } from 'node:module';
import { basename } from 'node:path';
import { pathToFileURL } from 'node:url';
import { types } from 'node:util';
import vm from 'node:vm';
import { codeOf, describe, stackOf, UserError } from '../errors.ts';
import { type Place, Places } from './source-map.ts';

/** Where every bundle is told that it lies. There is no such folder, so a laptop finds no more in it than a worker. */
const FOLDER = '/millrace-bundle';

const NOT_BUNDLED =
  'only what is imported by a fixed name is bundled, so write its name in an import, and install it if it is a package';

/** For what is missing because a bundle has nothing beside it. */
const FIXES: Record<string, string> = {
  ENOENT: "a transform is deployed with no files beside it, so import the file, as in import text from './rates.csv'",
  MODULE_NOT_FOUND: NOT_BUNDLED,
  ERR_DLOPEN_DISABLED: 'a native addon cannot be deployed, so use a package that is written in JavaScript',
};

/** By the name that each bundle has in a stack. */
const bundles = new Map<string, Places>();

export const placeIn = (bundle: string, line: number, column?: number): Place | undefined =>
  bundles.get(bundle)?.at(line, column);

/** The user's innermost line in a stack, such as `shop.ts:20:5`. */
export function whereIn(error: unknown): string | undefined {
  for (const [, bundle = '', line, column] of stackOf(error)?.matchAll(/(bundle-\d+):(\d+):(\d+)\)?$/gm) ?? []) {
    const place = placeIn(bundle, Number(line), Number(column));
    if (place) return `${place.file}:${place.line}:${place.column}`;
  }
  return undefined;
}

/** An error's message, with the fix if it comes of being bundled. */
export function withFix(error: unknown): string {
  // esbuild's own error, for a path that is only partly fixed, has no code.
  const fix = describe(error).startsWith('Module not found in bundle') ? NOT_BUNDLED : FIXES[String(codeOf(error))];
  return fix ? `${describe(error).split('\n')[0]}; ${fix}` : describe(error);
}

/** Throws a `UserError` that names the file, the line where it is known, and the fix. */
export async function loadFunction(file: string, code: string): Promise<(message: unknown) => unknown> {
  const exported = await evaluate(basename(file), code).catch((error) => {
    const where = whereIn(error);
    throw new UserError(`${file}: cannot be loaded: ${withFix(error).split('\n')[0]}${where ? ` (${where})` : ''}`);
  });
  // A compiler's CommonJS has the default export one level down.
  const transform: unknown = exported.default?.default ?? exported.default;
  if (typeof transform !== 'function') {
    throw new UserError(`${file}: has no function as its default export; write export default (message) => …`);
  }
  if (types.isAsyncFunction(transform) || types.isGeneratorFunction(transform)) {
    throw new UserError(`${file}: must export a plain function that returns its outputs, with no async or yield`);
  }
  // The process is shared, so the zone would change for other pipelines too.
  if (process.env.TZ !== 'UTC') {
    throw new UserError(`${file}: sets process.env.TZ, but transforms run in UTC; give Intl a timeZone instead`);
  }
  return transform as (message: unknown) => unknown;
}

/** From memory, since a file could change before a process is replaced, and a container's disk may be read-only. */
async function evaluate(name: string, code: string): Promise<{ default?: { default?: unknown } }> {
  const identifier = `bundle-${bundles.size}`;
  bundles.set(identifier, new Places(code));
  const filename = `${FOLDER}/${name}`;
  const module = new vm.SourceTextModule(code, {
    identifier,
    initializeImportMeta(meta) {
      const url = pathToFileURL(filename).href;
      const resolve = (path: string) => (isBuiltin(path) ? import.meta.resolve(path) : new URL(path, url).href);
      Object.assign(meta, { url, filename, dirname: FOLDER, resolve });
    },
    importModuleDynamically: importBuiltin,
  });
  await module.link(importBuiltin);
  await module.evaluate();
  return module.namespace;
}

async function importBuiltin(specifier: string): Promise<vm.Module> {
  if (!isBuiltin(specifier)) throw new Error(`Cannot find module '${specifier}'; ${NOT_BUNDLED}`);
  const exported: Record<string, unknown> = await import(specifier);
  const module = new vm.SyntheticModule(Object.keys(exported), () => {
    for (const [name, value] of Object.entries(exported)) module.setExport(name, value);
  });
  await module.link(importBuiltin);
  await module.evaluate();
  return module;
}
