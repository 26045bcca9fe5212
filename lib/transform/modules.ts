// Loads a user's file, with its imports, into the process that runs transforms.
import { existsSync } from 'node:fs';
import module from 'node:module';
import { basename, extname } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { types } from 'node:util';
import { compileFunction, Script } from 'node:vm';
import { codeOf, describe, stackOf, UserError } from '../errors.ts';
import { decodeText, readFault, readStart } from '../text/files.ts';

/** A bundle can be far larger than a file that a person wrote. */
const MAX_FILE_BYTES = 8_000_000;

/** The paths of the user's own files, by URL. Packages are left to Node. */
export const userFiles = new Map<string, string>();

// Node would take the kind of module from the nearest package.json, which is not deployed.
module.registerHooks({
  resolve(specifier, context, next) {
    const resolved = next(specifier, context);
    const isOwn = userFiles.has(context.parentURL ?? '') && /^(\.|\/|#|file:)/.test(specifier);
    if (isOwn && resolved.url.startsWith('file:')) userFiles.set(resolved.url, fileURLToPath(resolved.url));
    return resolved;
  },
  load(url, context, next) {
    const file = userFiles.get(url);
    if (!file || !/\.(m?ts|[mc]?js)$/.test(file)) return next(url, context);
    const source = compile(file, url);
    return { source, format: isCommonJs(file, source) ? 'commonjs' : 'module', shortCircuit: true };
  },
});

/** Types become spaces, so lines and columns stay where the user has them. */
function compile(file: string, url: string): string {
  let text: string;
  try {
    const bytes = readStart(file, MAX_FILE_BYTES + 1);
    if (bytes.length > MAX_FILE_BYTES) throw new UserError('is larger than 8 MB');
    text = decodeText(bytes);
  } catch (error) {
    throw new UserError(`${file}: ${readFault(error)}`);
  }
  if (!file.endsWith('ts')) return text;
  try {
    return module.stripTypeScriptTypes(text, { sourceUrl: url });
  } catch (error) {
    const line = /:(\d+)\n/.exec((error as Error).stack ?? '')?.[1];
    const isErasable = codeOf(error) !== 'ERR_UNSUPPORTED_TYPESCRIPT_SYNTAX';
    const fix = isErasable ? '' : '; use only TypeScript that erases to JavaScript, such as an object for an enum';
    throw new UserError(`${file}${line ? `:${line}` : ''}: ${describe(error)}${fix}`);
  }
}

function isCommonJs(file: string, source: string): boolean {
  if (/^\.[mc]/.test(extname(file))) return file.endsWith('.cjs');
  try {
    compileFunction(source);
    return true;
  } catch {
    return false;
  }
}

/** The user's innermost line in a stack, such as `shop.ts:20:5`. */
export function whereIn(error: unknown): string | undefined {
  for (const frame of stackOf(error)?.split('\n') ?? []) {
    for (const [url, file] of userFiles) {
      const place = /:\d+:\d+(?=\)?$)/.exec(frame)?.[0];
      if (place && (frame.includes(url + place) || frame.includes(file + place))) return basename(file) + place;
    }
  }
  return undefined;
}

/** Throws a `UserError` that names the file, the line where it is known, and the fix. */
export async function loadFunction(file: string): Promise<(message: unknown) => unknown> {
  if (!existsSync(file)) throw new UserError(`${file}: does not exist; its path starts at the config's folder`);
  const url = import.meta.resolve(pathToFileURL(file).href);
  userFiles.set(url, file);
  const exported = await import(url).catch((error) => Promise.reject(explain(error, file)));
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

function explain(error: unknown, file: string): UserError {
  if (error instanceof UserError) return error;
  const [text = ''] = describe(error).split('\n');
  const where = whereIn(error) ?? (error instanceof SyntaxError ? findSyntaxError(text) : undefined);
  let fix = '';
  if (/Cannot find package|provide an export named|Named export/.test(text)) {
    fix = '; for a type write `import type`, and a package must be installed';
  } else if (/Cannot find module|Directory import/.test(text)) {
    fix = "; give the file's own name, with its extension";
  }
  return new UserError(`${file}: cannot be loaded: ${text}${where ? ` (${where})` : ''}${fix}`);
}

/** Node does not say where in a module a syntax error is. The same text as a script, less its imports, often does. */
function findSyntaxError(message: string): string | undefined {
  for (const [url, file] of userFiles) {
    try {
      const script = compile(file, url).replace(/^import\s[^;\n]*from.*|^export (default )?/gm, '0;');
      new Script(script, { filename: 'at' });
    } catch (error) {
      const line = describe(error) === message && /^at:(\d+)/.exec((error as Error).stack ?? '')?.[1];
      if (line) return `${basename(file)}:${line}`;
    }
  }
  return undefined;
}
