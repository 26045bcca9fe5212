// Draws a whole scenario from a seed.
import type { Random } from '../random.ts';
import { drawMixture } from './mixture.ts';
import { drawBareTables } from './pipelines.ts';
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
  // A wait for columns would carry a theme's messages past the faults that are aimed at them.
  const bareTables = draw === drawMixture ? drawBareTables(random, draft.release) : [];
  return { ...draft, seed, bareTables, messages: inOrder.map((message, index) => ({ ...message, number: index + 1 })) };
}
