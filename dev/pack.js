// Copies what Cloud Build makes a release from into dist/source, where the packaged Terraform module finds it. At the
// package's root the lock file would be left out, and some package managers rewrite package.json there.
// Plain JavaScript, because npm runs it with whatever Node the user has.
import { cpSync, readdirSync, readFileSync } from 'node:fs';
import { extname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

const ROOT = fileURLToPath(new URL('..', import.meta.url));

/** @type {{ folders: string[], extensions: string[], files: string[] }} */
const { folders, extensions, files } = JSON.parse(readFileSync(join(ROOT, 'terraform/sources.json'), 'utf8'));

const found = folders
  .flatMap((folder) =>
    readdirSync(join(ROOT, folder), { recursive: true, encoding: 'utf8' }).map((file) => join(folder, file)),
  )
  // No source in a folder is hidden, but .env.ts may be.
  .filter((file) => extensions.includes(extname(file).slice(1)) && !/[\\/]\./.test(file));

for (const file of [...files, ...found]) cpSync(join(ROOT, file), join(ROOT, 'dist/source', file));
