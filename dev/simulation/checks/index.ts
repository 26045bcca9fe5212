// The checks listen to the world, so a promise is found broken in the very step that breaks it. Those that are about
// time, or about what a worker says of itself, look once a second.
import type { Run } from '../run.ts';
import type { Fleet } from '../world/fleet.ts';
import { checkContents } from './contents.ts';
import { Journals } from './journals.ts';
import { Ledger } from './ledger.ts';
import { checkMemory } from './memory.ts';
import { checkNothingLost } from './nothing-lost.ts';
import { checkExactlyOnce, checkOrder, checkUpserts } from './once-and-in-order.ts';
import { checkParking } from './parking.ts';
import { Progress } from './progress.ts';

const LISTENERS = [checkContents, checkNothingLost, checkExactlyOnce, checkOrder, checkUpserts, checkParking];

export function startChecks(run: Run, fleet: Fleet): { ledger: Ledger; progress: Progress } {
  const evidence = { run, fleet, ledger: new Ledger(run), journals: new Journals(run) };
  for (const listen of LISTENERS) listen(evidence);
  const progress = new Progress(evidence);
  const look = () => {
    progress.review();
    checkMemory(evidence, progress.waiting());
    run.timeline.after(1000, look);
  };
  look();
  return { ledger: evidence.ledger, progress };
}
