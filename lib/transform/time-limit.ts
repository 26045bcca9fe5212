// Stops code that runs too long, and finds the user's line in it.
import { Session } from 'node:inspector/promises';
import { createContext, Script } from 'node:vm';
import { codeOf } from '../errors.ts';
import { placeIn } from './evaluate.ts';

const PROFILE_MS = 150;

const context = createContext({ work: () => {} });
const script = new Script('work()');

/** Whether the work ended in time. Each call starts a thread, so it should cover a batch. */
export function endsWithin(ms: number, work: () => void): boolean {
  context.work = work;
  try {
    script.runInContext(context, { timeout: Math.ceil(ms) });
    return true;
  } catch (error) {
    if (codeOf(error) === 'ERR_SCRIPT_EXECUTION_TIMEOUT') return false;
    throw error;
  } finally {
    context.work = undefined;
  }
}

/** A timeout has no stack. So this runs the work again for a moment, under the profiler. */
export async function busiestLine(work: () => void): Promise<string | undefined> {
  const session = new Session();
  session.connect();
  await session.post('Profiler.enable');
  // This discards optimized code, whose time the profiler gives to the caller.
  await session.post('Profiler.startPreciseCoverage', { callCount: true, detailed: true });
  await session.post('Profiler.start');
  endsWithin(PROFILE_MS, work);
  const { profile } = await session.post('Profiler.stop');
  session.disconnect();

  const lines = profile.nodes.flatMap(({ callFrame: { url, lineNumber, columnNumber }, positionTicks = [] }) => [
    ...positionTicks.map(({ line, ticks }) => ({ url, line, column: undefined, ticks })),
    // With no ticks of its own, the time went on something that it called.
    { url, line: lineNumber + 1, column: columnNumber + 1, ticks: 0 },
  ]);
  for (const { url, line, column } of lines.sort((a, b) => b.ticks - a.ticks)) {
    const place = placeIn(url, line, column);
    if (place) return `${place.file}:${place.line}`;
  }
  return undefined;
}
