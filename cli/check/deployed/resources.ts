// The pool, the function and its schedule, as Google's APIs describe them.
import { v2 as functions } from '@google-cloud/functions';
import { WorkerPoolsClient } from '@google-cloud/run';
import { CloudSchedulerClient } from '@google-cloud/scheduler';
import * as grpc from '@grpc/grpc-js';
import { about, type Finding, shell } from '../../../lib/config/findings.ts';
import { type GoogleAccess, once, type Target } from '../../../lib/google/access.ts';
import { excerpt } from '../../../lib/google/errors.ts';
import { counted } from '../../../terminal/terminal.ts';
import type { Running } from './release.ts';

/** The job runs every minute, and a run may take two. */
const STALE_MS = 240_000;

export interface Place {
  name: string;
  project: string;
  region: string;
}

const pathOf = ({ project, region }: Place, kind: string, id: string) =>
  `projects/${project}/locations/${region}/${kind}/${id}`;

function target(subject: string, api: string, viewer: string, missing: string): Target {
  const fixes = { NOT_FOUND: missing, PERMISSION_DENIED: `Check the project. To read it, get roles/${viewer}.` };
  const variable = 'CLOUD_RUN_EMULATOR_HOST';
  return { subject, variable, service: 'Google Cloud', resource: subject, api: `${api}.googleapis.com`, fixes };
}

const APPLY = 'Run terraform apply, or correct name, project and region in the config.';

export const functionLog = ({ name, project }: Place) =>
  shell(
    'gcloud',
    'logging',
    'read',
    `resource.labels.service_name=${name}-autoscaler`,
    '--freshness=15m',
    `--project=${project}`,
  );

export const workerLog = ({ name, project, region }: Place) =>
  shell('gcloud', 'run', 'worker-pools', 'logs', 'read', name, `--region=${region}`, `--project=${project}`);

/** Also gives the workers' account if the pool can be read, and what they run if it is ready. */
export async function checkPool(google: GoogleAccess, place: Place) {
  const subject = `worker pool ${place.name}`;
  let account: string | undefined;
  let running: Running | undefined;
  const findings = await google.visit(
    target(subject, 'run', 'run.viewer', APPLY),
    (options) => new WorkerPoolsClient(options),
    async (client) => {
      const [pool] = await client.getWorkerPool({ name: pathOf(place, 'workerPools', place.name) }, once());
      account = pool.template?.serviceAccount || undefined;
      const { state, message } = pool.terminalCondition ?? {};
      const say = about(subject);
      if (state === 'CONDITION_FAILED') {
        return [
          say.error(
            `It has failed: ${excerpt(message ?? '')}`,
            "Fix that and apply again. The workers' log:",
            workerLog(place),
          ),
        ];
      }
      if (state !== 'CONDITION_SUCCEEDED') return [say.warning('A change is under way.', 'Check again in a minute.')];
      const [container] = pool.template?.containers ?? [];
      running = {
        deployment: container?.env?.find(({ name }) => name === 'MILLRACE_DEPLOYMENT')?.value ?? undefined,
        builtFrom: container?.image ?? undefined,
      };
      return [say.ok(`It is ready, with ${counted(pool.scaling?.manualInstanceCount ?? 1, 'worker')}.`)];
    },
  );
  return { findings, account, running };
}

/** Also gives what the function runs, if it is active. */
export async function checkFunction(google: GoogleAccess, place: Place) {
  const id = `${place.name}-autoscaler`;
  const say = about(`function ${id}`);
  let running: Running | undefined;
  const findings = await google.visit(
    target(`function ${id}`, 'cloudfunctions', 'cloudfunctions.viewer', APPLY),
    (options) => new functions.FunctionServiceClient(options),
    async (client) => {
      const name = pathOf(place, 'functions', id);
      const [{ state, stateMessages, buildConfig, serviceConfig }] = await client.getFunction({ name }, once());
      const said = excerpt((stateMessages ?? []).map(({ message }) => message).join(' '));
      if (state === 'DEPLOYING') return [say.warning('It is being deployed.', 'Check again in a minute.')];
      if (state === 'ACTIVE') {
        running = {
          deployment: serviceConfig?.environmentVariables?.MILLRACE_DEPLOYMENT,
          // The function's source names Google's own copy of the bundle, whose name is the same for every release.
          builtFrom: buildConfig?.environmentVariables?.MILLRACE_BUNDLE,
        };
        return [said ? say.warning(`It is active, but: ${said}`) : say.ok('It is active.')];
      }
      const fix = 'A bad config or secret stops it from starting. Fix what its log names, and apply again:';
      return [say.error(`It is ${state}. ${said}`.trim(), fix, functionLog(place))];
    },
  );
  return { findings, running };
}

/** `jobRegion` is Terraform's scheduler_region. */
export function checkSchedule(google: GoogleAccess, place: Place, jobRegion: string): Promise<Finding[]> {
  const id = `${place.name}-autoscaler`;
  const say = about(`schedule ${id}`);
  const at = (region: string, flag: string) => [`--${flag}=${region}`, `--project=${place.project}`];
  const job = (verb: string) => shell('gcloud', 'scheduler', 'jobs', verb, id, ...at(jobRegion, 'location'));
  return google.visit(
    target(
      `schedule ${id}`,
      'cloudscheduler',
      'cloudscheduler.viewer',
      `${APPLY} If you set scheduler_region, give --scheduler-region.`,
    ),
    (options) => new CloudSchedulerClient(options),
    async (client) => {
      const name = pathOf({ ...place, region: jobRegion }, 'jobs', id);
      const [{ state, status, lastAttemptTime, httpTarget }] = await client.getJob({ name }, once());
      if (state === 'PAUSED')
        return [say.error('It is paused, so the fleet keeps its size.', 'Resume it:', job('resume'))];
      if (state !== 'ENABLED') return [say.error(`It is ${state}.`, 'Run terraform apply.')];
      if (!lastAttemptTime) return [say.warning('It has not run yet.', 'Wait a minute, or run it:', job('run'))];
      const code = status?.code ?? grpc.status.OK;
      if (code === grpc.status.PERMISSION_DENIED || code === grpc.status.UNAUTHENTICATED) {
        const grant = [
          `--member=serviceAccount:${httpTarget?.oidcToken?.serviceAccountEmail}`,
          '--role=roles/run.invoker',
        ];
        const command = shell(
          'gcloud',
          'run',
          'services',
          'add-iam-policy-binding',
          id,
          ...grant,
          ...at(place.region, 'region'),
        );
        return [say.error('The function refused its last call.', 'A new grant takes minutes. If it lasts:', command)];
      }
      if (code > grpc.status.OK) {
        const fix =
          code === grpc.status.NOT_FOUND
            ? "The function's ingress may shut it out. Its log:"
            : "The function's log says why:";
        return [say.error(`Its last call failed (${grpc.status[code]}).`, fix, functionLog(place))];
      }
      const ageMs = google.clock.now() - Number(lastAttemptTime.seconds) * 1000;
      if (ageMs < STALE_MS) return [say.ok('It has just run.')];
      return [
        say.error(
          `It last ran ${Math.round(ageMs / 60_000)} minutes ago.`,
          'Run terraform apply, which restores its schedule.',
        ),
      ];
    },
  );
}
