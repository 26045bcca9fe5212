// A worker in the cloud has none of the user's files, so a certificate that the config gives by path goes into its text.
import { resolve } from 'node:path';
import { type Fault, isMap } from '../../lib/config/faults.ts';
import { sectionsOf } from '../../lib/config/kind.ts';
import { PEM_START, resolveTls } from '../../lib/config/tls.ts';
import { SOURCE_SECTIONS } from '../../lib/sources/index.ts';

/** Changes the config in place, and gives the files that it read. */
export function inlineCertificates(config: unknown, folder: string): { files: string[]; faults: Fault[] } {
  const files: string[] = [];
  const faults: Fault[] = [];
  for (const { data, path } of SOURCE_SECTIONS.flatMap((kind) => sectionsOf(config, kind))) {
    const { tls } = data;
    if (!isMap(tls)) continue;
    for (const key of ['ca', 'cert']) {
      const value = tls[key];
      if (typeof value !== 'string' || value.includes('${')) continue;
      // A client's certificate is read as a CA's is, since its key is a secret and not at hand.
      const read = { ca: value };
      for (const { message } of resolveTls(read, { ca: value }, [], folder)) {
        faults.push({ path: [...path, 'tls', key], message });
      }
      tls[key] = read.ca;
      if (!value.includes(PEM_START)) files.push(resolve(folder, value));
    }
  }
  return { files, faults };
}
