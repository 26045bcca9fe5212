// Finds and reads a transform's files for esbuild, and keeps the list of them.
import { existsSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { basename, dirname, extname, isAbsolute, join, relative, resolve, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Loader, OnLoadArgs, OnLoadResult, OnResolveArgs, OnResolveResult, Plugin, PluginBuild } from 'esbuild';
import { UserError } from '../../errors.ts';
import { decodeText, readFault, tidyText } from '../../text/files.ts';
import { manifestOf, upFrom } from './project.ts';

/** It must load, and leave room to run, within the limits in runner.ts. */
export const MAX_CODE_BYTES = 10_000_000;
export const TOO_LARGE = 'comes to over 10 MB with its imports; import less, such as only a part of a large package';
/** More than the bundle, since esbuild leaves out comments and what is not used. */
const MAX_READ_BYTES = 4 * MAX_CODE_BYTES;

/**
 * The user's own files have this namespace, and paths that start at the transform's folder. So esbuild takes neither
 * their kind of module from a package.json above them, nor a variable's name from the folder that holds the project.
 */
export const OWN = 'own';

const LOADERS: Record<string, Loader> = {
  '.ts': 'ts',
  '.mts': 'ts',
  '.cts': 'ts',
  '.tsx': 'tsx',
  '.js': 'js',
  '.mjs': 'js',
  '.cjs': 'js',
  '.jsx': 'jsx',
  '': 'js',
  '.json': 'json',
};
const LOADERS_BY_TYPE: Record<string, Loader> = { text: 'text', json: 'json', bytes: 'binary' };

// esbuild follows a file's last comment of this kind. Left alone, it would read maps that name other machines' paths.
const mapComment = (map: string) => `\n//# sourceMappingURL=data:application/json;base64,${btoa(map)}`;
/** Lines stay the file's own. */
const NO_MAP = mapComment('{}');
/** Errors name only the user's lines, so a package's stay out of the map, which would be as large as the code. */
const BLANK_MAP = mapComment('{"version":3,"sources":["package:"],"mappings":"AAAA"}');

const ADDON = 'is a native addon, which cannot be deployed; use a package that is written in JavaScript';

/** esbuild would bundle every file that such a name could match, keys and `.env` included. */
const COMPUTED = 'imports files by a computed name; write each name in an import of its own';

/** As code, a large file would need a larger map, and several times its size in memory to compile. */
function jsonModule(text: string): OnLoadResult {
  try {
    // esbuild would take an object with this key for a compiled module, and import only its `default`.
    if (JSON.parse(text)?.__esModule) return { contents: text, loader: 'json' };
    return { contents: `module.exports = JSON.parse(${JSON.stringify(text)});${BLANK_MAP}`, loader: 'js' };
  } catch {
    // esbuild names the line.
    return { contents: text, loader: 'json' };
  }
}

export class Inputs {
  static readonly EXTENSIONS = ['.ts', '.tsx', '.js', '.jsx', '.mts', '.mjs', '.cts', '.cjs', '.json'];

  /** The transform, as the config names it. */
  readonly file: string;
  /** Where it really is, past any symbolic link. */
  readonly folder: string;
  /** Files that could mend a failed build, if they were saved. */
  readonly missing = new Set<string>();
  readonly #entry: string;
  readonly #read = new Set<string>();
  /** The user's files that an import names in full. */
  readonly #named = new Set<string>();
  readonly #consulted = new Set<string>();
  #bytes = 0;

  readonly plugin: Plugin = {
    name: 'millrace',
    setup: (build) => {
      // A transform needs only our types, so it is bundled alike whether or not Millrace is installed beside it.
      build.onResolve({ filter: /^millrace$/ }, ({ path }) => ({ path, namespace: 'types' }));
      build.onLoad({ filter: /^/, namespace: 'types' }, () => ({ contents: 'export {}' }));
      build.onResolve({ filter: /^/ }, (args) => (args.pluginData ? undefined : this.#resolve(build, args)));
      build.onLoad({ filter: /^/, namespace: OWN }, (args) => this.#load(args));
      build.onLoad({ filter: /^/, namespace: 'file' }, (args) => this.#load(args));
    },
  };

  constructor(file: string) {
    this.file = file;
    this.#entry = realpathSync(file);
    this.folder = dirname(this.#entry);
  }

  get files(): string[] {
    const others = [...this.#read].filter((path) => path !== this.#entry);
    return [this.file, ...others.map((path) => this.pathOf(path)).sort()];
  }

  /** Paths that decided what an import leads to, as links or by being absent. */
  get consulted(): string[] {
    return [...this.#consulted].map((path) => resolve(dirname(this.file), relative(this.folder, path)));
  }

  add(...paths: (string | undefined)[]): void {
    for (const path of paths) if (path) this.#read.add(path);
  }

  /** One of esbuild's paths as the project reaches it. Where a symbolic link leads is the machine's business. */
  pathOf(path: string): string {
    const real = resolve(this.folder, path);
    if (real === this.#entry) return this.file;
    const inPackages = /[\\/]node_modules[\\/].*/.exec(real)?.[0];
    const installed = inPackages ? upFrom(dirname(this.file)).map((folder) => join(folder, inPackages)) : [];
    const beside = resolve(dirname(this.file), relative(this.folder, real));
    return [...installed, beside].find((each) => existsSync(each) && realpathSync(each) === real) ?? real;
  }

  isOwn(path: string): boolean {
    return !relative(this.folder, resolve(this.folder, path)).split(sep).includes('node_modules');
  }

  /** Where this gives nothing, esbuild resolves the import in its usual way, or reports it. */
  async #resolve(build: PluginBuild, args: OnResolveArgs): Promise<OnResolveResult | undefined> {
    const { kind, resolveDir } = args;
    const own = (path: string) => {
      this.#named.add(path);
      return { path: relative(this.folder, path).replaceAll(sep, '/'), namespace: OWN };
    };
    if (kind === 'entry-point') return own(this.#entry);
    const path = args.path.startsWith('file:') ? fileURLToPath(args.path) : args.path;
    const isPath = path.startsWith('.') || isAbsolute(path);
    const isFromPackage = !this.isOwn(args.importer);
    if (isBuiltin(path) || (isFromPackage && isPath)) return undefined;

    const found = await build.resolve(path, { kind, resolveDir, pluginData: true });
    const isMissing = found.errors.length > 0;
    // Packages ask for optional ones only when they need them. As in Node, that call is what fails.
    if (isFromPackage && isMissing) return kind === 'import-statement' ? undefined : { external: true };
    if (isFromPackage) return found.namespace === 'file' && this.isOwn(found.path) ? own(found.path) : undefined;
    const paths = isPath ? Inputs.#pathsFor(resolve(resolveDir, path)) : [];
    if (isMissing) {
      for (const each of isPath ? paths : [manifestOf(resolveDir)]) if (each) this.missing.add(each);
      return undefined;
    }
    const match = paths.findIndex((each) => existsSync(each) && realpathSync(each) === found.path);
    for (const each of match === -1 ? paths : paths.slice(0, match + 1)) this.#consulted.add(each);
    // The `imports` in the user's package.json decide where such a name leads.
    if (path.startsWith('#')) this.add(manifestOf(resolveDir));
    if (found.path.endsWith('.node')) return { errors: [{ text: `${path} ${ADDON}` }] };
    if (found.namespace !== 'file' || !this.isOwn(found.path)) return undefined;
    // A workspace's package.
    if (!isPath) this.add(manifestOf(dirname(found.path)));
    return own(found.path);
  }

  /** Where esbuild looks for a relative import, in its order. */
  static #pathsFor(path: string): string[] {
    const inFolder = ['package.json', ...Inputs.EXTENSIONS.map((ending) => `index${ending}`)];
    return [path, ...Inputs.EXTENSIONS.map((ending) => path + ending), ...inFolder.map((name) => join(path, name))];
  }

  #load(args: OnLoadArgs): OnLoadResult {
    const path = resolve(this.folder, args.path);
    const isOwn = this.isOwn(path);
    if (isOwn && !this.#named.has(path)) return { errors: [{ text: COMPUTED }] };
    this.add(path, isOwn ? undefined : manifestOf(dirname(path)));
    // A package may catch this, and do without.
    if (path.endsWith('.node'))
      return { contents: `module.exports = 0; throw new Error(${JSON.stringify(`${basename(path)} ${ADDON}`)})` };
    const loader = LOADERS_BY_TYPE[args.with.type ?? ''] ?? LOADERS[extname(path).toLowerCase()] ?? 'text';
    try {
      const { size } = statSync(path);
      this.#bytes += size;
      if (size > MAX_CODE_BYTES || this.#bytes > MAX_READ_BYTES) return { errors: [{ text: TOO_LARGE }] };
      const bytes = readFileSync(path);
      if (loader === 'binary') return { contents: bytes, loader };
      if (loader === 'text') return { contents: decodeText(bytes), loader };
      if (loader === 'json') return jsonModule(decodeText(bytes));
      // Node is lenient with a package's stray bytes, which the user cannot mend.
      const code = isOwn ? decodeText(bytes) : tidyText(bytes.toString()) + BLANK_MAP;
      const ending = isOwn && code.includes('sourceMappingURL') ? NO_MAP : '';
      return { contents: code.replace(/^#!/, '//') + ending, loader, resolveDir: dirname(path) };
    } catch (error) {
      return {
        errors: [{ text: 'cannot be read', detail: new UserError(`${this.pathOf(path)}: ${readFault(error)}`) }],
      };
    }
  }
}
