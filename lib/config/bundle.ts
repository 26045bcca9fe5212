// A config's transforms and schemas in one file. `millrace lock` packs it, Terraform uploads it, and each worker unpacks
// it, so that one image serves every deployment.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import * as z from 'zod';
import { describe, UserError } from '../errors.ts';
import { readStored } from './stored.ts';

/** All of a worker's transforms must fit in one process. The files take memory too, since Cloud Run keeps its disk there. */
export const MAX_BUNDLE_BYTES = 20_000_000;

/** `..` may only come first, where it can be counted. */
const RELATIVE_PATH = /^(\.\.\/)*(?!\.\.(\/|$))[^/\\]+(\/(?!\.\.(\/|$))[^/\\]+)*$/;

const bundleSchema = z.record(z.string().regex(RELATIVE_PATH), z.union([z.string(), z.object({ base64: z.base64() })]));

/** The files are by their paths from the config's folder. It is one line with no end, so that Git changes none of it. */
export function packBundle(files: ReadonlyMap<string, string | Buffer>): string {
  const entries = [...files].map(([path, content]) => [
    path,
    typeof content === 'string' ? content : { base64: content.toString('base64') },
  ]);
  return JSON.stringify(Object.fromEntries(entries));
}

/** Gives the folder that the config's paths start from. It lasts as long as the process. */
export function unpackBundle(text: string, label: string): string {
  const files = Object.entries(readStored(text, bundleSchema, label));
  // Deep enough that the path which climbs furthest still ends inside the temporary folder.
  const depth = Math.max(0, ...files.map(([path]) => path.split('/').lastIndexOf('..') + 1));
  try {
    const root = mkdtempSync(join(tmpdir(), 'millrace-files-'));
    process.once('exit', () => rmSync(root, { recursive: true, force: true }));
    const base = join(root, '_/'.repeat(depth));
    mkdirSync(base, { recursive: true });
    for (const [path, content] of files) {
      mkdirSync(dirname(join(base, path)), { recursive: true });
      writeFileSync(join(base, path), typeof content === 'string' ? content : Buffer.from(content.base64, 'base64'));
    }
    return base;
  } catch (error) {
    throw new UserError(`${label}: cannot be unpacked (${describe(error)}); set TMPDIR to a writable folder`);
  }
}
