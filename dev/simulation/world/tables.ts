// BigQuery's tables, and the REST calls by which workers add columns to them.
import { answerOf, Failure } from '../../../local/google/bigquery/rest-failure.ts';
import { getTable, type TablePatch, TablePatches } from '../../../local/google/bigquery/table-calls.ts';
import type { Table } from '../../../local/google/bigquery/types.ts';
import { STANDARD_COLUMNS, type TableAnswer, type TableRequest } from '../product.ts';
import type { Process, Run } from '../run.ts';
import { ProcessClock } from '../timeline.ts';
import type { Faults } from './faults.ts';

const nameOf = (id: string) => id.replace(/.*\./, '');

export class Tables {
  readonly #run: Run;
  readonly #faults: Faults;
  readonly #tables: Table[];
  readonly #patches: TablePatches;

  constructor(run: Run, faults: Faults, tables: readonly Table[]) {
    [this.#run, this.#faults] = [run, faults];
    this.#patches = new TablePatches(new ProcessClock(run.timeline));
    this.#tables = tables.map((table) => (this.#lagOf(table) ? { ...table, columns: STANDARD_COLUMNS } : table));
  }

  readonly find = (id: string) => this.#tables.find((table) => table.id === id);

  #lagOf({ id }: Table) {
    return this.#run.scenario.bareTables?.find(({ target }) => target === nameOf(id));
  }

  async call({ method, path, headers, data }: TableRequest, by: Process): Promise<TableAnswer> {
    const { random } = this.#run;
    const id = path.replace(/^projects\/|\/(datasets|tables)\//g, '.').slice(1);
    await by.clock.pause(random.between(20, 400));
    const fault = this.#faults.of(nameOf(id));
    if (fault === 'hang') return new Promise(() => {});
    try {
      if (fault === 'outage') throw new Failure('backendError', 'The service is currently unavailable.');
      const table = this.find(id);
      if (table && method === 'PATCH') this.#patch(table, data as TablePatch, headers?.['If-Match'], by);
      if (fault === 'lost-replies' && random.chance(0.6)) throw new Failure('backendError', 'The reply is lost.');
      return { status: 200, data: getTable(id, table) };
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      return answerOf(error);
    }
  }

  #patch(table: Table, patch: TablePatch, etag: string | undefined, by: Process): void {
    const { timeline } = this.#run;
    const { columns: before } = table;
    const { schemaLagMs = 0, appendLagMs = 0 } = this.#lagOf(table) ?? {};
    table.columns = this.#patches.admit(table.id, table, patch, etag);
    [table.shownColumns, table.appendColumns] = [before, before];
    timeline.after(schemaLagMs, () => (table.shownColumns = undefined));
    timeline.after(appendLagMs, () => (table.appendColumns = undefined));
    this.#run.emit('patched', nameOf(table.id), Math.max(schemaLagMs, appendLagMs), by);
  }
}
