// A step of build.js, which replaces the compiled worker's two entries with a bundle. Node otherwise spends much of a start
// on finding and reading several hundred modules, and V8 marks all that they hold at each full collection.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, relative, sep } from 'node:path';
import { build, transform } from 'esbuild';

/** The packages that every worker loads. Any other is loaded from node_modules, by the pipeline that needs it. */
const BUNDLED = ['@grpc/grpc-js', 'google-auth-library', 'pino', 'protobufjs', 'yaml', 'zod'];
const REQUIRE =
  "import { createRequire as requireFrom } from 'node:module'; const require = requireFrom(import.meta.url);";

/**
 * @param {string} dist
 * @param {string} folder
 * @returns {import('esbuild').Plugin}
 */
function ownFiles(dist, folder) {
  const fromBundle = (/** @type {string} */ file) => relative(folder, file).replaceAll(sep, '/');
  return {
    name: 'own files',
    setup({ onResolve, onLoad }) {
      onResolve({ filter: /./ }, ({ path, importer, resolveDir }) => {
        if (!importer.startsWith(dist)) return undefined;
        if (!path.startsWith('.')) return { external: !BUNDLED.some((name) => `${path}/`.startsWith(`${name}/`)) };
        // `millrace worker` tells a user's error by its class, so the command and the bundle must have the same one.
        const file = join(resolveDir, path);
        return file === join(dist, 'lib/errors.js') ? { path: fromBundle(file), external: true } : undefined;
      });
      // Each module still finds what lies beside it, such as a query or the transforms' program.
      onLoad({ filter: /\.js$/ }, async ({ path }) => {
        if (!path.startsWith(dist)) return undefined;
        const { code } = await transform(readFileSync(path, 'utf8'), { define: { 'import.meta.url': 'ownUrl' } });
        const url = `new URL(${JSON.stringify(fromBundle(path))}, import.meta.url).href`;
        return { contents: code.includes('ownUrl') ? `const ownUrl = ${url};\n${code}` : code };
      });
    },
  };
}

/**
 * Their licences ask that each copy carries them.
 * @param {string[]} inputs
 */
function licencesOf(inputs) {
  const packages = new Set(inputs.flatMap((file) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(file) ?? []));
  return [...packages].map((folder) => {
    const { name, version, license } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
    const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file));
    return [`${name} ${version} (${license})`, ...files.map((file) => readFileSync(join(folder, file)))].join('\n\n');
  });
}

/** @param {string} dist */
async function bundleWorker(dist) {
  const folder = join(dist, 'services/worker');
  const { metafile } = await build({
    entryPoints: ['main.js', 'run.js'].map((file) => join(folder, file)),
    outdir: folder,
    allowOverwrite: true,
    bundle: true,
    // What is imported late stays late.
    splitting: true,
    chunkNames: 'bundled-[name]-[hash]',
    format: 'esm',
    platform: 'node',
    target: 'node22',
    banner: { js: REQUIRE },
    plugins: [ownFiles(dist, folder)],
    metafile: true,
    logLevel: 'warning',
  });
  writeFileSync(join(folder, 'bundled-licences.txt'), licencesOf(Object.keys(metafile.inputs)).join('\n\n'));
}

await bundleWorker(process.argv[2] ?? '');
