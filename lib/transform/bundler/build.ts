// Runs esbuild on one transform.
import * as esbuild from 'esbuild';
import { describe, FileError } from '../../errors.ts';
import { ignore } from '../../waiting.ts';
import type { Bundle } from '../bundle.ts';
import { explain } from './faults.ts';
import { Inputs, MAX_CODE_BYTES, TOO_LARGE } from './inputs.ts';
import { finish } from './output.ts';
import { tsconfigsOf } from './project.ts';

/** CommonJS needs it for Node's own modules. */
const REQUIRE = `import { createRequire as __millraceRequire } from "node:module";
const require = __millraceRequire(import.meta.url);`;

let lastBuild: Promise<unknown> = Promise.resolve();

/** One at a time, since each ends esbuild's process, which would otherwise last as long as the worker. */
export function build(file: string, marker: string): Promise<Bundle> {
  const bundle = lastBuild.then(() => run(file, marker)).finally(esbuild.stop);
  lastBuild = bundle.catch(ignore);
  return bundle;
}

async function run(file: string, marker: string): Promise<Bundle> {
  const inputs = new Inputs(file);
  const tsconfigs = tsconfigsOf(inputs.folder);
  inputs.add(...tsconfigs);
  try {
    const { outputFiles, metafile } = await esbuild.build({
      entryPoints: [file],
      absWorkingDir: inputs.folder,
      // Left to itself, esbuild looks for one as far up as the root of the disk.
      ...(tsconfigs[0] ? { tsconfig: tsconfigs[0] } : { tsconfigRaw: {} }),
      plugins: [inputs.plugin],
      bundle: true,
      format: 'esm',
      platform: 'node',
      target: 'node22',
      resolveExtensions: Inputs.EXTENSIONS,
      banner: { js: marker + REQUIRE },
      define: { __dirname: 'import.meta.dirname', __filename: 'import.meta.filename' },
      // esbuild renames classes and functions, and a transform may put such a name in its output.
      keepNames: true,
      legalComments: 'inline',
      sourcemap: 'external',
      sourcesContent: false,
      outfile: 'bundle.js',
      write: false,
      metafile: true,
      logLevel: 'silent',
    });
    const [map, code] = outputFiles.map(({ text }) => text) as [string, string];
    if (code.length > MAX_CODE_BYTES) throw new FileError(`${file}: ${TOO_LARGE}`, inputs.files);
    return { code: finish(code, map, Object.keys(metafile.inputs)), files: inputs.files };
  } catch (error) {
    if (error instanceof FileError) throw error;
    const { errors } = error as Partial<esbuild.BuildFailure>;
    const message = errors?.length ? explain(errors, inputs) : `${file}: cannot be bundled: ${describe(error)}`;
    throw new FileError(message, [...inputs.files, ...inputs.missing]);
  }
}
