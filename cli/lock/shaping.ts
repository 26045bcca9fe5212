// Bundles a config's transforms and schemas, and loads the result as a worker will.
import { readFileSync } from 'node:fs';
import { systemClock } from '../../lib/clock.ts';
import { MAX_BUNDLE_BYTES, packBundle, unpackBundle } from '../../lib/config/bundle.ts';
import { resolvePaths } from '../../lib/config/decode.ts';
import type { Config } from '../../lib/config/schema.ts';
import { loadFormat } from '../../lib/decode/index.ts';
import { BUNDLED } from '../../lib/decode/protobuf/schema.ts';
import { describe, UserError } from '../../lib/errors.ts';
import { readText } from '../../lib/text/files.ts';
import { bundleTransform } from '../../lib/transform/bundle.ts';
import { Transforms } from '../../lib/transform/index.ts';
import { loadShaping } from '../../lib/worker/shaping.ts';
import { pathFrom } from './inputs.ts';

interface Bundled {
  /** Absent if no pipeline has a transform or a schema. */
  bundle: string | undefined;
  /** Every path that decided it. */
  files: string[];
}

/** Throws a `UserError` with a line for each pipeline whose files cannot be used. */
export async function bundleShaping(config: Config, folder: string): Promise<Bundled> {
  const contents = new Map<string, string | Buffer>();
  const imported = new Set<string>();
  await forEachPipeline(config, async ({ transform, decode }) => {
    if (transform && !contents.has(transform)) {
      const { code, files, consulted } = await bundleTransform(transform);
      contents.set(transform, code);
      for (const file of [...files, ...consulted]) imported.add(file);
    }
    for (const file of (await loadFormat(decode)).files ?? []) {
      // Workers have Google's own files.
      if (file.startsWith(BUNDLED)) continue;
      contents.set(file, file === decode?.schema && !/\.proto$/i.test(file) ? readFileSync(file) : readText(file));
    }
  });
  if (contents.size === 0) return { bundle: undefined, files: [] };

  const bundle = packBundle(new Map([...contents].map(([file, content]) => [pathFrom(folder, file), content])));
  if (Buffer.byteLength(bundle) > MAX_BUNDLE_BYTES) {
    throw new UserError(
      `The transforms and schemas take over ${MAX_BUNDLE_BYTES / 1e6} MB in all; import less, or split the pipelines between two deployments`,
    );
  }
  return { bundle, files: [...contents.keys(), ...imported] };
}

/** Throws as `bundleShaping` does. */
export async function loadBundle(config: Config, folder: string, bundle: string): Promise<void> {
  const unpacked = unpackBundle(bundle, 'The bundle');
  const transforms = new Transforms(process.env, systemClock);
  await forEachPipeline(config, async (pipeline) => {
    const moved = structuredClone(pipeline);
    moved.transform &&= pathFrom(folder, moved.transform);
    if (moved.decode?.schema) moved.decode.schema = pathFrom(folder, moved.decode.schema);
    resolvePaths(moved, unpacked);
    await loadShaping(config, moved, transforms).catch((error) => {
      throw new UserError(describe(error).replaceAll(unpacked.replace(/[/\\]$/, ''), () => folder));
    });
  }).finally(() => transforms.close());
}

async function forEachPipeline(config: Config, work: (pipeline: Config['pipelines'][string]) => Promise<void>) {
  const faults = new Set<string>();
  for (const pipeline of Object.values(config.pipelines)) {
    await work(pipeline).catch((error) => {
      if (!(error instanceof UserError)) throw error;
      faults.add(error.message);
    });
  }
  if (faults.size > 0) throw new UserError([...faults].join('\n'));
}
