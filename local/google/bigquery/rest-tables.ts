// The REST API's calls on datasets and tables. A dataset exists whenever it is named.
import express, { type Router } from 'express';
import type { Clock } from '../../../lib/clock.ts';
import { Failure } from './rest-failure.ts';
import type { RestFaults } from './rest-faults.ts';
import { fromRestFields } from './schema-change.ts';
import type { Store } from './store.ts';
import { getTable, TablePatches } from './table-calls.ts';
import { permits } from './types.ts';

export function tableRoutes(store: Store, faults: RestFaults, clock: Clock): Router {
  const patches = new TablePatches(clock);
  return (
    express
      .Router()
      .get('/:project/datasets/:dataset/tables/:table', async ({ params: { project, dataset, table } }, response) => {
        const id = `${project}.${dataset}.${table}`;
        response.json(await faults.apply('get', id, () => getTable(id, store.find(id))));
      })
      .post('/:project/datasets', ({ body }, response) => response.json({ kind: 'bigquery#dataset', ...body }))
      .delete('/:project/datasets/:dataset', async ({ params: { project, dataset }, query }, response) => {
        const tables = store.tableIds.filter((id) => id.startsWith(`${project}.${dataset}.`));
        if (tables.length > 0 && query.deleteContents !== 'true')
          throw new Failure('invalid', 'Dataset is still in use');
        for (const id of tables) await store.drop(id);
        response.status(204).end();
      })
      .post('/:project/datasets/:dataset/tables', async ({ params: { project, dataset }, body }, response) => {
        await store.create({
          id: `${project}.${dataset}.${body.tableReference.tableId}`,
          columns: fromRestFields(body.schema.fields),
          partitionBy: body.timePartitioning?.field,
          primaryKey: body.tableConstraints?.primaryKey?.columns,
          clustering: body.clustering?.fields,
        });
        response.json({ kind: 'bigquery#table', ...body });
      })
      .patch('/:project/datasets/:dataset/tables/:table', async ({ params, body = {}, headers }, response) => {
        const id = `${params.project}.${params.dataset}.${params.table}`;
        const patch = () => store.changeColumns(id, (table) => patches.admit(id, table, body, headers['if-match']));
        await faults.apply('patch', id, patch);
        response.json(getTable(id, store.find(id)));
      })
      .post('/:project/datasets/:dataset/tables/:table{/}\\:getIamPolicy', ({ params }, response) => {
        const found = store.find(`${params.project}.${params.dataset}.${params.table}`);
        if (!found)
          throw new Failure('notFound', `Not found: Table ${params.project}:${params.dataset}.${params.table}`);
        response.json(
          found.writers ? { bindings: [{ role: 'roles/bigquery.dataEditor', members: found.writers }] } : {},
        );
      })
      // Node's client puts a slash before the colon.
      .post('/:project/datasets/:dataset/tables/:table{/}\\:testIamPermissions', ({ params, body }, response) => {
        const found = store.find(`${params.project}.${params.dataset}.${params.table}`);
        const asked: string[] = body?.permissions ?? [];
        // A missing table is no error here, and an empty list is left out.
        const permissions = asked.filter((permission) => found && permits(found, permission));
        response.json(permissions.length > 0 ? { permissions } : {});
      })
  );
}
