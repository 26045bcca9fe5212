// The real `millrace parked replay`, as an operator would run it.
import { CLI } from '../../local/launcher.ts';
import { howItEnded, spawnOwned } from '../../local/processes.ts';
import type { Rig } from './rig.ts';
import { PATIENCE_MS } from './wait.ts';

/** The tables first relent on all that has been sent. What the broken transform spoils is parked again. */
export function startReplay(rig: Rig, urls = [...rig.cluster.nodes.values()].map(({ url }) => url)) {
  rig.refusals.relentBelow = rig.producer.sent;
  const command = spawnOwned(process.execPath, [CLI, 'parked', 'replay'], {
    env: rig.envFor(urls),
    stdio: ['ignore', 'ignore', 'pipe'],
    signal: rig.over,
    timeout: 2 * PATIENCE_MS,
  });
  let errors = '';
  command.child.stderr?.on('data', (text) => (errors += text));
  return {
    command,
    async succeeded(): Promise<void> {
      const exit = await command.exited;
      if (exit.code !== 0) throw new Error(`parked replay failed (${howItEnded(exit)}): ${errors}`);
    },
  };
}
