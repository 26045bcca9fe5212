// The stand-ins of a soak, and what has reached them.
import { EventEmitter } from 'node:events';
import { tableDefinition } from '../../lib/sinks/bigquery/definition.ts';
import { deduplicatedViewSql } from '../../lib/sinks/bigquery/table.ts';
import { SINKS } from '../../local/demo/names.ts';
import type { Row } from '../../local/google/bigquery/types.ts';
import { type Google, startGoogle } from '../../local/google/index.ts';
import type { Ledger } from './ledger.ts';
import { numberOf } from './messages.ts';

export const PROJECT = 'millrace-soak';
export const DATASET = 'streaming';
/** Of the pipeline, the queue, the topic and the first table. */
export const NAME = 'events';
export const TABLES = { bigquery: NAME, added: 'added' };
export type Table = keyof typeof TABLES;

const TABLE_SINKS = Object.keys(TABLES) as Table[];
const idOfTable = (sink: Table) => `${PROJECT}.${DATASET}.${TABLES[sink]}`;
const flawIn = ({ headers }: Row) => /"flaw":"(\w+)"/.exec(String(headers))?.[1];

/** With instant sinks a worker would seldom hold anything when a fault is injected. */
export const HEALTHY = { latencyMs: 50 };

/** Which rows the tables refuse. It emits `relented` as one takes a row of the kind that it used to refuse. */
export class Refusals extends EventEmitter<{ relented: [] }> {
  /** A table takes the flawed messages that name it, if their numbers are below this. */
  relentBelow = 0;

  objection(sink: Table, row: Row): string | undefined {
    const flaw = flawIn(row);
    if (flaw === 'unfit') return 'The row is unfit.';
    if (flaw !== sink) return undefined;
    if (numberOf(String(row.message_id)) >= this.relentBelow) return 'The row is refused for now.';
    this.emit('relented');
    return undefined;
  }
}

export async function startSinks(exactlyOnce: boolean, refusals = new Refusals()): Promise<Google> {
  const google = await startGoogle();
  google.pubsub.createTopic(PROJECT, NAME);
  const { columns } = tableDefinition({ exactly_once: exactlyOnce });
  for (const sink of TABLE_SINKS) {
    const validate = (row: Row) => refusals.objection(sink, row);
    await google.bigquery.createTable(PROJECT, DATASET, TABLES[sink], columns, { validate });
  }
  for (const sink of SINKS) google[sink].faults.set(HEALTHY);
  return google;
}

/** Returns a function that enters the new arrivals in the ledger. Its calls must not overlap. */
export function collector(google: Google, ledger: Ledger, isOrdered = false): () => Promise<void> {
  const rowsRead = { bigquery: 0, added: 0 };
  return async () => {
    for (const { attributes, data, orderingKey = '' } of google.pubsub.take(PROJECT, NAME)) {
      const id = String(attributes.message_id);
      if (isOrdered) ledger.recordOrder(id, orderingKey, Number(attributes['x-stream-offset']));
      ledger.record('pubsub', id, String(data));
    }
    for (const sink of TABLE_SINKS) {
      // DuckDB numbers the rows of a table that only grows from 0, with no gaps.
      const rows = await google.bigquery.query(
        `SELECT message_id, source_payload FROM \`${idOfTable(sink)}\` WHERE rowid >= ${rowsRead[sink]}`,
      );
      rowsRead[sink] += rows.length;
      for (const row of rows) ledger.record(sink, String(row.message_id), String(row.source_payload));
    }
  };
}

/** What a reader of a table finds, by SQL and without the ledger. */
export interface Audit {
  /** The view, or an exactly-once table. */
  name: string;
  lost: number;
  doubled: number;
  /** How many of the doubled are of flawed messages, which points at parking and replay. */
  doubledFlawed: number;
}

/** Runs the SQL of the view that is deployed. It can err both ways: keep a copy, or drop a message. */
export const auditView = (google: Google, sink: Table, messages: number) =>
  audit(google, 'the view', `(${deduplicatedViewSql(idOfTable(sink))}\n)`, 'message_id', messages);

/** By offset, since a message that the producer sent again is in the stream twice. */
export const auditTable = (google: Google, sink: Table, messages: number) =>
  audit(google, `the table ${TABLES[sink]}`, `\`${idOfTable(sink)}\``, '(queue, stream_offset)', messages);

async function audit(google: Google, name: string, from: string, key: string, messages: number): Promise<Audit> {
  const count = async (what: string, where = 'TRUE') =>
    Number((await google.bigquery.query(`SELECT ${what} AS n FROM ${from} WHERE ${where}`))[0]?.n);
  const copies = `COUNT(*) - COUNT(DISTINCT ${key})`;
  return {
    name,
    lost: messages - (await count('COUNT(DISTINCT message_id)')),
    doubled: await count(copies),
    doubledFlawed: await count(copies, "CAST(headers AS STRING) LIKE '%flaw%'"),
  };
}
