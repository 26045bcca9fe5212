import * as z from 'zod';
import { type Fault, valueAt } from '../../config/faults.ts';
import type { Section } from '../../config/kind.ts';

const MAX_KEEP_DAYS = 36_500;

// https://cloud.google.com/storage/docs/buckets#naming
const bucketName = z
  .string()
  .refine((name) => !name.includes('/'), "must be the bucket's own name, without gs:// or a folder")
  .regex(
    /^(?=.{3,222}$)(?!.*[^.]{64})(?!.*\.\.)[a-z\d][a-z\d._-]*[a-z\d]$|\//,
    'must be 3 to 63 lower-case letters, digits or any of - _ . and must start and end with a letter or a digit',
  )
  .refine((name) => !/^goog|g[o0]{2}gle/.test(name), 'must not start with "goog" or contain "google"');

export const archive = z
  .strictObject({
    bucket: bucketName.describe(
      "The name of a Cloud Storage bucket. The files go in a folder with the pipeline's name.",
    ),
    keep_days: z
      .int()
      .min(1)
      .max(MAX_KEEP_DAYS)
      .describe('How many days a file is kept before the bucket deletes it. The files hold what a transform removes.'),
  })
  .describe('Keep each original, as it was before the transform, for `millrace audit` and `millrace repair`.');

export type ArchiveConfig = z.output<typeof archive>;

export function* archiveFaults(sections: readonly Section[], config: unknown): Generator<Fault> {
  const projects = new Map<unknown, unknown>();
  for (const { data, path } of sections) {
    const project = data.project ?? valueAt(config, ['project']);
    if (!projects.has(data.bucket)) projects.set(data.bucket, project);
    else if (projects.get(data.bucket) !== project)
      yield {
        path: [...path, 'project'],
        message:
          'differs from that of another archive in this bucket, and a bucket is in one project; give both the same',
      };
  }
}
