// The two calls of the Cloud Run Admin API that read and resize a worker pool.
import { randomUUID } from 'node:crypto';
import { status } from '@grpc/grpc-js';
import { RpcError, Violation } from './errors.ts';
import { Faults } from './faults.ts';
import { functionServices } from './functions.ts';
import { loadProtos } from './protos.ts';
import { type StandIn, serve, unary } from './server.ts';

const POOL_NAME = /^projects\/[^/]+\/locations\/[^/]+\/workerPools\/[^/]+$/;
const POOL_TYPE = 'google.cloud.run.v2.WorkerPool';
/** Over gRPC a mask holds the protos' own field names. */
const COUNT_PATH = 'scaling.manual_instance_count';
/** What Cloud Run runs for a pool that states no count. */
const DEFAULT_COUNT = 1;

const GIB = 2 ** 30;

/**
 * A region's quota, for instances of 1 vCPU and 1 GiB. The words are those reported for services, since no report of a
 * pool was found: https://github.com/googlecodelabs/feedback/issues/1856. So every way of refusing is on offer.
 */
export interface Quota {
  cpu?: number;
  memoryGib?: number;
  /**
   * `call`, the default, fails the update. `operation` returns an operation that has already failed. `condition` takes
   * the count and fails the pool, which is how worker_pool.proto says that a failed reconciliation shows.
   */
  refuses?: 'call' | 'operation' | 'condition';
  /** In place of the usual words. */
  message?: string;
}

export interface PoolOptions {
  quota?: Quota | undefined;
  serviceAccount?: string;
  image?: string;
  env?: Record<string, string>;
  /** If left out, the pool states no count and runs one instance, as on Cloud Run. */
  count?: number;
  /** Called after each change of the count, and not for the count that the pool is created with. */
  onScale?(count: number): void;
}

export interface CloudRunStandIn extends StandIn {
  /** Functions and Cloud Scheduler jobs, by their full names. */
  resources: Map<string, object>;
  createPool(project: string, region: string, name: string, options?: PoolOptions): void;
  count(project: string, region: string, name: string): number;
  /** Changes the count as a person or Terraform would. */
  setCount(project: string, region: string, name: string, count: number): void;
  setQuota(project: string, region: string, name: string, quota?: Quota): void;
  /** Makes the pool report that it failed to reconcile, or, with no message, that it is well again. */
  setFailure(project: string, region: string, name: string, message?: string): void;
}

interface Pool extends PoolOptions {
  name: string;
  generation: number;
  failure?: string | undefined;
}

interface UpdateRequest {
  workerPool: { name: string; etag: string; template: object | null; scaling: Scaling | null } | null;
  updateMask: { paths: string[] } | null;
  validateOnly: boolean;
}

interface Scaling {
  manualInstanceCount?: number;
}

const fullName = (project: string, region: string, name: string) =>
  `projects/${project}/locations/${region}/workerPools/${name}`;
const etagOf = (pool: Pool) => `"${pool.generation}"`;

export async function startCloudRun(): Promise<CloudRunStandIn> {
  const protos = loadProtos('@google-cloud/run');
  const poolType = protos.lookupType(POOL_TYPE);
  const faults = new Faults();
  const pools = new Map<string, Pool>();
  const resources = new Map<string, object>();

  function find(name: string): Pool {
    if (!POOL_NAME.test(name)) throw new Violation(`"${name}" is not the name of a worker pool`);
    const pool = pools.get(name);
    if (!pool) throw new RpcError(status.NOT_FOUND, `Resource '${name}' was not found`);
    return pool;
  }

  const GetWorkerPool = unary<{ name: string }>(protos, faults, {
    access: 'read',
    resource: (request) => request.name,
    handle: ({ name }) => represent(find(name)),
  });

  const UpdateWorkerPool = unary<UpdateRequest>(protos, faults, {
    access: 'write',
    resource: (request) => request.workerPool?.name ?? '',
    handle({ workerPool, updateMask, validateOnly }) {
      if (!workerPool?.template) throw new Violation('worker_pool and its template are required');
      const pool = find(workerPool.name);
      if (updateMask?.paths.join() !== COUNT_PATH) throw new Violation(`The update mask must be ${COUNT_PATH}`);
      const count = workerPool.scaling?.manualInstanceCount ?? DEFAULT_COUNT;
      if (count < 0) throw new Violation(`${COUNT_PATH} must not be negative`);
      // Google's API guidelines give ABORTED for a stale etag: https://google.aip.dev/154
      if (workerPool.etag && workerPool.etag !== etagOf(pool)) {
        throw new RpcError(status.ABORTED, `Conflict for resource '${pool.name}': the etag is out of date`);
      }
      const name = pool.name.replace(/workerPools\/.*/, `operations/${randomUUID()}`);
      const message = overQuota(pool.quota, count);
      const { refuses = 'call' } = pool.quota ?? {};
      if (message && refuses === 'call') throw new RpcError(status.INVALID_ARGUMENT, message);
      if (message && refuses === 'operation') {
        return { name, done: true, error: { code: status.RESOURCE_EXHAUSTED, message } };
      }
      if (!validateOnly) resize(pool, count);
      const value = poolType.encode(poolType.fromObject({ ...represent(pool), reconciling: true })).finish();
      return {
        name,
        metadata: { type_url: `type.googleapis.com/${POOL_TYPE}`, value },
        done: false,
      };
    },
  });

  return {
    ...(await serve(
      [protos, 'google.cloud.run.v2.WorkerPools', { GetWorkerPool, UpdateWorkerPool }],
      ...functionServices(resources, faults),
    )),
    resources,
    faults,
    createPool(project, region, id, poolOptions) {
      const name = fullName(project, region, id);
      pools.set(name, { ...poolOptions, name, generation: 1 });
    },
    count: (project, region, name) => find(fullName(project, region, name)).count ?? DEFAULT_COUNT,
    setCount: (project, region, name, count) => resize(find(fullName(project, region, name)), count),
    setQuota(project, region, name, quota) {
      find(fullName(project, region, name)).quota = quota;
    },
    setFailure(project, region, name, message) {
      find(fullName(project, region, name)).failure = message;
    },
  };
}

function overQuota(quota: Quota | undefined, count: number): string | undefined {
  const { cpu = count, memoryGib = count, refuses = 'call', message } = quota ?? {};
  if (count <= Math.min(cpu, memoryGib)) return undefined;
  if (message) return message;
  const resource = cpu <= memoryGib ? 'CPU' : 'memory';
  if (refuses !== 'call') return `Quota exceeded for total allowable ${resource} per project per region.`;
  return [
    `Max instances must be set to ${Math.min(cpu, memoryGib)} or fewer to set the requested total ${resource}.`,
    'Quota violated:',
    ...(count > cpu ? [`CpuAllocPerProjectRegion requested: ${count * 1000} allowed: ${cpu * 1000}`] : []),
    ...(count > memoryGib ? [`MemAllocPerProjectRegion requested: ${count * GIB} allowed: ${memoryGib * GIB}`] : []),
  ].join('\n');
}

function resize(pool: Pool, count: number): void {
  const before = pool.count ?? DEFAULT_COUNT;
  pool.count = count;
  pool.generation++;
  if (count !== before) pool.onScale?.(count);
}

function represent(pool: Pool): object {
  const { name, generation, count, quota, image = 'millrace' } = pool;
  const env = Object.entries(pool.env ?? {}).map(([name, value]) => ({ name, value }));
  const failure =
    pool.failure ?? (quota?.refuses === 'condition' ? overQuota(quota, count ?? DEFAULT_COUNT) : undefined);
  return {
    name,
    generation,
    observedGeneration: generation,
    etag: etagOf(pool),
    template: { serviceAccount: pool.serviceAccount, containers: [{ image, env }] },
    scaling: { manualInstanceCount: count },
    terminalCondition: { type: 'Ready', state: failure ? 'CONDITION_FAILED' : 'CONDITION_SUCCEEDED', message: failure },
  };
}
