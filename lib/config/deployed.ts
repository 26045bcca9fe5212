// The config of a program that Terraform deployed. It lies in the deployment's bucket, since it and its transforms can
// be far larger than the 32 KB that Cloud Run allows in a variable.
import * as z from 'zod';
import type { StorageContext } from '../google/storage.ts';
import { unpackBundle } from './bundle.ts';
import { dropConnections } from './connections.ts';
import { isMap } from './faults.ts';
import { loadConfig, parseLocked } from './load.ts';
import type { Config } from './schema.ts';
import { readStored } from './stored.ts';

/** What terraform/deployment.tf puts in MILLRACE_DEPLOYMENT. */
const deploymentSchema = z.object({
  bucket: z.string(),
  config: z.string(),
  bundle: z.string().nullable(),
  /** The value of each `${NAME}` in a name. Those in URLs are secrets, which Cloud Run puts in the environment. */
  variables: z.record(z.string(), z.string()),
  /** As `project.dataset.table`. Someone else owns their schemas. */
  existing_tables: z.array(z.string()),
});

/** Reads the given file, else the deployment's config, else as `loadConfig` does. The bundle has transforms and schemas. */
export async function loadServiceConfig(
  file: string | undefined,
  context: StorageContext,
  { withBundle, withoutConnections = false }: { withBundle: boolean; withoutConnections?: boolean },
): Promise<Config> {
  const { env } = context;
  if (file !== undefined || !env.MILLRACE_DEPLOYMENT) return loadConfig(file, env, { withoutConnections });
  const deployment = readStored(env.MILLRACE_DEPLOYMENT, deploymentSchema, 'MILLRACE_DEPLOYMENT');
  const { bucket, bundle, variables } = deployment;
  const { downloadText } = await import('../google/storage.ts');
  const labelOf = (object: string) => `gs://${bucket}/${object}`;
  const [text, folder] = await Promise.all([
    downloadText(bucket, deployment.config, context),
    withBundle && bundle
      ? downloadText(bucket, bundle, context).then((files) => unpackBundle(files, labelOf(bundle)))
      : '.',
  ]);

  const label = labelOf(deployment.config);
  const locked = readStored(text, z.unknown(), label);
  const data = withoutConnections && isMap(locked) ? dropConnections(locked) : locked;
  const config = parseLocked(data, label, env, variables, folder);
  for (const sink of Object.values(config.pipelines).flatMap(({ bigquery }) => bigquery ?? [])) {
    const { project = config.project, dataset, table } = sink;
    if (deployment.existing_tables.includes(`${project}.${dataset}.${table}`)) sink.add_columns = false;
  }
  return config;
}
