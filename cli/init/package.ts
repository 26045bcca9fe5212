// Where the files that `init` writes find Millrace's package.
import { existsSync, realpathSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join, relative, sep } from 'node:path';

/** The package that is running. Node has followed every link in this path. */
export const PACKAGE_ROOT = dirname(createRequire(import.meta.url).resolve('millrace/package.json'));

export interface PackageAddress {
  /** A path that starts with a dot, or else a file URL. */
  address: string;
  /** Whether the address is relative, and so holds in any checkout of the user's project. */
  isInProject: boolean;
}

/** The places where Node would look for the package from a folder, nearest first. */
function installsAbove(folder: string): string[] {
  const parent = dirname(folder);
  const here = join(folder, 'node_modules/millrace');
  return [
    ...(existsSync(join(here, 'terraform/sources.tf')) ? [here] : []),
    ...(parent === folder ? [] : installsAbove(parent)),
  ];
}

/** Escapes exactly what Go does. Terraform takes a URL that is escaped in any other way for the path itself. */
function fileUrl(path: string): string {
  const escaped = (character: string) => Buffer.from(character).toString('hex').toUpperCase().replace(/../g, '%$&');
  return `file://${path.replaceAll(sep, '/').replace(/[^\w.~$&+,/:;=@-]/gu, escaped)}`;
}

/** The package as a file in `folder` should name it, so that the name outlasts an upgrade. */
export function packageFrom(folder: string, root = PACKAGE_ROOT): PackageAddress {
  const from = realpathSync(folder);
  const isInCheckout = `${from}${sep}`.startsWith(`${root}${sep}`);
  const own = installsAbove(from)[0] ?? (isInCheckout ? root : undefined);
  if (own !== undefined) {
    const path = relative(from, own).replaceAll(sep, '/');
    return { address: path.startsWith('..') ? path : `./${path}`.replace(/\/$/, ''), isInProject: true };
  }
  // pnpm keeps each version in a folder of its own, and links the current one from further up.
  const link = installsAbove(root).findLast((install) => realpathSync(install) === root);
  return { address: fileUrl(link ?? root), isInProject: false };
}
