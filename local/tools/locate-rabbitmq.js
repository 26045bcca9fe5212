// What packages put on PATH is seldom RabbitMQ's own start script. Conda's wrapper changes folder and Debian's
// switches user, so neither can start an isolated node.
import { existsSync, readdirSync, realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { findPrograms } from './programs.js';

/**
 * The start script behind a `rabbitmq-server` on PATH, if it belongs to that series.
 * @param {string} entry
 * @param {string} series
 */
function startScript(entry, series) {
  const folder = dirname(realpathSync(entry));
  // Beside the link's target (conda, Homebrew, the generic archive), or under lib (Debian).
  return findPrograms('rabbitmq-server', [folder, join(folder, '../lib/rabbitmq/bin')])
    .map((script) => realpathSync(script))
    .find((script) => {
      // Read from the folder's name, since asking rabbitmqctl means starting an Erlang VM.
      const plugins = join(script, '../../plugins');
      return existsSync(plugins) && readdirSync(plugins).some((name) => name.startsWith(`rabbit-${series}.`));
    });
}

/**
 * @param {string[]} folders
 * @param {string} [series] Such as `4` or `3.13`.
 * @returns {import('./programs.js').Tool | undefined}
 */
export function locateRabbitmq(folders, series = '4') {
  for (const entry of findPrograms('rabbitmq-server', folders)) {
    const program = startScript(entry, series);
    if (!program) continue;
    const [epmd] = findPrograms('epmd', [dirname(entry), ...folders]);
    if (epmd) return { program, bin: dirname(epmd) };
  }
  return undefined;
}
