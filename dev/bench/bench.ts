// `npm run bench -- [--runs N] [--worker PATH]... [PART...]`. docs/performance.md explains each part.
import { archiveMemory, drainVaried, KEEPING, steadyFiles } from './archive.ts';
import { manyTables, settled } from './evolving.ts';
import type { Shape } from './orders.ts';
import { each, medians, runParts, workersNamed } from './parts.ts';
import { type Contender, type Rig, startRig } from './rig.ts';
import * as scenarios from './scenarios.ts';

const KINDS = ['classic', 'quorum'] as const;
const USUAL_BACKLOG = 100_000;

const drains =
  (bytes: number, count: number, contenders: Contender[] = ['ceiling', 'bare', 'millrace']) =>
  async (rig: Rig) => {
    for (const kind of KINDS) {
      await each<Contender>(workersNamed ? ['millrace'] : contenders, `${count} x ${bytes} B ${kind}`, (who) =>
        scenarios.drain(rig, who, { kind, bytes, count }),
      );
    }
  };

const besidePlain =
  (...shapes: Shape[]) =>
  (rig: Rig) =>
    each<Shape>(['plain', ...shapes], `${USUAL_BACKLOG} orders`, (shape) =>
      scenarios.drainOrders(rig, shape, USUAL_BACKLOG),
    );

const withArchive = (bytes: number, count: number) => async (rig: Rig) => {
  for (const kind of KINDS)
    await each(KEEPING, `${count} x ${bytes} B ${kind}`, (keeping) => drainVaried(rig, keeping, kind, bytes, count));
};

const PARTS: Record<string, (rig: Rig) => Promise<void>> = {
  '1kb': drains(1000, USUAL_BACKLOG),
  '200b': drains(200, 60_000),
  '10kb': drains(10_000, 30_000),
  '1mb': drains(1e6, 200),
  typed: (rig) =>
    each(['raw', 'ten typed columns'], `${USUAL_BACKLOG} x 1000 B`, (table) =>
      scenarios.drain(rig, 'millrace', { kind: 'classic', bytes: 1000, count: USUAL_BACKLOG, typed: table !== 'raw' }),
    ),
  transform: besidePlain('redacted'),
  protobuf: besidePlain('protobuf'),
  '50-tables': besidePlain('50 tables by key', '50 tables by transform'),
  evolve: (rig) =>
    each(['hand', 'evolve'] as const, `${USUAL_BACKLOG} orders, columns by`, (by) => settled(rig, by, USUAL_BACKLOG)),
  '200-tables': (rig) => medians({ '200 tables that evolve': () => manyTables(rig, USUAL_BACKLOG) }),
  'archive-1kb': withArchive(1000, USUAL_BACKLOG),
  'archive-10kb': withArchive(10_000, 40_000),
  'archive-1mb': withArchive(1e6, 500),
  'archive-files': (rig) => each([10, 100, 1000, 5000], 'messages a second:', (rate) => steadyFiles(rig, rate)),
  'archive-memory': (rig) => each(KINDS, 'archive memory', (kind) => archiveMemory(rig, kind)),
  async bytes(rig) {
    for (const kind of ['classic', 'stream'] as const)
      await each(['no id', 'a UUID'], `bytes added, ${kind},`, (id) => scenarios.addedBytes(rig, kind, id !== 'no id'));
  },
  baseline: drains(1000, USUAL_BACKLOG, ['baseline', 'millrace']),
  backlog: drains(1000, 10 * USUAL_BACKLOG),
  async tls() {
    const secure = await startRig({ secure: true });
    await drains(1000, USUAL_BACKLOG)(secure).finally(secure.close);
  },
  cores: (rig) =>
    each(['one core', 'all cores'], `${USUAL_BACKLOG} x 1000 B`, (cores) =>
      scenarios.drain(rig, 'millrace', {
        kind: 'classic',
        bytes: 1000,
        count: USUAL_BACKLOG,
        oneCore: cores === 'one core',
      }),
    ),
  async streams(rig) {
    const all = Object.keys(scenarios.STREAM_SINKS) as (keyof typeof scenarios.STREAM_SINKS)[];
    await each(all, '4 partitions,', (sinks) => scenarios.drainStreams(rig, 4, sinks, 1.5 * USUAL_BACKLOG));
    await each(['exactly_once'] as const, '1 partition,', (sinks) =>
      scenarios.drainStreams(rig, 1, sinks, USUAL_BACKLOG),
    );
  },
  latency: (rig) => medians({ 'latency, ms': () => scenarios.latency(rig, 10) }),
  memory: (rig) => each(KINDS, 'memory', (kind) => scenarios.memory(rig, kind)),
  flood: (rig) => each(KINDS, 'flood', (kind) => scenarios.flood(rig, kind)),
  pool: (rig) => medians({ '1 MB/s a connection': () => scenarios.limitedConnections(rig) }),
  fleet: (rig) => each([1, 2, 4, 8], 'workers', (workers) => scenarios.fleet(rig, workers)),
};

await runParts('bench', PARTS, startRig);
