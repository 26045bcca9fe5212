// Whether the workers and the autoscaler run the same release and config. An apply updates one after the other, and
// can fail in between.
import * as z from 'zod';
import { about, type Finding } from '../../../lib/config/findings.ts';
import { excerpt } from '../../../lib/google/errors.ts';

export interface Running {
  /** The value of MILLRACE_DEPLOYMENT, which Terraform gives to both. */
  deployment: string | undefined;
  /** The pool's image, or the object that the function's bundle was taken from. */
  builtFrom: string | undefined;
}

const FIX = 'Run terraform apply, which updates whichever is behind. If it fails, fix what it reports and apply again.';

function releaseIn(deployment: string | undefined): string | undefined {
  try {
    return z.object({ release: z.string() }).parse(JSON.parse(deployment ?? '')).release;
  } catch {
    return undefined;
  }
}

export function checkRelease(pool: Running, autoscaler: Running): Finding[] {
  const say = about('release');
  const differ = (workers = 'unknown', theirs = 'unknown') => [
    say.error(
      `The workers and the autoscaler run different releases: ${excerpt(workers)} and ${excerpt(theirs)}.`,
      FIX,
    ),
  ];

  // These show a change that was made with gcloud, too. A prebuilt image is named by its digest, and has no tag.
  const tag = /^[^@]+:([\w.-]+)$/.exec(pool.builtFrom ?? '')?.[1];
  const bundle = /^bundles\/(.+)\.zip$/.exec(autoscaler.builtFrom ?? '')?.[1];
  if (tag !== undefined && bundle !== undefined && tag !== bundle) return differ(tag, bundle);

  const [workers, theirs] = [releaseIn(pool.deployment), releaseIn(autoscaler.deployment)];
  if (workers !== theirs) return differ(workers, theirs);
  if (pool.deployment !== autoscaler.deployment) {
    return [say.error('The workers and the autoscaler run different configs.', FIX)];
  }
  return workers === undefined ? [] : [say.ok('The workers and the autoscaler run the same release and config.')];
}
