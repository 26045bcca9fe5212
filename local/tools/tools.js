// The programs that the demo and the tests need besides npm packages.
import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { locateRabbitmq } from './locate-rabbitmq.js';
import { findPrograms, majorVersion } from './programs.js';

/** @typedef {import('./programs.js').Tool} Tool */

/**
 * @typedef {object} Recipe
 * @property {string} title What to tell a user to install.
 * @property {string[]} packages What to ask conda-forge for.
 * @property {(folders: string[]) => Tool | undefined} locate Finds a suitable copy in these folders.
 */

/**
 * @param {string} name
 * @param {number} major
 * @returns {Recipe['locate']}
 */
function atLeast(name, major) {
  return (folders) => {
    const program = findPrograms(name, folders).find((candidate) => majorVersion(candidate) >= major);
    return program ? { program, bin: dirname(program) } : undefined;
  };
}

/** @type {Recipe['locate']} */
function locateMongodb(folders) {
  const withRouter = folders.filter((folder) => findPrograms('mongos', [folder]).length > 0);
  return atLeast('mongod', 8)(withRouter);
}

/** @type {(series: string) => Recipe} */
const olderRabbitmq = (series) => ({
  title: `RabbitMQ ${series}`,
  packages: [`rabbitmq-server=${series}`],
  locate: (folders) => locateRabbitmq(folders, series),
});

const TERRAFORM_PROVIDERS = ['google', 'archive', 'random'];

/**
 * The tests run with no network, so a copy suits only if tflint and the providers lie where conda-forge puts them.
 * @type {Recipe['locate']}
 */
function locateTerraform(folders) {
  const program = findPrograms('terraform', folders).find((candidate) => {
    const providers = join(candidate, '../../plugins/registry.terraform.io/hashicorp');
    const hasLinter = findPrograms('tflint', [dirname(candidate)]).length > 0;
    return hasLinter && TERRAFORM_PROVIDERS.every((name) => existsSync(join(providers, name)));
  });
  return program ? { program, bin: dirname(program) } : undefined;
}

/**
 * The version is not asked for: gcloud may look for a metadata server as it starts.
 * @type {(name: string) => Recipe['locate']}
 */
const anyVersion = (name) => (folders) => {
  const [program] = findPrograms(name, folders);
  return program ? { program, bin: dirname(program) } : undefined;
};

/** @satisfies {Record<string, Recipe>} */
export const TOOLS = {
  node: { title: 'Node.js 24 or later', packages: ['nodejs>=24,<25'], locate: atLeast('node', 24) },
  rabbitmq: { title: 'RabbitMQ 4', packages: ['rabbitmq-server>=4,<5'], locate: locateRabbitmq },
  'rabbitmq-3.13': olderRabbitmq('3.13'),
  'rabbitmq-3.12': olderRabbitmq('3.12'),
  mongodb: { title: 'MongoDB 8, with mongos', packages: ['mongodb>=8,<9'], locate: locateMongodb },
  terraform: {
    title: 'Terraform with its providers and tflint',
    packages: [
      'terraform>=1.9,<2',
      'terraform-provider-google>=7.33,<8',
      'terraform-provider-archive',
      'terraform-provider-random',
      'tflint',
    ],
    locate: locateTerraform,
  },
  opentofu: { title: 'OpenTofu', packages: ['opentofu>=1.10,<2'], locate: anyVersion('tofu') },
  protoc: { title: 'protoc 32 or later', packages: ['libprotobuf>=6.32'], locate: atLeast('protoc', 32) },
  gcloud: { title: 'The Google Cloud CLI', packages: ['google-cloud-sdk'], locate: anyVersion('gcloud') },
};
