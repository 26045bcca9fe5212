import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { toolsFolder } from './folders.js';
import { withLock } from './lock.js';
import { findPrograms, pathFolders, runProgram, SetupError } from './programs.js';
import { TOOLS } from './tools.js';

/** @typedef {import('./tools.js').Recipe} Recipe */

// Written last, so that a folder without it is an install that failed or is still going on. It names the folder
// because a conda environment has its own path built in, and stops working when the checkout is moved.
const RECEIPT = 'millrace-receipt.json';

/** @type {(recipe: Recipe, prefix: string) => string} */
const receiptText = ({ packages }, prefix) => JSON.stringify({ prefix, packages });

/**
 * @param {Recipe} recipe
 * @param {string} prefix
 */
function installed(recipe, prefix) {
  const receipt = join(prefix, RECEIPT);
  const finished = existsSync(receipt) && readFileSync(receipt, 'utf8') === receiptText(recipe, prefix);
  return finished ? recipe.locate([join(prefix, 'bin')]) : undefined;
}

/**
 * @param {Recipe} recipe
 * @param {string} prefix
 * @param {string} installer
 */
async function install(recipe, prefix, installer) {
  console.error(`Fetching ${recipe.title} from conda-forge into ${prefix}. This happens once.`);
  rmSync(prefix, { recursive: true, force: true });
  const args = ['create', '--yes', '--quiet', '--prefix', prefix, '--override-channels', '--channel', 'conda-forge'];
  // Its output goes to standard error, since standard output may be a command's result.
  const code = await runProgram(installer, [...args, ...recipe.packages], { stdio: ['ignore', 2, 2] });
  const tool = code === 0 && recipe.locate([join(prefix, 'bin')]);
  if (!tool) {
    throw new SetupError(
      `${installer} did not install ${recipe.title} (exit code ${code}). Try again, or install it and put it on PATH.`,
    );
  }
  writeFileSync(join(prefix, RECEIPT), receiptText(recipe, prefix));
  return tool;
}

/**
 * A suitable copy of the tool: from PATH, else the one fetched earlier, else fetched now from conda-forge.
 * @param {keyof typeof TOOLS} name
 * @returns {Promise<import('./programs.js').Tool>}
 */
export async function ensureTool(name) {
  const recipe = TOOLS[name];
  const prefix = join(toolsFolder(), name);
  const found = recipe.locate(pathFolders()) ?? installed(recipe, prefix);
  if (found) return found;

  const [installer] = ['micromamba', 'mamba', 'conda'].flatMap((each) => findPrograms(each, pathFolders()));
  if (!installer) {
    throw new SetupError(
      `${recipe.title} is needed and is not on PATH. Install it, or install micromamba, mamba or conda, ` +
        'and Millrace will fetch it from conda-forge.',
    );
  }
  return withLock(`${prefix}.lock`, async () => installed(recipe, prefix) ?? install(recipe, prefix, installer));
}
