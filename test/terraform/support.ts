// Runs the real Terraform, with no network, on a copy of the repository.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import {
  cpSync,
  globSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, delimiter, dirname, join } from 'node:path';
import { stringify } from 'yaml';
import { writeLock } from '../../cli/lock/lock.ts';
import { ensureTool } from '../../local/tools/ensure-tool.js';
import { ROOT } from '../../local/tools/folders.js';
import { deadEndEnvironment } from '../support/dead-end.ts';

const NOT_COPIED = /^(node_modules|dist|\.git|\.tools|\.terraform.*|.*\.tfstate.*|.*\.tfvars)$/;

// With a token alone, the provider would still ask Google whose it is.
export const OFFLINE_PROVIDER =
  'provider "google" {\n  access_token    = "offline"\n  universe_domain = "localhost"\n}\n';
const LOCAL_STATE = 'terraform {\n  backend "local" {}\n}\n';

const scratch = mkdtempSync(join(tmpdir(), 'millrace-terraform-'));
process.on('exit', () => rmSync(scratch, { recursive: true, force: true }));

async function createEnvironment(): Promise<NodeJS.ProcessEnv> {
  const [{ bin }, tofu] = await Promise.all([ensureTool('terraform'), ensureTool('opentofu')]);
  const settings = join(scratch, 'terraformrc');
  // OpenTofu knows the same providers under its own registry's name.
  const plugins = mkdtempSync(join(scratch, 'plugins-'));
  const providers = join(bin, '../plugins/registry.terraform.io');
  for (const host of ['registry.terraform.io', 'registry.opentofu.org']) {
    // Only the last folder of a mirror may be a link.
    for (const folder of globSync('hashicorp/*/*/*', { cwd: providers })) {
      mkdirSync(dirname(join(plugins, host, folder)), { recursive: true });
      symlinkSync(join(providers, folder), join(plugins, host, folder));
    }
  }
  const mirror = JSON.stringify(plugins);
  writeFileSync(settings, `provider_installation {\n  filesystem_mirror { path = ${mirror} }\n}\n`);
  // First on PATH, so that no provisioner finds the real ones.
  for (const name of ['gcloud', 'bq']) symlinkSync(join(import.meta.dirname, 'fake-cli.js'), join(scratch, name));
  return {
    PATH: [scratch, bin, tofu.bin, process.env.PATH].join(delimiter),
    HOME: scratch,
    TF_CLI_CONFIG_FILE: settings,
    TF_CLI_ARGS: '-no-color',
    TF_INPUT: '0',
    // The provider spends much of its short life collecting garbage.
    GOGC: '400',
    CHECKPOINT_DISABLE: '1',
    ...(await deadEndEnvironment()),
  };
}

let environment: Promise<NodeJS.ProcessEnv> | undefined;

export function offlineEnvironment(): Promise<NodeJS.ProcessEnv> {
  environment ??= createEnvironment();
  return environment;
}

export interface Outcome {
  code: number;
  stdout: string;
  /** Standard output, then standard error. */
  output: string;
}

export interface Copy {
  /** The copy of the repository. */
  root: string;
  /** Where commands run: `terraform/`, or the example's folder. */
  folder: string;
  run(program: string, args: string[], input?: string): Promise<Outcome>;
}

/** A fresh copy of the repository, with its configs locked and `terraform init` done. It is removed when the process ends. */
export async function copyOf(example?: string, { openTofu = false, moduleOnly = false } = {}): Promise<Copy> {
  const env = await offlineEnvironment();
  const root = mkdtempSync(join(scratch, 'copy-'));
  const part = moduleOnly ? 'terraform' : '';
  cpSync(join(ROOT, part), join(root, part), {
    recursive: true,
    filter: (path) => path === ROOT || !NOT_COPIED.test(basename(path)),
  });
  const folder = join(root, 'terraform', example ? `examples/${example}` : '');

  for (const config of globSync(example ? 'millrace.yaml' : 'tests/**/*.yaml', { cwd: folder })) {
    await writeLock(join(folder, config));
  }

  const sources = readdirSync(folder).filter((file) => file.endsWith('.tf'));
  const hasProvider = sources.some((file) => /^provider "google"/m.test(readFileSync(join(folder, file), 'utf8')));
  writeFileSync(join(folder, hasProvider ? 'offline_override.tf' : 'offline.tf'), OFFLINE_PROVIDER);
  if (example) writeFileSync(join(folder, 'state_override.tf'), LOCAL_STATE);

  const run: Copy['run'] = (program, args, input) =>
    new Promise((resolve, reject) => {
      const child = execFile(
        openTofu && program === 'terraform' ? 'tofu' : program,
        args,
        { cwd: folder, env, maxBuffer: 2 ** 28 },
        (error, stdout, stderr) => {
          if (error && typeof error.code !== 'number') reject(error);
          else resolve({ code: Number(error?.code ?? 0), stdout, output: stdout + stderr });
        },
      );
      child.stdin?.end(input);
    });
  const init = await run('terraform', ['init']);
  assert.equal(init.code, 0, init.output);
  return { root, folder, run };
}

const copies = new Map<string | undefined, Promise<Copy>>();

/** One copy for all callers in this process. Take a `copyOf` to change its files. */
export function sharedCopy(example?: string): Promise<Copy> {
  const copy = copies.get(example) ?? copyOf(example);
  copies.set(example, copy);
  return copy;
}

/** Runs `terraform test` on the named files of terraform/tests, or on all. */
export async function terraformTest(...files: string[]): Promise<Outcome> {
  const { folder, run } = await sharedCopy();
  cpSync(join(import.meta.dirname, 'runtime.tftest.hcl'), join(folder, 'tests/runtime.tftest.hcl'));
  return run('terraform', ['test', ...files.map((file) => `-filter=tests/${file}`)]);
}

export interface PlanOptions {
  /** The config file: data to write as YAML, or its exact content. An example brings its own. */
  config?: object | string;
  /** Other files beside it, by their paths. */
  files?: Record<string, string | Uint8Array>;
  variables?: Record<string, unknown>;
  /** A folder of terraform/examples, to plan in place of the module. */
  example?: string;
  /** Addresses to plan, with what they depend on, in place of everything. */
  only?: string[];
  /** A copy to plan in, in place of the shared one. */
  copy?: Copy;
  /** Resources of the root module to take as deployed, in place of none. */
  deployed?: Resource[];
}

export interface Resource<Values = Record<string, unknown>> {
  address: string;
  type: string;
  name: string;
  index?: string | number;
  provider_name: string;
  schema_version: number;
  /** A value that only an apply can tell is missing. */
  values: Values;
}

export interface Plan {
  /** Terraform's errors, each on one line. With any, the rest is empty. */
  error?: string;
  resources: Resource[];
  outputs: Record<string, unknown>;
  /** All of `terraform show -json`, or all that a failed plan printed. */
  text: string;
}

interface PlannedModule {
  resources?: Resource[];
  child_modules?: PlannedModule[];
}

const resourcesIn = (module: PlannedModule): Resource[] => [
  ...(module.resources ?? []),
  ...(module.child_modules ?? []).flatMap(resourcesIn),
];

function errorsIn(output: string): string {
  const errors = output.split(/^(?=Error: )/m).filter((part) => part.startsWith('Error: '));
  return errors.map((error) => error.replace(/\s+/g, ' ').trim()).join('\n') || output;
}

function stateOf(resources: Resource[]): string {
  const entries = [...Map.groupBy(resources, ({ type, name }) => `${type}.${name}`).values()].map((instances) => {
    const [{ type, name, provider_name }] = instances;
    return {
      mode: 'managed',
      type,
      name,
      provider: `provider["${provider_name}"]`,
      instances: instances.map(({ address, index, schema_version, values }) => ({
        index_key: index,
        schema_version,
        attributes: { id: address, ...values },
      })),
    };
  });
  return JSON.stringify({ version: 4, serial: 1, lineage: randomUUID(), resources: entries });
}

/** Writes a config and its files in a new folder, and locks it. Gives the config's path. */
export async function lockedConfig(config: object | string, files: PlanOptions['files'] = {}): Promise<string> {
  const folder = mkdtempSync(join(scratch, 'config-'));
  const isExact = typeof config === 'string' || config instanceof Uint8Array;
  for (const [path, content] of Object.entries({ ...files, 'millrace.yaml': isExact ? config : stringify(config) })) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), content);
  }
  await writeLock(join(folder, 'millrace.yaml'));
  return join(folder, 'millrace.yaml');
}

/** A real `terraform plan`. Several may run at once. */
export async function planOf(options: PlanOptions): Promise<Plan> {
  const { config, files, variables, example, only = [], copy, deployed } = options;
  const { run } = copy ?? (await sharedCopy(example));
  const stem = join(scratch, randomUUID());
  const configFile = config === undefined ? {} : { config_file: await lockedConfig(config, files) };
  writeFileSync(`${stem}.tfvars.json`, JSON.stringify({ ...configFile, ...variables }));

  const flags = ['-lock=false', `-var-file=${stem}.tfvars.json`, `-out=${stem}.tfplan`];
  if (deployed) {
    writeFileSync(`${stem}.tfstate`, stateOf(deployed));
    flags.push(`-state=${stem}.tfstate`, '-refresh=false');
  }
  const plan = await run('terraform', ['plan', ...flags, ...only.map((address) => `-target=${address}`)]);
  if (plan.code !== 0) return { error: errorsIn(plan.output), resources: [], outputs: {}, text: plan.output };

  const shown = await run('terraform', ['show', '-json', `${stem}.tfplan`]);
  assert.equal(shown.code, 0, shown.output);
  const planned = JSON.parse(shown.stdout).planned_values;
  const outputs = Object.entries<{ value?: unknown }>(planned.outputs ?? {}).map(([name, { value }]) => [name, value]);
  return { resources: resourcesIn(planned.root_module), outputs: Object.fromEntries(outputs), text: shown.stdout };
}

/** The planned resources of a type, or of a `type.name`. Fails if the plan did. */
export function resourcesOf<Values = Record<string, unknown>>(plan: Plan, kind: string): Resource<Values>[] {
  assert.equal(plan.error, undefined);
  return plan.resources.filter(({ type, name }) => [type, `${type}.${name}`].includes(kind)) as Resource<Values>[];
}

/** The values of the one planned resource of a type, or of a `type.name`. */
export function valuesOf<Values = Record<string, unknown>>(plan: Plan, kind: string): Values {
  const [first, ...others] = resourcesOf<Values>(plan, kind);
  assert.ok(first && others.length === 0, `expected exactly one ${kind}`);
  return first.values;
}
