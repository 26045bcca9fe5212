// The fields of a body that no column takes. In a table that does not keep the body, they would be lost.

import { Finder } from '../../../decode/path.ts';
import { type Claim, claimsOf, claimsOn, pathOf, unfold } from './claims.ts';
import { takesNumber } from './convert.ts';
import { isMoney, MONEY_AMOUNT } from './google-types.ts';
import type { TypedColumn } from './plan.ts';
import { isContainer, type Value } from './value.ts';

/** The path of the first value that no column takes. Nulls and empty arrays and objects hold nothing to lose. */
export function findLeftover(columns: readonly TypedColumn[], body: Value): string | undefined {
  const [first] = search(body, claimsOf(columns), new Finder(), '$');
  return first?.path;
}

/** Every such value, by the outermost field that has nothing taken from it, such as `items[].coupon`. */
export function listLeftovers(columns: readonly TypedColumn[], body: Value): Set<string> {
  const paths = new Set<string>();
  for (const { outermost } of search(body, claimsOf(columns), new Finder(), '$')) {
    paths.add(outermost.replace(/\[\d+\]/g, '[]').replace(/^\$\./, ''));
  }
  return paths;
}

function* search(
  value: Value,
  given: Claim[],
  finder: Finder,
  path: string,
  unclaimed?: string,
): Generator<{ path: string; outermost: string }> {
  if (value === null) return;
  const claims = given.flatMap(unfold);
  const takers = claims.filter(({ column, steps }) => steps.length === 0 && column.convert);
  // A column of numbers takes the amount of money, and leaves its currency.
  if (takers.some(({ column }) => !(takesNumber(column.type) && isMoney(value)))) return;
  const others = claims.filter((claim) => !takers.includes(claim));
  const outermost = unclaimed ?? (claims.length === 0 && path !== '$' ? path : undefined);
  if (!isContainer(value)) return yield { path, outermost: outermost ?? path };
  for (const [key, member] of Object.entries(value)) {
    if (takers.length > 0 && MONEY_AMOUNT.includes(key)) continue;
    yield* search(member, claimsOn(value, key, others, finder), finder, pathOf(value, path, key), outermost);
  }
}
