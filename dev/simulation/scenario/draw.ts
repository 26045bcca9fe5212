// Draws a whole scenario from a seed.
import type { Random } from '../random.ts';
import { drawMixture } from './mixture.ts';
import { drawBadDeploy, drawCrowd, drawLongWait, drawLostKeys, drawShakyOrder, drawSlowParking } from './themes.ts';
import type { Scenario } from './types.ts';

/** By the seed's remainder and not by chance, so that the first few seeds, which `npm test` runs, have them all. */
const COMMON_THEMES = [drawSlowParking, drawShakyOrder, drawLostKeys, drawSlowParking];
const RARE_THEMES = [drawBadDeploy, drawCrowd, drawLongWait('alarm'), drawLongWait('slow-journal')];

export function drawScenario(seed: number, random: Random): Scenario {
  const draw = RARE_THEMES[(seed % 40) - 15] ?? COMMON_THEMES[(seed % 10) - 1] ?? drawMixture;
  const { bursts: _, messages, ...draft } = draw(random);
  const inOrder = messages.sort((a, b) => a.at - b.at);
  return { ...draft, seed, messages: inOrder.map((message, index) => ({ ...message, number: index + 1 })) };
}
