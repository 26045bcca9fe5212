// PostgreSQL leaves a large value out of an update that did not change it, and Debezium writes a placeholder there.
// The forms are those of its UnchangedToastedPlaceholder.

import { Finder } from '../../../decode/path.ts';
import { type Claim, claimsOf, claimsOn, pathOf, unfold } from './claims.ts';
import { exactText } from './numbers.ts';
import type { TypedColumn } from './plan.ts';
import { isContainer, type Value } from './value.ts';

const TEXT = '__debezium_unavailable_value';
const BYTES = Buffer.from(TEXT);
const TEXTS: readonly Value[] = [
  TEXT,
  // A bytea, by binary.handling.mode.
  BYTES.toString('base64'),
  BYTES.toString('hex'),
  // An hstore.
  JSON.stringify({ [TEXT]: TEXT }),
  // The one element of a uuid[]: the UUID of version 3 that is made from the text.
  'b68a35a7-17ad-35b3-af2a-ae46edb4545a',
];

function isPlaceholder(value: Value): boolean {
  if (typeof value === 'string') return TEXTS.includes(value);
  if (!isContainer(value)) return false;
  if (!Array.isArray(value)) return value[TEXT] === TEXT;
  if (value.length === 1) return TEXTS.includes(value[0] ?? null);
  // An array of numbers has one for each byte.
  return value.length === BYTES.length && value.every((each, at) => Number(exactText(each)) === BYTES[at]);
}

const holdsPlaceholder = (value: Value): boolean =>
  isPlaceholder(value) || (isContainer(value) && Object.values(value).some(holdsPlaceholder));

/** The path of the first placeholder that a column would take, or look into. */
export function findPlaceholder(columns: readonly TypedColumn[], body: Value): string | undefined {
  // The first walk is far cheaper than the second, and nearly every body ends with it.
  return holdsPlaceholder(body) ? search(body, claimsOf(columns), new Finder(), '$') : undefined;
}

function search(value: Value, given: Claim[], finder: Finder, path: string): string | undefined {
  if (given.length === 0) return undefined;
  if (isPlaceholder(value)) return path;
  if (!isContainer(value)) return undefined;
  const claims = given.flatMap(unfold);
  for (const [key, member] of Object.entries(value)) {
    const found = search(member, claimsOn(value, key, claims, finder), finder, pathOf(value, path, key));
    if (found) return found;
  }
  return undefined;
}
