// Which of a partition's offsets a table has.

import type { SharedKeys } from '../../lib/config/sinks.ts';
import { UserError } from '../../lib/errors.ts';
import type { BigqueryConfig } from '../../lib/sinks/bigquery/config.ts';
import { OFFSET_COLUMN } from '../../lib/sinks/bigquery/definition.ts';
import { bigqueryClient } from '../../lib/sinks/bigquery/rest.ts';
import { SINK_EMULATORS } from '../../lib/sinks/index.ts';
import { OFFSET_MARK } from '../../lib/sources/delivery-id.ts';
import { fetchAnswer, literal, toUserError } from '../query/fetch.ts';

/** Each offset from `from` to `to`, both included, has this many rows. */
export interface Run {
  from: number;
  to: number;
  rows: number;
}

export class StreamTable {
  readonly #project: string;
  readonly #config: BigqueryConfig & SharedKeys;

  constructor(project: string, config: BigqueryConfig & SharedKeys) {
    this.#project = project;
    this.#config = config;
  }

  /** In order. */
  async runs(partition: string, from: number, end: number): Promise<Run[]> {
    const rows = await this.#query(`
      SELECT MIN(place), MAX(place), copies FROM (
        SELECT place, copies, place - ROW_NUMBER() OVER (PARTITION BY copies ORDER BY place) AS run FROM (
          SELECT ${this.#offset} AS place, COUNT(*) AS copies ${this.#rowsOf(partition, from, end)} GROUP BY 1
        )
      ) GROUP BY copies, run ORDER BY 1`);
    return rows.map(([first = 0, last = 0, copies = 0]) => ({ from: first, to: last, rows: copies }));
  }

  /** Deletes only rows that the table has now, so it is safe to run while they are being written again, or after. */
  async deleteStatement(partition: string, from: number, end: number): Promise<string> {
    const rows = this.#rowsOf(partition, from, end);
    const [[latest = 0] = []] = await this.#query(`SELECT MAX(UNIX_MICROS(ingested_at)) ${rows}`);
    return `DELETE ${rows} AND UNIX_MICROS(ingested_at) <= ${latest}`;
  }

  /** Any table's delivery ids have it. */
  get #offset(): string {
    if (this.#config.exactly_once) return OFFSET_COLUMN;
    return `CAST(NULLIF(SUBSTR(REGEXP_EXTRACT(delivery_id, '${OFFSET_MARK}[0-9]+'), 2), '') AS INT64)`;
  }

  #rowsOf(partition: string, from: number, end: number): string {
    const { project = this.#project, dataset, table } = this.#config;
    return `FROM \`${project}.${dataset}.${table}\` WHERE queue = ${literal(partition)} AND ${this.#offset} BETWEEN ${from} AND ${end - 1}`;
  }

  async #query(sql: string): Promise<number[][]> {
    const { env } = process;
    if (!env.BIGQUERY_EMULATOR_HOST && SINK_EMULATORS.some((variable) => env[variable])) {
      throw new UserError('The sinks are emulated and BIGQUERY_EMULATOR_HOST is not set, so the table cannot be read.');
    }
    const { rows } = await fetchAnswer(bigqueryClient(this.#project), sql, Infinity).catch((error) =>
      Promise.reject(toUserError(error)),
    );
    return rows.map(({ f }) => f.map(({ v }) => Number(v)));
  }
}
