// Which columns take which parts of a body, for a walk through it from the top.
import type { Finder, Step } from '../../../decode/path.ts';
import type { TypedColumn } from './plan.ts';
import type { Fields, Value } from './value.ts';

/** A column, and what is left of its path. `element` is set once inside the value that the path leads to. */
export interface Claim {
  column: TypedColumn;
  steps: readonly Step[];
  element?: true;
}

export function claimsOf(columns: readonly TypedColumn[]): Claim[] {
  return columns.filter(({ path }) => path.root !== 'headers').map((column) => ({ column, steps: column.path.steps }));
}

/** Once a RECORD's path is used up, the claims of its fields replace its own. */
export function unfold(claim: Claim): Claim[] {
  const { column, steps, element } = claim;
  const reached = steps.length === 0 && !column.convert && (element || !column.repeated);
  return reached ? claimsOf(column.fields).flatMap(unfold) : [claim];
}

/** Those of a container's claims that go on to one of its members. */
export function claimsOn(container: Value[] | Fields, key: string, claims: Claim[], finder: Finder): Claim[] {
  return claims.flatMap(({ column, steps }): Claim[] => {
    const [first] = steps;
    if (first) {
      const wanted = Array.isArray(container) ? String(first.index) : finder.keyIn(container, first);
      return key === wanted ? [{ column, steps: steps.slice(1) }] : [];
    }
    if (!column.takesMap || Array.isArray(container)) return [{ column, steps, element: true }];
    return claimsOn({ key, value: null }, 'value', claimsOf(column.fields), finder);
  });
}

export const pathOf = (container: Value[] | Fields, path: string, key: string): string =>
  Array.isArray(container) ? `${path}[${key}]` : `${path}.${key}`;
