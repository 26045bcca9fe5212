// How large the journals are. Every stream that is not a partition counts as one, whatever workers keep in it.
import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import type { Rig } from './rig.ts';
import { NAME } from './sinks.ts';

export interface Journals {
  count: number;
  mostEntries: number;
  /** On one node's disk. */
  largestKib: number;
  totalKib: number;
}

/** RabbitMQ names a stream's folder after its virtual host, its name and the time of its creation. */
const PARTITION_FOLDER = new RegExp(`_${NAME}-\\d+_\\d+$`);

async function kibIn(folder: string): Promise<number> {
  const files = await Promise.all((await readdir(folder)).map((file) => stat(join(folder, file))));
  return Math.round(files.reduce((sum, { size }) => sum + size, 0) / 1024);
}

export async function measureJournals({ cluster, source }: Rig): Promise<Journals> {
  const queues = await cluster.get<{ name: string; type: string; messages?: number }[]>('/queues');
  const journals = queues.filter(({ name, type }) => type === 'stream' && !source.names.includes(name));
  const nodes = await cluster.get<{ running: boolean; db_dir: string }[]>('/nodes');
  // The management API has no size in bytes for a stream.
  const streams = join(nodes.find(({ running }) => running)?.db_dir ?? '', 'stream');
  const folders = (await readdir(streams)).filter((folder) => !PARTITION_FOLDER.test(folder));
  const sizes = await Promise.all(folders.map((folder) => kibIn(join(streams, folder))));
  return {
    count: journals.length,
    mostEntries: Math.max(0, ...journals.map(({ messages = 0 }) => messages)),
    largestKib: Math.max(0, ...sizes),
    totalKib: sizes.reduce((sum, kib) => sum + kib, 0),
  };
}
