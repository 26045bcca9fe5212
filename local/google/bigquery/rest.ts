// BigQuery's REST API, as far as running a query, paging through its result and reading or extending a table need it.
import { randomUUID } from 'node:crypto';
import { createServer } from 'node:http';
import express, { type ErrorRequestHandler, type Router } from 'express';
import type { Clock } from '../../../lib/clock.ts';
import { listen } from '../../../lib/net/http.ts';
import { LOOPBACK } from '../../processes.ts';
import { explainFailure } from './failures.ts';
import { isOwnSite } from './own-site.ts';
import type { Result } from './query.ts';
import { answerOf, Failure } from './rest-failure.ts';
import type { RestFaults } from './rest-faults.ts';
import { toRestResult } from './rest-format.ts';
import { tableRoutes } from './rest-tables.ts';
import type { Store } from './store.ts';

const PAGE_ROWS = 10_000;
/** Results are kept in memory, so only the latest can be paged through. */
const KEPT_JOBS = 20;

interface Job {
  jobReference: { projectId: string; jobId: string; location: string };
  outcome: Result | Failure;
}

export async function startRest(
  store: Store,
  faults: RestFaults,
  clock: Clock,
): Promise<{ url: string; close(): void }> {
  const app = express()
    .disable('x-powered-by')
    .use(({ headers }, _response, next) => {
      next(isOwnSite(headers) ? undefined : new Failure('accessDenied', 'The local BigQuery answers no other site.'));
    })
    // BigQuery takes a query of up to 1 MB, which JSON's escapes make longer.
    .use(express.json({ limit: '2mb' }))
    // The client adds the prefix to an `apiEndpoint`, but not to BIGQUERY_EMULATOR_HOST.
    .use('{/bigquery/v2}/projects', routes(store), tableRoutes(store, faults, clock))
    .use((_request, _response, next) =>
      next(new Failure('notFound', 'The local BigQuery only runs queries and keeps tables.')),
    )
    .use(answerFailure);
  const server = createServer(app);
  const port = await listen(server, { PORT: '0' });
  return { url: `http://${LOOPBACK}:${port}`, close: () => void server.close().closeAllConnections() };
}

const answerFailure: ErrorRequestHandler = (error, _request, response, _next) => {
  const { status, data } = answerOf(error);
  response.status(status).json(data);
};

function routes(store: Store): Router {
  const jobs = new Map<string, Job>();

  async function run(projectId: string, request: Record<string, unknown> = {}, jobId: string = randomUUID()) {
    if (typeof request.query !== 'string') throw new Failure('invalid', 'Required parameter is missing: query');
    if (request.dryRun || request.queryParameters) {
      throw new Failure('invalid', 'The local BigQuery has no dry runs and no query parameters.');
    }
    const outcome = await store.runJob(request.query, projectId).catch((error) => {
      const { notFound, message } = explainFailure(error, store.tableIds);
      return new Failure(notFound ? 'notFound' : 'invalidQuery', message);
    });
    const job: Job = { jobReference: { projectId, jobId, location: 'US' }, outcome };
    jobs.set(`${projectId}:${jobId}`, job);
    for (const old of [...jobs.keys()].slice(0, -KEPT_JOBS)) jobs.delete(old);
    return job;
  }

  function find({ project, id }: { project: string; id: string }): Job {
    const job = jobs.get(`${project}:${id}`);
    if (!job) throw new Failure('notFound', `Not found: Job ${project}:${id}`);
    return job;
  }

  return express
    .Router()
    .post('/:project/queries', async ({ params, body }, response) => {
      const job = await run(params.project, body);
      const page = pageOf(job, 0, body.maxResults, body.formatOptions?.useInt64Timestamp === true);
      response.json({ kind: 'bigquery#queryResponse', ...page });
    })
    .get('/:project/queries/:id', ({ params, query }, response) => {
      const int64Timestamps = query['formatOptions.useInt64Timestamp'] === 'true';
      const page = pageOf(find(params), query.pageToken ?? query.startIndex ?? 0, query.maxResults, int64Timestamps);
      response.json({ kind: 'bigquery#getQueryResultsResponse', ...page });
    })
    .post('/:project/jobs', async ({ params, body }, response) => {
      const { query, dryRun } = body?.configuration ?? {};
      response.json(describeJob(await run(params.project, { ...query, dryRun }, body?.jobReference?.jobId)));
    })
    .get('/:project/jobs/:id', ({ params }, response) => response.json(describeJob(find(params))));
}

function describeJob({ jobReference, outcome }: Job): object {
  const error = outcome instanceof Failure && { reason: outcome.reason, message: outcome.message };
  return {
    kind: 'bigquery#job',
    jobReference,
    status: { state: 'DONE', ...(error && { errorResult: error, errors: [error] }) },
  };
}

function pageOf({ jobReference, outcome }: Job, from: unknown, most: unknown, int64Timestamps: boolean): object {
  if (outcome instanceof Failure) throw outcome;
  if (outcome.changed !== undefined)
    return { jobReference, jobComplete: true, numDmlAffectedRows: String(outcome.changed) };
  if (![from, most ?? 0].every((value) => /^\d+$/.test(String(value)))) {
    throw new Failure('invalid', 'Invalid pageToken, startIndex or maxResults');
  }
  const end = Number(from) + Math.min(Number(most ?? PAGE_ROWS), PAGE_ROWS);
  const { fields, rows } = toRestResult({ ...outcome, rows: outcome.rows.slice(Number(from), end) }, int64Timestamps);
  return {
    jobReference,
    jobComplete: true,
    schema: { fields },
    totalRows: String(outcome.rows.length),
    ...(rows.length > 0 && { rows }),
    ...(end < outcome.rows.length && { pageToken: String(end) }),
  };
}
