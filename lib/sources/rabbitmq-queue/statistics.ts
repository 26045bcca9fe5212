// What the management API knows of one virtual host. Pipelines that ask at the same time share their requests.
import { setImmediate as nextTurn } from 'node:timers/promises';
import * as z from 'zod';
import { hasAlarm, literally, type Management } from '../../amqp/management.ts';
import { HISTORY_SECONDS } from './rates.ts';

/** Newer brokers match nothing against a pattern of over 1,024 bytes, which would pass for missing queues. */
const MAX_PATTERN_BYTES = 900;
/** Each has up to two companions, and a page holds 500 queues. */
const MAX_NAMES = 100;

// For a queue that is down, some versions give an empty string in place of a number.
const count = z.number().nonnegative().optional().catch(undefined);
const history = z
  .object({ samples: z.array(z.object({ sample: z.number() })) })
  .transform(({ samples }) => samples.map(({ sample }) => sample))
  .optional()
  .catch(undefined);
const row = z.object({
  name: z.string(),
  state: z.string().optional().catch(undefined),
  arguments: z.object({ 'x-single-active-consumer': z.boolean() }).optional().catch(undefined),
  messages_ready: count,
  messages_unacknowledged: count,
  consumers: count,
  head_message_timestamp: count,
  messages_details: history,
  message_stats: z.object({ publish_details: history, ack_details: history }).optional().catch(undefined),
});
const page = z.object({ items: z.array(row) });
const overview = z.object({ rates_mode: z.string() });

export type Row = z.infer<typeof row>;
type Rows = ReadonlyMap<string, Row>;

const COUNTS = 'name,state,messages_ready,messages_unacknowledged,consumers';
const HISTORIES = ['messages', 'message_stats.publish', 'message_stats.ack'].map(
  (of) => `${of}_details.samples.sample`,
);
const collected = (seconds: number, step: number) =>
  `columns=${COUNTS},arguments,head_message_timestamp,${HISTORIES.join()}` +
  `&msg_rates_age=${seconds}&msg_rates_incr=${step}&lengths_age=${seconds}&lengths_incr=${step}`;
const TOTALS = `columns=${COUNTS}&disable_stats=true&enable_queue_totals=true`;

export class Statistics {
  readonly #api: Management;
  readonly #singleActive = new Map<string, boolean>();

  constructor(api: Management) {
    this.#api = api;
  }

  /** These queues and their companions, as the statistics collector last saw them. Missing queues have no row. */
  readonly collected = together(async (queues) => {
    const rows = await this.#list(queues, collected(HISTORY_SECONDS, 1));
    for (const [name, row] of rows) this.#singleActive.set(name, row.arguments?.['x-single-active-consumer'] ?? false);
    return rows;
  });

  /** Whether the queue had a single active consumer when it was last listed. AMQP has no way to ask. */
  readonly isSingleActive = (queue: string): boolean => this.#singleActive.get(queue) ?? false;

  /** The same with counts alone, which come from the queues themselves and need no collector. */
  readonly totals = together((queues) => this.#list(queues, TOTALS));

  /** Whether the broker counts publishes and acks. False if it will not say. */
  readonly keepsRates = together(() =>
    this.#api.get('/overview?columns=rates_mode', overview).then(
      ({ rates_mode }) => rates_mode !== 'none',
      () => false,
    ),
  );

  readonly alarm = together(() => hasAlarm(this.#api));

  /** One queue, with a longer history. */
  async history(queue: string, seconds: number, step: number): Promise<Row | undefined> {
    return (await this.#list([queue], collected(seconds, step))).get(queue);
  }

  async #list(queues: string[], query: string): Promise<Rows> {
    const path = `${this.#api.path('queues')}?page=1&page_size=500&use_regex=true&${query}`;
    const pages = await Promise.all(
      patternsFor(queues).map((pattern) => this.#api.get(`${path}&name=${encodeURIComponent(pattern)}`, page)),
    );
    return new Map(pages.flatMap(({ items }) => items.map((item) => [item.name, item])));
  }
}

/** The calls of one turn of the event loop become one call, with all of their queues. */
function together<T>(work: (queues: string[]) => Promise<T>): (queues?: readonly string[]) => Promise<T> {
  let batch: { queues: string[]; result: Promise<T> } | undefined;
  return (queues = []) => {
    if (!batch) {
      const all: string[] = [];
      const result = nextTurn().then(() => {
        batch = undefined;
        return work([...new Set(all)]);
      });
      batch = { queues: all, result };
    }
    batch.queues.push(...queues);
    return batch.result;
  };
}

function patternsFor(queues: string[]): string[] {
  const groups: string[][] = [];
  for (const literal of queues.map(literally)) {
    const last = groups.at(-1);
    const fits =
      last && last.length < MAX_NAMES && Buffer.byteLength([...last, literal].join('|')) <= MAX_PATTERN_BYTES;
    if (fits) last.push(literal);
    else groups.push([literal]);
  }
  return groups.map((group) => `^(?:${group.join('|')})(?:\\.retry|\\.parked)?$`);
}
