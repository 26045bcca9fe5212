// The main.tf that `init` writes beside the config. Its text is the minimal example's.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { SOURCE_KINDS } from '../../lib/sources/index.ts';
import { printable } from '../../terminal/terminal.ts';
import { PACKAGE_ROOT, type PackageAddress } from './package.ts';

const EXAMPLE = join(PACKAGE_ROOT, 'terraform/examples/minimal/main.tf');

/** The id in Secret Manager that is suggested for a variable. */
export const secretFor = (variable: string) => variable.toLowerCase().replaceAll('_', '-');

/** Text for a quoted string of HCL, in which `${` and `%{` would start a template. */
const escaped = (text: string) =>
  printable(text.replace(/["\\]/g, '\\$&'))
    // A dollar before the escape `$${` would be read as a part of it.
    .replace(/[$%]+(?=\{)/g, (signs) => (signs.length === 1 ? signs + signs : `\${"${signs}"}`));

/** Terraform links to an absolute source, and the double slash makes that the whole package, which the module reads. */
const sourceOf = ({ address, isInProject }: PackageAddress) => `${address}${isInProject ? '/' : '//'}terraform`;

function render(home: PackageAddress, configFile: string, variable: string): string {
  const replacements: Record<string, string> = {
    '"../.."': `"${sourceOf(home)}"`,
    '/millrace.yaml"': `/${escaped(basename(configFile))}"`,
    RABBITMQ_URL: variable,
    'rabbitmq-url': secretFor(variable),
  };
  return readFileSync(EXAMPLE, 'utf8').replace(
    /"\.\.\/\.\."|\/millrace\.yaml"|RABBITMQ_URL|rabbitmq-url/g,
    (found) => replacements[found] ?? found,
  );
}

/** Writes main.tf, unless that would lose or repeat what the user has written. Gives the sentences that say which. */
export function writeTerraform(home: PackageAddress, configFile: string, variable: string): string {
  const folder = dirname(configFile);
  const file = join(folder, 'main.tf');
  const text = render(home, configFile, variable);
  const unedited = SOURCE_KINDS.map(({ starter }) => render(home, configFile, starter.variable));

  const taken = readdirSync(folder, { withFileTypes: true })
    // An editor's lock file, such as .#main.tf, is a link to nothing. Terraform skips those too.
    .filter((entry) => /^[^.].*\.tf$/.test(entry.name) && !entry.isDirectory())
    .map(({ name }) => join(folder, name))
    .find((path) => {
      const theirs = readFileSync(path, 'utf8');
      return path === file ? !unedited.includes(theirs) : /^\s*module\s+"millrace"/m.test(theirs);
    });
  if (taken !== undefined) {
    const [block] = /^module "millrace" \{.*?^\}/ms.exec(text) ?? [];
    return (
      `Kept ${printable(taken)} as it is. To deploy this config it needs the block below, under another name if it has that one. ` +
      `terraform/examples/minimal/main.tf in the package has the import blocks that go with it.\n\n${block}`
    );
  }

  writeFileSync(file, text);
  if (home.isInProject) return `Wrote ${printable(file)}.`;
  return (
    `Wrote ${printable(file)}. Its source is a path on this machine. For colleagues, CI or a trigger, install ` +
    'the package in this project, and change the source to "./node_modules/millrace/terraform".'
  );
}
