// Runs esbuild on one transform.
import { dirname, join } from 'node:path';
import * as esbuild from 'esbuild';
import { describe, FileError } from '../../errors.ts';
import { ignore } from '../../waiting.ts';
import { explain } from './faults.ts';
import { Inputs, MAX_CODE_BYTES, TOO_LARGE } from './inputs.ts';
import { finish } from './output.ts';
import { tsconfigsOf } from './project.ts';

export interface Bundle {
  /** An ES module that imports only Node's own, and ends in its source map. It is the same on every machine. */
  code: string;
  /** The transform, and then every other file that decided the code. */
  files: string[];
  /** Paths at which a new file, or a link that leads elsewhere, would change it too. Most do not exist. */
  consulted: string[];
}

/** CommonJS needs it for Node's own modules. */
const REQUIRE = 'const require = (await import("node:module")).createRequire(import.meta.url);';

let lastBuild: Promise<unknown> = Promise.resolve();

/** One at a time, since each ends esbuild's process, which would otherwise last as long as the worker. */
export function build(file: string, marker: string): Promise<Bundle> {
  const attempt = () => run(file, marker).finally(esbuild.stop);
  const bundle = lastBuild
    .then(attempt)
    // Ctrl-C reaches esbuild's process too. That is no fault of the file's, and our caller decides how to stop.
    .catch((error) => (error instanceof FileError ? Promise.reject(error) : attempt()))
    .catch((error) => {
      throw error instanceof FileError
        ? error
        : new FileError(`${file}: cannot be bundled: ${describe(error)}`, [file]);
    });
  lastBuild = bundle.catch(ignore);
  return bundle;
}

async function run(file: string, marker: string): Promise<Bundle> {
  const inputs = new Inputs(file);
  try {
    const tsconfigs = tsconfigsOf(inputs.folder);
    inputs.add(...tsconfigs);
    inputs.missing.add(join(inputs.folder, 'tsconfig.json'));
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
      charset: 'utf8',
      legalComments: 'inline',
      sourcemap: 'external',
      sourcesContent: false,
      outfile: 'bundle.js',
      write: false,
      metafile: true,
      logLevel: 'silent',
    });
    const [map, code] = outputFiles.map(({ text }) => text) as [string, string];
    if (Buffer.byteLength(code) > MAX_CODE_BYTES) throw new FileError(`${file}: ${TOO_LARGE}`, inputs.files);
    const consulted = [...inputs.consulted, join(dirname(file), 'tsconfig.json')];
    return { code: finish(code, map, Object.keys(metafile.inputs)), files: inputs.files, consulted };
  } catch (error) {
    const { errors } = error as Partial<esbuild.BuildFailure>;
    throw errors?.length ? new FileError(explain(errors, inputs), [...inputs.files, ...inputs.missing]) : error;
  }
}
