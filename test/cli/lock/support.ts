import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { writeLock } from '../../../cli/lock/lock.ts';
import { folderWith } from '../../support/files.ts';

export const PLACE = 'project: test-project\nregion: europe-west1\n';
export const SINK = '    pubsub: { topic: events }\n';
export const withSource = (settings) => `${PLACE}pipelines:\n  events:\n    rabbitmq: { ${settings} }\n${SINK}`;
export const VALID = withSource('url: "${URL}", queue: events');

export const readLocks = (folder) => JSON.parse(readFileSync(join(folder, 'millrace.lock.json'), 'utf8')).configs;

/** Locks the config in a new folder of these files. */
export async function locked(t, files, config = 'millrace.yaml') {
  const file = join(folderWith(t, files), config);
  const written = await writeLock(file);
  const folder = join(file, '..');
  const texts = written.map((each) => readFileSync(each, 'utf8'));
  return { folder, file, texts, lock: Object.values(readLocks(folder))[0] };
}
