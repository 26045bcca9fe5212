// Reads a .proto file and all that it imports, or a descriptor set.
import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import protobuf from 'protobufjs';
import { describe, UserError } from '../../errors.ts';
import { readFault, readText } from '../../text/files.ts';
import { copyDefaults, copyDescribedDefault } from './defaults.ts';
import { allMessages, claimNew, qualifyNames } from './names.ts';

/** Google's own files, such as google/type/date.proto and the descriptor.proto that custom options import. */
export const BUNDLED = join(dirname(fileURLToPath(import.meta.resolve('google-gax'))), '../protos');
/** An `Any` may hold one of these, whether or not the schema imports it. */
const WELL_KNOWN = ['any', 'duration', 'empty', 'field_mask', 'struct', 'timestamp', 'wrappers'];
/** These come with protoc, and have only options for generating code. */
const LANGUAGE_FEATURES = /^google\/protobuf\/\w+_features\.proto$/;
/** protoc is told where import paths start. Here it may be so many folders above the schema. */
const FOLDERS_ABOVE = 8;
const MAKE_SET = 'protoc --include_imports --descriptor_set_out=schema.binpb FILE.proto';
const PUBLIC_IMPORT = /\bimport\s+public\s*["']([^"']+)/g;

export interface Schema {
  root: protobuf.Root;
  /** The messages at the top level of each file, in the file's order. */
  messagesByFile: protobuf.Type[][];
}

/** Adds each file that it finds to `files`. */
export async function loadSchema(path: string, files: Set<string>): Promise<Schema> {
  files.add(path);
  return /\.proto$/i.test(path) ? parseFiles(path, files) : await readDescriptorSet(path);
}

function addWellKnown(root: protobuf.Root): protobuf.Root {
  const google = root.define('google.protobuf');
  for (const name of WELL_KNOWN) {
    const types = protobuf.Root.fromJSON(protobuf.common.get(`google/protobuf/${name}.proto`) ?? {});
    for (const type of [...types.define('google.protobuf').nestedArray]) if (!google.get(type.name)) google.add(type);
  }
  return root;
}

function parseFiles(schema: string, files: Set<string>): Schema {
  const root = new protobuf.Root();
  const messagesByFile: protobuf.Type[][] = [];
  const starts = Array.from({ length: FOLDERS_ABOVE + 1 }, (_, up) => join(dirname(schema), '../'.repeat(up)));
  const visible = new Map<string, Set<string>>();
  const passedOn = new Map<string, string[]>();
  // A set is iterated to its end even as it grows, and takes each file once.
  for (const file of files) {
    const text = read(file, readText);
    const { imports = [], weakImports = [] } = parseInto(root, file, text);
    messagesByFile.push(claimNew(root, file));
    const find = (path: string) => [...starts, dirname(file), BUNDLED].map((each) => join(each, path)).find(existsSync);
    const imported = [...imports, ...weakImports].flatMap((path) => {
      const found = protobuf.common.get(path) || LANGUAGE_FEATURES.test(path) ? [] : find(path);
      if (!found) throw new UserError(`${file}: imports ${path}, which is not in its folder or above; copy it there`);
      return found;
    });
    for (const each of imported) files.add(each);
    visible.set(file, new Set([file, ...imported]));
    // The parser does not say which imports are public.
    passedOn.set(
      file,
      [...text.matchAll(PUBLIC_IMPORT)].flatMap(([, path = '']) => find(path) ?? []),
    );
  }
  for (const seen of visible.values()) {
    for (const file of seen) for (const each of passedOn.get(file) ?? []) seen.add(each);
  }

  try {
    qualifyNames(addWellKnown(root), visible);
    root.resolveAll();
  } catch (error) {
    throw new UserError(`${schema}: ${describe(error)}; import the file that defines it`);
  }
  return { root, messagesByFile };
}

function parseInto(root: protobuf.Root, file: string, text: string): protobuf.IParserResult {
  try {
    return protobuf.parse(copyDefaults(text), root, { keepCase: true });
  } catch (error) {
    throw new UserError(
      `${file}: is not a valid .proto file: ${describe(error)}. If protoc takes it, give the descriptor set from ${MAKE_SET}`,
    );
  }
}

async function readDescriptorSet(path: string): Promise<Schema> {
  const bytes = read(path, (file) => readFileSync(file));
  const { FileDescriptorSet } = (await import('protobufjs/ext/descriptor.js')).default;
  let set: { file: { name: string; package: string; dependency: string[]; messageType: { name: string }[] }[] };
  try {
    set = FileDescriptorSet.decode(bytes) as unknown as typeof set;
  } catch {
    throw new UserError(
      `${path}: is not a descriptor set, as ${MAKE_SET} writes. A schema's text needs a name that ends in .proto`,
    );
  }
  const names = new Set(set.file.map(({ name }) => name));
  try {
    const root = protobuf.Root.fromDescriptor(bytes, { keepCase: true });
    for (const { fieldsArray } of allMessages(root)) fieldsArray.forEach(copyDescribedDefault);
    addWellKnown(root).resolveAll();
    const messagesByFile = set.file.map((file) =>
      file.messageType.map(({ name }) => root.lookupType(`.${file.package}${file.package && '.'}${name}`)),
    );
    return { root, messagesByFile };
  } catch (error) {
    const lacking = set.file.flatMap(({ dependency }) => dependency).find((name) => !names.has(name));
    throw new UserError(`${path}: ${lacking ? `lacks ${lacking}; make it with ${MAKE_SET}` : describe(error)}`);
  }
}

function read<T>(file: string, reader: (file: string) => T): T {
  try {
    return reader(file);
  } catch (error) {
    throw new UserError(`${file}: ${readFault(error)}`);
  }
}
