// The kinds of source. A new one is a folder with a kind.ts, and an entry here.
import { textsOf, valueAt } from '../config/faults.ts';
import type { SourceKind } from './kind.ts';
import { mongodbKind } from './mongodb/kind.ts';
import { rabbitmqQueueKind } from './rabbitmq-queue/kind.ts';
import { rabbitmqStreamKind } from './rabbitmq-stream/kind.ts';

export const SOURCE_KINDS = [rabbitmqQueueKind, rabbitmqStreamKind, mongodbKind];

/** The first kind with each key, for code that reads a section whichever kind it selects. */
export const SOURCE_SECTIONS = SOURCE_KINDS.filter((kind) => kind === SOURCE_KINDS.find(({ key }) => key === kind.key));

/** The kind that a pipeline reads, whether or not its config has been checked. */
export function sourceKindOf(pipeline: unknown): SourceKind | undefined {
  const has = (...path: string[]) => valueAt(pipeline, path) !== undefined;
  const section = SOURCE_SECTIONS.find(({ key }) => has(key));
  const sharing = SOURCE_KINDS.filter(({ key }) => key === section?.key);
  // The last that fits wins, since a loaded section has the first kind's keys by default.
  return sharing.findLast(({ key, queueKeys }) => queueKeys.some((name) => has(key, name))) ?? section;
}

/** What a pipeline reads, as its config names it. */
export function queueNamesOf(pipeline: unknown): string[] {
  const kind = sourceKindOf(pipeline);
  return kind?.queueKeys.flatMap((name) => textsOf(valueAt(pipeline, [kind.key, name]))) ?? [];
}

/** If its source keeps order, a transform may give any output an ordering key. */
export const takesOrderingKeys = (pipeline: unknown): boolean =>
  valueAt(pipeline, ['transform']) !== undefined && sourceKindOf(pipeline)?.keepsOrder === true;
