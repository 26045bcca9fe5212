import type { Run } from '../run.ts';
import type { Broker } from '../world/broker.ts';
import type { Fleet } from '../world/fleet.ts';
import type { Journals } from './journals.ts';
import type { Ledger } from './ledger.ts';

/** What every check is given. */
export interface Evidence {
  run: Run;
  broker: Broker;
  fleet: Fleet;
  ledger: Ledger;
  journals: Journals;
}
