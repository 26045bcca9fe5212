import { cpSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { offlineEnvironment } from '../terraform/support.ts';
import { checkout, cleanEnv, put, ROOT, run, scratch } from './support.ts';

export const npmEnv = { ...cleanEnv, npm_config_audit: 'false', npm_config_fund: 'false' };

/** A checkout with private files strewn about it, and the path of the package that `npm pack` makes of it. */
export async function packed(t) {
  const [source, folder] = [checkout(t), scratch(t)];
  symlinkSync(join(ROOT, 'node_modules'), join(source, 'node_modules'));
  const printed = await run(t, source, ['npm', 'pack', '--pack-destination', folder]);
  return { source, tarball: join(folder, /^millrace-.*\.tgz$/m.exec(printed)[0]) };
}

/** What the module in a checkout or a package makes of its sources. Needs no provider. */
export async function sourcesOf(t, root) {
  const probe = join(root, 'probe');
  for (const file of ['sources.tf', 'sources.json']) cpSync(join(root, 'terraform', file), join(probe, file));
  const expression =
    'jsonencode({ folder = local.source_folder, files = local.source_files, hash = local.source_hash })';
  const command = ['sh', '-c', 'echo "$0" | terraform console', expression];
  return JSON.parse(JSON.parse(await run(t, probe, command, await offlineEnvironment())));
}

const GCLOUD = `#!/bin/sh
case "$1 $2" in
  'builds submit')
    for flag; do case $flag in --config=*) cp "\${flag#*=}" "$FAKES/config" || exit ;; esac; done
    tar -xzf "$3" -C "$WORKSPACE" && echo build-1 ;;
  'builds describe') echo SUCCESS ;;
  *) exit 1 ;;
esac
`;

/** Runs the real submit script as Terraform does, and gives a folder with what it uploaded. */
export async function submittedFrom(t, root) {
  const [fakes, workspace] = [scratch(t), scratch(t)];
  const { folder, files } = await sourcesOf(t, root);
  put(fakes, 'gcloud', GCLOUD, 0o755);
  await run(t, root, ['sh', 'terraform/scripts/submit-build.sh'], {
    ...Object.fromEntries(['PROJECT', 'BUILD_ACCOUNT', 'IMAGE', 'BUCKET', 'RELEASE'].map((name) => [name, 'any'])),
    PATH: `${fakes}:${process.env.PATH}`,
    FAKES: fakes,
    WORKSPACE: workspace,
    SOURCE_FOLDER: folder,
    SOURCE_FILES: files.join('\n'),
  });
  return workspace;
}
