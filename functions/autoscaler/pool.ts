// Reads and sets the worker pool's count through the Cloud Run Admin API.
import type { protos } from '@google-cloud/run';
import * as grpc from '@grpc/grpc-js';
import type { Clock } from '../../lib/clock.ts';
import type { Config } from '../../lib/config/schema.ts';
import { codeOf, describe, UserError } from '../../lib/errors.ts';
import { Channel, routeTo } from '../../lib/google/channel.ts';
import { clientOptions, GoogleClient, SetUpError } from '../../lib/google/client.ts';
import { methodOf } from '../../lib/google/protos.ts';

/** For one attempt. The next sample is the retry. */
const TIMEOUT_MS = 5000;
/** The count is an optional field, and a pool that states none runs one instance. */
const DEFAULT_COUNT = 1;
/** Over gRPC, a mask in camel case is reported to be ignored, which would make the update replace the whole pool. */
const COUNT_MASK = { paths: ['scaling.manual_instance_count'] };

const getWorkerPool = methodOf<object, PoolState['resource']>('run', 'WorkerPools', 'GetWorkerPool');
const updateWorkerPool = methodOf<object, protos.google.longrunning.IOperation>(
  'run',
  'WorkerPools',
  'UpdateWorkerPool',
);

/** The Admin API's limit on calls is a quota too, but no smaller count would pass it. */
export const isRateLimit = (text: string): boolean => /requests per|per minute/i.test(text);

export interface PoolState {
  count: number;
  /** Why Cloud Run could not carry out the last change. */
  failure: string | undefined;
  /** The last change is still being carried out, so `failure` may be about the one before. */
  reconciling: boolean;
  resource: protos.google.cloud.run.v2.IWorkerPool;
}

/** Its message names the cause and, if one is known, the fix. */
export class PoolError extends Error {
  /** The call and its code. Failures of one kind share a warning. */
  readonly kind: string;
  /** Google's message, if it refused in a way that a smaller count might avoid. */
  readonly refusal: string | undefined;

  constructor(kind: string, message: string, refusal: string | undefined) {
    super(message);
    this.kind = kind;
    this.refusal = refusal;
  }
}

export class Pool {
  readonly #name: string;
  readonly #route: grpc.Metadata;
  readonly #clock: Clock;
  readonly #client: GoogleClient<Channel>;

  constructor({ project, region, name }: Config, env: NodeJS.ProcessEnv, clock: Clock) {
    if (!region) {
      throw new UserError("region: is required by the autoscaler; set it to the worker pool's, such as europe-west1");
    }
    this.#name = `projects/${project}/locations/${region}/workerPools/${name}`;
    this.#route = routeTo('location', region);
    this.#clock = clock;
    const options = clientOptions('CLOUD_RUN_EMULATOR_HOST', project, env);
    this.#client = new GoogleClient(() => new Channel('run', options));
  }

  async read(): Promise<PoolState> {
    const resource = await this.#call('read', (client) =>
      client.call(getWorkerPool(), { name: this.#name }, this.#route, TIMEOUT_MS),
    );
    const { state, message } = resource.terminalCondition ?? {};
    return {
      count: resource.scaling?.manualInstanceCount ?? DEFAULT_COUNT,
      failure: state === 'CONDITION_FAILED' ? message || 'no reason given' : undefined,
      reconciling: resource.reconciling ?? false,
      resource,
    };
  }

  /** Resolves to false if the pool has changed since it was read. Does not wait for instances to start or stop. */
  async resize({ resource }: PoolState, count: number): Promise<boolean> {
    // Sent whole, with its etag, so that nothing else can be reset and no newer change overwritten.
    const workerPool = { ...resource, scaling: { ...resource.scaling, manualInstanceCount: count } };
    return this.#call('resize', (client) =>
      client
        .call(updateWorkerPool(), { workerPool, updateMask: COUNT_MASK }, this.#route, TIMEOUT_MS)
        // An operation that fails later shows in the pool's terminal condition, which needs no further grant to read.
        .then((operation) => (operation.error ? Promise.reject(operation.error) : true))
        .catch((error) => (isConflict(error) ? false : Promise.reject(error))),
    );
  }

  close(): Promise<void> {
    return this.#client.close();
  }

  async #call<T>(verb: 'read' | 'resize', call: (client: Channel) => Promise<T>): Promise<T> {
    let used: Channel | undefined;
    const work = this.#client.get().then((client) => {
      used = client;
      return call(client);
    });
    try {
      return await this.#clock.deadline(TIMEOUT_MS, () => work);
    } catch (error) {
      const code = codeOf(error);
      // No status came from Google. A connection can die unnoticed while the function is frozen between runs.
      if (typeof code !== 'number' || code === grpc.status.DEADLINE_EXCEEDED) this.#client.renew(used);
      throw new PoolError(
        `${verb} ${code}`,
        `Cannot ${verb} the worker pool ${this.#name} (${describe(error)}). ${fix(verb, error)}`,
        mayBeAboutSize(error) ? describe(error) : undefined,
      );
    }
  }
}

/** Google's API guidelines give ABORTED for a stale etag, but Cloud Run's own docs name no code. */
const isConflict = (error: unknown) =>
  codeOf(error) === grpc.status.ABORTED ||
  (codeOf(error) === grpc.status.FAILED_PRECONDITION && /etag/i.test(describe(error)));

const mayBeAboutSize = (error: unknown) =>
  [grpc.status.INVALID_ARGUMENT, grpc.status.RESOURCE_EXHAUSTED, grpc.status.FAILED_PRECONDITION].some(
    (code) => code === codeOf(error),
  ) && !isRateLimit(describe(error));

function fix(verb: 'read' | 'resize', error: unknown): string {
  const code = codeOf(error);
  if (error instanceof SetUpError || code === grpc.status.UNAUTHENTICATED) {
    return 'Give the autoscaler credentials: a service account, or `gcloud auth application-default login`.';
  }
  if (code === grpc.status.NOT_FOUND) return 'Deploy the pool, or correct name, project and region in the config.';
  if (code !== grpc.status.PERMISSION_DENIED) return 'The next sample tries again.';
  return verb === 'read'
    ? 'Grant the autoscaler roles/run.developer on the pool.'
    : "Grant the autoscaler roles/run.developer on the pool, roles/iam.serviceAccountUser on the workers' account " +
        "and roles/artifactregistry.reader on the image's repository.";
}
