// What a checkout's module leaves once it is really applied: Terraform's state, and all that the stand-in for Google holds.
import { cpSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { setUpDeployment } from '../terraform/deployment.ts';
import { readJson } from './product.ts';

const SET_UP = /^(terraform|\.terraform.*|offline\.tf|stand_in_override\.tf)$/;

export async function appliedBy(t, checkout, { config, variables }) {
  const { root, folder, store, apply } = await setUpDeployment(t);
  for (const parent of [root, folder]) {
    for (const name of readdirSync(parent)) if (!SET_UP.test(name)) rmSync(join(parent, name), { recursive: true });
  }
  cpSync(checkout, root, { recursive: true, filter: (path) => !['node_modules', '.git'].includes(basename(path)) });
  writeFileSync(join(folder, 'millrace.yaml'), JSON.stringify(config));
  writeFileSync(join(folder, 'terraform.tfvars.json'), JSON.stringify({ config_file: 'millrace.yaml', ...variables }));
  await apply();
  return { state: readJson(folder, 'terraform.tfstate'), google: store.toJSON() };
}
