// Words esbuild's errors, whose own advice is about flags that the user cannot set.
import type { Message } from 'esbuild';
import { UserError } from '../../errors.ts';
import { type Inputs, OWN } from './inputs.ts';

const MAX_FAULTS = 5;

const FIXES: [RegExp, string][] = [
  [/^Could not resolve "\.{0,2}\//, 'check the path, which starts at the folder of this file'],
  [/^Could not resolve/, 'install the package, or for a type write `import type`'],
  [/^No matching export in "millrace"/, 'a transform can use only its types, so write `import type`'],
  [/^No matching export/, 'check the name, or for a type write `import type`'],
  [/experimental decorators/, 'set experimentalDecorators in a tsconfig.json beside the transform'],
  [/top-level await/, 'use `import` in place of `require`'],
  [/"esm" output format/, 'a transform runs in strict mode, so write it without'],
];

/** A line for each fault. */
export function explain(errors: readonly Message[], inputs: Inputs): string {
  const lines = errors.map(({ text, location, detail }) => {
    if (detail instanceof UserError) return detail.message;
    const fault = text.replace(new RegExp(`"(${OWN}|types):`, 'g'), '"');
    const fix = FIXES.find(([pattern]) => pattern.test(fault))?.[1];
    const said = fix ? `${fault}; ${fix}` : fault;
    if (!location) return `${inputs.file}: ${said}`;
    const path = location.file.replace(`${OWN}:`, '').replace(/ with \{.*\}$/, '');
    const where = `${inputs.pathOf(path)}:${location.line}`;
    return inputs.isOwn(path)
      ? `${where}: ${said}`
      : `${inputs.file}: imports a package with a fault: ${where}: ${said}`;
  });
  return [...new Set(lines)].slice(0, MAX_FAULTS).join('\n');
}
