// The process that runs transforms. It is no thread, because V8 ends a whole process when a thread's array outgrows the
// heap, and the worker must outlive whatever a transform does.
import { once } from 'node:events';
import { basename } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { loadFormat } from '../decode/index.ts';
import { describe } from '../errors.ts';
import { ignore } from '../waiting.ts';
import { call, type Loaded, sizeOf } from './call.ts';
import { loadFunction } from './evaluate.ts';
import { letJsonWriteBigInts } from './numbers.ts';
import {
  type LoadReply,
  type LoadRequest,
  type Result,
  type RunReply,
  type RunRequest,
  unpackInputs,
} from './protocol.ts';
import { busiestLine, endsWithin } from './time-limit.ts';

/** A batch ends early after so long, or with so much output, and the rest of it is asked for again. */
const BATCH_MS = 100;
const BATCH_BYTES = 2_000_000;
const BATCH_OUTPUTS = 5000;

// V8 limits only its heap, and Buffers lie outside it. A thread can watch them even while one call keeps this one busy.
const WATCH = `const limit = require('node:worker_threads').workerData;
setInterval(() => process.memoryUsage.rss() > limit[0] && process.kill(process.pid, 'SIGKILL'), 10)`;
let limitBytes = Number(process.argv[2]);
const limit = new Float64Array(new SharedArrayBuffer(8)).fill(limitBytes);
const watching = once(new Worker(WATCH, { eval: true, workerData: limit }), 'online');

const loaded = new Map<number, Loaded>();
/** By file, since pipelines may share one. */
const functions = new Map<string, Loaded['transform']>();

/** It first collects garbage, since a bundle is copied twice on its way here, and V8 is in no hurry to free the copies. */
async function keptBufferBytes(): Promise<number> {
  await setImmediate();
  // Buffers are freed on another thread, which the second collection waits for.
  globalThis.gc?.();
  globalThis.gc?.();
  return process.memoryUsage().arrayBuffers;
}

async function loadBundle(file: string, code: string): Promise<Loaded['transform']> {
  // What a file keeps from the start, such as a lookup table, is no leak, and raises the limit.
  const before = await keptBufferBytes();
  const transform = await loadFunction(file, code);
  limitBytes += Math.max(0, (await keptBufferBytes()) - before);
  functions.set(file, transform);
  return transform;
}

async function load({ load: spec, key, code = '' }: LoadRequest): Promise<LoadReply> {
  limit[0] = 2 * limitBytes;
  try {
    await watching;
    const format = await loadFormat(spec.decode);
    loaded.set(key, { spec, format, transform: functions.get(spec.file) ?? (await loadBundle(spec.file, code)) });
    return {};
  } catch (error) {
    return { error: describe(error) };
  } finally {
    limit[0] = limitBytes;
  }
}

/** The zone is the whole process's, so a change would reach later messages and other pipelines. */
function restoreZone(file: string): Result | undefined {
  if (process.env.TZ === 'UTC') return undefined;
  process.env.TZ = 'UTC';
  const where = basename(file);
  const detail = `${where}: The transform set process.env.TZ, but transforms run in UTC. Give Intl a timeZone instead.`;
  return { reason: 'transform_error', detail, stack: where };
}

async function run({ key, inputs: packed, isSuspect }: RunRequest): Promise<RunReply> {
  // A transform may change a body in place, so it gets a copy.
  const inputs = unpackInputs({ ...packed, bodies: Buffer.from(packed.bodies) });
  const transform = loaded.get(key);
  if (!transform) process.exit(1);
  const { file, timeoutMs } = transform.spec;
  const results: Result[] = [];
  const [endAt, cpuBefore] = [performance.now() + BATCH_MS, process.cpuUsage()];
  const ended = endsWithin(BATCH_MS + timeoutMs, () => {
    let [bytes, outputs, end] = [0, 0, 0];
    for (const input of inputs) {
      const called = call(transform, input);
      const result = restoreZone(file) ?? called;
      const start = end;
      end += input.body.length;
      if (Array.isArray(result)) {
        for (const output of result) {
          bytes += sizeOf(output);
          const { body } = output;
          if (typeof body === 'object' && packed.bodies.subarray(start, end).equals(body)) output.body = undefined;
        }
        outputs += result.length;
      }
      results.push(result);
      if (bytes > BATCH_BYTES || outputs > BATCH_OUTPUTS || performance.now() > endAt) break;
    }
  });

  const stuck = ended ? undefined : inputs[results.length];
  if (stuck) {
    // If it hardly ran, the machine may be to blame. The worker tries each message again after an exit.
    if (!isSuspect && process.cpuUsage(cpuBefore).user / 1000 < timeoutMs / 4) process.exit(1);
    const where = (await busiestLine(() => call(transform, stuck))) ?? basename(file);
    const detail = `${where}: The transform ran for over ${timeoutMs / 1000} s. End the loop, or raise worker.transform_timeout_seconds.`;
    results.push({ reason: 'transform_timeout', detail, stack: where });
  }
  // Promises that a transform left running must hang this batch, if they hang any.
  await setImmediate();
  return { results };
}

// A relative path must not find a project's files here, since a deployed worker does not have them.
process.chdir('/');
letJsonWriteBigInts();
Error.stackTraceLimit = 50;
// A signal to the whole process group must leave this one to finish the worker's last messages.
process.on('SIGTERM', ignore).on('SIGINT', ignore);
// From a transform's own timers and promises. They belong to no message, and their text may quote one.
process.on('uncaughtException', ignore);
process.on('disconnect', () => process.exit());
process.on('message', (request: LoadRequest | RunRequest) => {
  ('load' in request ? load(request) : run(request)).then(
    (reply) => process.send?.(reply),
    () => process.exit(1),
  );
});
