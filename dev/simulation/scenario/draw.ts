// Draws a whole scenario from a seed.
import type { Random } from '../random.ts';
import { drawMixture } from './mixture.ts';
import {
  drawBatches,
  drawCluster,
  drawLongJournal,
  drawOverreach,
  drawQuiet,
  drawReplays,
  drawSpread,
  drawWriteStreams,
} from './stream-themes.ts';
import { drawBadDeploy, drawCrowd, drawLongWait, drawLostKeys, drawShakyOrder, drawSlowParking } from './themes.ts';
import type { Scenario } from './types.ts';

/** By the seed's remainder and not by chance, so that the first 18 seeds, which `npm test` runs, have them all. */
const COMMON_THEMES = [
  drawSlowParking,
  drawShakyOrder,
  drawLostKeys,
  drawSlowParking,
  drawReplays,
  drawReplays,
  drawCluster(['node-killed', 'node-killed', 'node-vanishes']),
  drawOverreach,
  drawWriteStreams,
  drawBatches,
];
const RARE_THEMES = [
  drawCluster(['node-joins']),
  drawSpread,
  drawLongJournal,
  drawQuiet,
  drawBadDeploy,
  drawCrowd,
  drawLongWait('alarm'),
  drawLongWait('slow-journal'),
];

export function drawScenario(seed: number, random: Random): Scenario {
  const draw = COMMON_THEMES[(seed % 20) - 1] ?? RARE_THEMES[(seed % 40) - 11] ?? drawMixture;
  const { bursts: _, messages, ...draft } = draw(random);
  const inOrder = messages.sort((a, b) => a.at - b.at);
  return { ...draft, seed, messages: inOrder.map((message, index) => ({ ...message, number: index + 1 })) };
}
