// Makes a transform, with all that it imports, into the one module that every command and every worker runs.
import { readFileSync } from 'node:fs';
import { codeOf, FileError } from '../errors.ts';
import { readFault, readStart } from '../text/files.ts';
import type { Bundle } from './bundler/build.ts';

export type { Bundle };

/** A bundle's first line. */
const MARKER = '// Bundled by Millrace. Edit the transform that it was made from.\n';

/** `file` is absolute. Throws a `FileError` that names the user's file, the line and the fix. */
export async function bundleTransform(file: string): Promise<Bundle> {
  try {
    if (readStart(file, MARKER.length).toString() === MARKER)
      return { code: readFileSync(file, 'utf8'), files: [file], consulted: [] };
  } catch (error) {
    const fix = codeOf(error) === 'ENOENT' ? "; its path starts at the config's folder" : '';
    throw new FileError(`${file}: ${readFault(error)}${fix}`, [file]);
  }
  // A deployed worker is given bundles, and so never loads esbuild.
  const { build } = await import('./bundler/build.ts');
  return build(file, MARKER);
}
