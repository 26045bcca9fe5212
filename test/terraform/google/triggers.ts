// Cloud Scheduler's jobs and Cloud Build's triggers. Neither ever fires.
import { randomUUID } from 'node:crypto';
import { patched } from './store.ts';

const read = ({ store, name }) => store.get(name);
const update = ({ store, name, body, query }) => store.set(name, patched(store.get(name), body, query.updateMask));
const remove = ({ store, name }) => store.delete(name);

export const scheduler = {
  'POST projects/*/locations/*/jobs': ({ store, body }) => store.create(body.name, { ...body, state: 'ENABLED' }),
  'GET projects/*/locations/*/jobs/*': read,
  'PATCH projects/*/locations/*/jobs/*': update,
  'POST projects/*/locations/*/jobs/*:resume': ({ store, name }) =>
    Object.assign(store.get(name), { state: 'ENABLED' }),
  'DELETE projects/*/locations/*/jobs/*': remove,
};

export const cloudBuild = {
  'POST projects/*/locations/*/triggers': ({ store, name, body }) => {
    const id = randomUUID();
    return store.create(`${name}/${id}`, { ...body, id });
  },
  'GET projects/*/locations/*/triggers/*': read,
  'PATCH projects/*/locations/*/triggers/*': update,
  'DELETE projects/*/locations/*/triggers/*': remove,
};
