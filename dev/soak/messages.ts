// A soak's messages are numbered, and all else about one follows from its number.

/** From `from`, up to but not including `to`. */
export interface Range {
  from: number;
  to: number;
}

/**
 * Why a message gets parked, which it carries in the header `flaw`. The broken transform `throws` on some, and leaves
 * others `unfit` for any table. The fixed one mends both. The rest are refused by the table that they name, until it relents.
 */
const FLAWS = ['throws', 'unfit', 'bigquery', 'added'] as const;
export type Flaw = (typeof FLAWS)[number];
export type FlawOf = (number: number) => Flaw | undefined;

const PREFIX = 'soak-';
/** Each flaw comes about this often in a long run. A short one has it in every `CLOSEST` messages, to fill each replay. */
const EACH_FLAW = 5000;
const CLOSEST = 41;

export const idOf = (number: number) => `${PREFIX}${number}`;
export const numberOf = (id: string) => Number(id.slice(PREFIX.length));
export const bodyOf = (number: number) => `{"number":${number},"site":"tailrace"}`;

/** None has the flaw `throws` from `fixedAt` on, so every message that has it may be parked, and so be late in Pub/Sub. */
export function spreadFlaws(messages: number, fixedAt: number): FlawOf {
  // Odd, so that each flaw comes in every partition.
  const spacing = Math.max(CLOSEST, Math.floor(messages / EACH_FLAW) | 1);
  return (number) => {
    const flaw = FLAWS[number % spacing];
    return flaw === 'throws' && number >= fixedAt ? undefined : flaw;
  };
}
