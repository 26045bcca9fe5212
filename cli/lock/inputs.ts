// The files that a lock was made from, with their hashes. The plan compares them, and so finds a lock that is stale.
import { hash } from 'node:crypto';
import { existsSync, readFileSync, statSync } from 'node:fs';
import { join, relative, sep } from 'node:path';
import { UserError } from '../../lib/errors.ts';

const PACKAGE_LOCKS = ['package-lock.json', 'npm-shrinkwrap.json', 'pnpm-lock.yaml', 'yarn.lock', 'bun.lock'];

type Hashes = Record<string, string[]>;

export const pathFrom = (folder: string, file: string) => relative(folder, file).replaceAll(sep, '/');

/** Git may check a text file out with either line ending, and both must give one lock. */
function hashesOf(file: string): string[] {
  // The plan takes the hash of what is absent, or is a folder, to be empty.
  if (!existsSync(file) || !statSync(file).isFile()) return [''];
  const bytes = readFileSync(file).toString('latin1');
  const unix = bytes.replaceAll('\r\n', '\n');
  const forms = bytes.includes('\0') ? [bytes] : [unix, unix.replaceAll('\n', '\r\n'), bytes];
  return [...new Set(forms)].map((form) => hash('sha256', Buffer.from(form, 'latin1')));
}

/** What says which version of a package to install, where the package itself is not. */
function packageLocksOf(file: string): string[] {
  const root = file.slice(0, file.indexOf(`${sep}node_modules${sep}`));
  return PACKAGE_LOCKS.map((name) => join(root, name)).filter(existsSync);
}

/** The machine that applies must have every input, but it need not have installed the packages. */
export function hashInputs(folder: string, read: string[]): { inputs: Hashes; packages: Hashes } {
  const isPackage = (file: string) => pathFrom(folder, file).split('/').includes('node_modules');
  const files = new Set([...read, ...read.filter(isPackage).flatMap(packageLocksOf)]);
  const hashed: { inputs: Hashes; packages: Hashes } = { inputs: {}, packages: {} };
  for (const path of [...files].map((file) => pathFrom(folder, file)).sort()) {
    const file = join(folder, path);
    if (path !== path.normalize()) {
      throw new UserError(
        `${file}: has an accent apart from its letter in its name, which Terraform cannot open; rename it`,
      );
    }
    hashed[isPackage(file) ? 'packages' : 'inputs'][path] = hashesOf(file);
  }
  return hashed;
}
