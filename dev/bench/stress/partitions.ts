// Many partitions of small messages while their exactly-once table is down. Each has opened its window beforehand.
import { systemClock } from '../../../lib/clock.ts';
import { poll } from '../children.ts';
import { body, type Role } from '../tally.ts';
import type { Rig } from './rig.ts';
import { startWorker } from './watch.ts';

const PARTITIONS = 128;
const BEFORE = 70;
const DURING = 4400;
/** What is held has stopped growing if it is the same after this long. */
const STEADY_MS = 5000;
const TABLE = { dataset: 'bench', table: 'events', exactly_once: true };
const COLUMNS = [{ name: 'stream_offset', type: 'INT64' }];

export async function partitionsInOutage(rig: Rig): Promise<string> {
  const names = Array.from({ length: PARTITIONS }, (_, n) => `s-${n}`);
  const queues = await rig.rabbitmq(names, 'stream');
  const content = body(0, 200).subarray(0, 100);
  const fill = async (count: number) => {
    for (const name of names) await queues.send(name, Array<Role>(count).fill('good'), content);
  };
  const rabbitmq = { url: queues.sources[0]?.rabbitmq.url, stream: names };
  const worker = await startWorker(
    rig,
    { parked: async () => 0, sources: [{ rabbitmq, bigquery: TABLE }] },
    { columns: COLUMNS },
  );
  await fill(BEFORE);
  await worker.until({ good: PARTITIONS * BEFORE, seconds: 300 });

  await rig.children.sinks({ change: { bigqueryDown: true } });
  await fill(DURING);
  const readHeld = async () => Number(/"held":\s*(\d+)/.exec(await worker.readyz())?.[1] ?? 0);
  const { held } = await poll(
    async () => ({ before: await readHeld(), held: await systemClock.pause(STEADY_MS).then(readHeld) }),
    ({ before, held }) => held === before,
  );

  await rig.children.sinks({ change: { bigqueryDown: false } });
  const { line, done, log } = await worker.until({ good: PARTITIONS * (BEFORE + DURING), seconds: 300 });
  return `${line}  ${held} held in the outage${done ? '' : `  ${log}`}`;
}
