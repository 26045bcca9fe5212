// Long-running operations. The work is done at once, but its outcome shows only to a caller who polls.
import { randomUUID } from 'node:crypto';
import { Refusal } from './store.ts';

const FAILED_PRECONDITION = 9;
const outcomes = new Map();

/** Thrown by an operation's work: the request was accepted, and the operation fails. */
export class OperationFailure extends Error {}

/** `target` is the resource that `work` changes. */
export function operation(target, work) {
  const location = /^projects\/[^/]+\/locations\/[^/]+\//.exec(target)?.[0] ?? '';
  const name = `${location}operations/${randomUUID()}`;
  try {
    outcomes.set(name, { response: structuredClone(work()) });
  } catch (error) {
    if (!(error instanceof OperationFailure)) throw error;
    outcomes.set(name, { error: { code: FAILED_PRECONDITION, message: error.message } });
  }
  return { name, metadata: { target }, done: false };
}

export function readOperation(name) {
  if (!outcomes.has(name)) throw new Refusal('NOT_FOUND', `Not found: ${name}`);
  return { name, done: true, ...outcomes.get(name) };
}
