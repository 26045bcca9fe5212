// Makes esbuild's output the same on every machine, and joins its map to it. No line moves, so the map stays right.
import { posix } from 'node:path';
import { MAP_COMMENT, type SourceMap } from '../source-map.ts';
import { OWN } from './inputs.ts';

/** The test in esbuild's helper for whether `import x from` gives all of a CommonJS module's exports. */
const WHOLE_MODULE = 'isNodeMode || !mod || !mod.__esModule';

/** `paths` are the inputs as esbuild names them, which depends on where the packages are installed. */
export function finish(code: string, map: string, paths: readonly string[]): string {
  const known = new Set(paths);
  const nameOf = (path: string) => posix.basename(path.replace(`${OWN}:`, ''));
  const portable = code
    .replace(/^\/\/ ((?:import|require)\(".*"\) in )?(.+)$/gm, (comment, _glob, path: string) =>
      known.has(path) ? `// ${nameOf(path)}` : comment,
    )
    .replace(/^(var \S+ = __(?:commonJS|esm)\(\{\n {2}(?:async )?)(["'`]).*\2\(/gm, '$1load(')
    // For a compiled module with no default export, esbuild would give undefined where Node gives the module.
    .replace(WHOLE_MODULE, `${WHOLE_MODULE} || !("default" in mod)`);
  const { sources, mappings } = JSON.parse(map) as SourceMap;
  const names = sources.map((path) => (/^package:|(^|\/)node_modules\//.test(path) ? '' : nameOf(path)));
  const kept = JSON.stringify({ version: 3, sources: names, mappings });
  return `${portable}${MAP_COMMENT}${Buffer.from(kept).toString('base64')}\n`;
}
