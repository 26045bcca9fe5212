// Finds the settings that belong to a transform's project. Those above it differ from one machine to the next.
import { existsSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';

const ROOT_FILES = ['package.json', 'millrace.yaml'];

/** The folder, and then each one above it. */
export function upFrom(folder: string): string[] {
  return dirname(folder) === folder ? [folder] : [folder, ...upFrom(dirname(folder))];
}

/** The one that says how the files in a folder are imported. */
export const manifestOf = (folder: string): string | undefined =>
  upFrom(folder)
    .map((each) => join(each, 'package.json'))
    .find(existsSync);

/** The project's nearest tsconfig.json, if it has one, and then those that it extends. */
export function tsconfigsOf(folder: string): string[] {
  const folders = upFrom(folder);
  const root = folders.findIndex((each) => ROOT_FILES.some((name) => existsSync(join(each, name))));
  const candidates = folders.slice(0, Math.max(root, 0) + 1).map((each) => join(each, 'tsconfig.json'));
  const files = new Set(candidates.filter(existsSync).slice(0, 1));
  for (const file of files) for (const base of basesOf(file)) files.add(base);
  return [...files];
}

/** esbuild reads them, and reports their faults, but does not say which they were. */
function basesOf(file: string): string[] {
  const { resolve } = createRequire(file);
  const [, names = ''] = /^(?!\s*\/\/).*"extends"\s*:\s*(\[[^\]]*\]|"[^"]*")/m.exec(readFileSync(file, 'utf8')) ?? [];
  return [...names.matchAll(/"([^"]+)"/g)].flatMap(([, name]) => {
    for (const ending of ['/tsconfig.json', '.json', '']) {
      try {
        return resolve(name + ending);
      } catch {}
    }
    return [];
  });
}
