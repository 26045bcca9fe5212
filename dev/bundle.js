// Packs the compiled function as dist/autoscaler.zip, a package of its own that Cloud Functions only has to install.
import { spawnSync } from 'node:child_process';
import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { zipSync } from 'fflate';

const ROOT = fileURLToPath(new URL('..', import.meta.url));
const DIST = join(ROOT, 'dist');

/** @param {string} folder */
function writeManifests(folder) {
  const { version, dependencies } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
  // The function runs no transform.
  delete dependencies.esbuild;
  const manifest = {
    name: 'millrace-autoscaler',
    version,
    private: true,
    type: 'module',
    main: 'functions/autoscaler/index.js',
    // An empty script tells Google's buildpack that there is nothing to compile.
    scripts: { 'gcp-build': '' },
    dependencies,
  };
  writeFileSync(join(folder, 'package.json'), `${JSON.stringify(manifest, null, 2)}\n`);

  // npm drops what the smaller manifest does not need. Offline, it cannot move to a version that was never tested.
  cpSync(join(ROOT, 'package-lock.json'), join(folder, 'package-lock.json'));
  const flags = ['--package-lock-only', '--offline', '--omit-lockfile-registry-resolved', '--no-audit', '--no-fund'];
  const { status } = spawnSync('npm', ['install', ...flags], { cwd: folder, stdio: ['ignore', 2, 2] });
  if (status !== 0) throw new Error(`npm could not write the bundle's lock file (exit code ${status}).`);
}

const folder = mkdtempSync(join(tmpdir(), 'millrace-bundle-'));
try {
  for (const part of ['functions', 'lib']) cpSync(join(DIST, part), join(folder, part), { recursive: true });
  writeManifests(folder);
  const files = readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .filter((file) => statSync(join(folder, file)).isFile())
    .map((file) => [file, readFileSync(join(folder, file))]);
  writeFileSync(join(DIST, 'autoscaler.zip'), zipSync(Object.fromEntries(files)));
} finally {
  rmSync(folder, { recursive: true, force: true });
}
