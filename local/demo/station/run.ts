// The state of one run of the station demo, which its page and its terminal both show.
import type { Status } from '../../../services/station/status.ts';
import type { Journal } from '../../page/journal.ts';
import type { Producer } from '../producer.ts';
import type { History } from './history.ts';
import type { Scene } from './scene.ts';
import type { Tally } from './tally.ts';

export interface Run {
  journal: Journal;
  scene: Scene;
  producer: Producer;
  tally: Tally;
  history: History;
  /** The station's latest answer. */
  status: Status | undefined;
  /** The closing count has begun, so the controls are off. */
  ending: boolean;
  /** In milliseconds. */
  startedAt: number;
}
