// Finding and running programs.
import { spawn, spawnSync } from 'node:child_process';
import { accessSync, constants, statSync } from 'node:fs';
import { constants as os } from 'node:os';
import { delimiter, join, resolve } from 'node:path';

/**
 * @typedef {object} Tool
 * @property {string} program The executable to run.
 * @property {string} bin The folder to put first on its PATH: npm's for Node, Erlang's for RabbitMQ.
 */

/** A failure that the user can fix. Its message says it all, so it is shown without a stack. */
export class SetupError extends Error {}

export function pathFolders() {
  return (process.env.PATH ?? '')
    .split(delimiter)
    .filter(Boolean)
    .map((folder) => resolve(folder));
}

/**
 * Every executable of that name in the folders, in their order.
 * @param {string} name
 * @param {string[]} folders
 */
export function findPrograms(name, folders) {
  return folders
    .map((folder) => join(folder, name))
    .filter((file) => {
      try {
        accessSync(file, constants.X_OK);
        return statSync(file).isFile();
      } catch {
        return false;
      }
    });
}

/**
 * The first number that `program --version` prints, or NaN.
 * @param {string} program
 */
export function majorVersion(program) {
  const { stdout } = spawnSync(program, ['--version'], { encoding: 'utf8', timeout: 30_000 });
  return Number(/(\d+)\.\d+/.exec(stdout ?? '')?.[1]);
}

/**
 * Runs a program to its end and returns its exit code, or 128 plus the signal's number as a shell does.
 *
 * Signals are passed on and the program is still waited for, so that it can finish in its own way. It stays in our
 * process group to keep the terminal, and so may get one Ctrl-C more than once.
 * @param {string} program
 * @param {string[]} args
 * @param {import('node:child_process').SpawnOptions} [options]
 * @returns {Promise<number>}
 */
export async function runProgram(program, args, options) {
  const signals = /** @type {const} */ (['SIGINT', 'SIGTERM', 'SIGHUP']);
  /** @param {NodeJS.Signals} signal */
  const forward = (signal) => child.kill(signal);
  for (const signal of signals) process.on(signal, forward);
  const child = spawn(program, args, { stdio: 'inherit', ...options });
  try {
    return await new Promise((resolve, reject) => {
      child.on('error', (error) => reject(new SetupError(`Cannot run ${program}: ${error.message}`)));
      child.on('exit', (code, signal) => resolve(code ?? 128 + (signal ? os.signals[signal] : 0)));
    });
  } finally {
    for (const signal of signals) process.off(signal, forward);
  }
}
