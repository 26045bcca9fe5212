// Compute Engine's networks, subnetworks, addresses and routers. Its operations have a shape of their own.
import { randomUUID } from 'node:crypto';
import { patched, projectOf } from './store.ts';

const linkTo = (name) => `https://www.googleapis.com/compute/v1/${name}`;

function done(name) {
  const region = /^projects\/[^/]+\/regions\/[^/]+/.exec(name)?.[0];
  const id = `operation-${randomUUID()}`;
  const selfLink = linkTo(`${region ?? `projects/${projectOf(name)}/global`}/operations/${id}`);
  return { name: id, status: 'DONE', targetLink: linkTo(name), selfLink, region: region && linkTo(region) };
}

const collection = (path, defaults = {}) => ({
  [`POST ${path}`]: ({ store, name: parent, body }) => {
    const name = `${parent}/${body.name}`;
    store.create(name, { ...defaults, ...body, selfLink: linkTo(name) });
    return done(name);
  },
  [`GET ${path}/*`]: ({ store, name }) => store.get(name),
  [`PATCH ${path}/*`]: ({ store, name, body }) => {
    store.set(name, patched(store.get(name), body));
    return done(name);
  },
  [`DELETE ${path}/*`]: ({ store, name }) => {
    store.delete(name);
    return done(name);
  },
});

export const compute = {
  ...collection('projects/*/global/networks'),
  ...collection('projects/*/regions/*/subnetworks'),
  ...collection('projects/*/regions/*/routers'),
  ...collection('projects/*/regions/*/addresses', { address: '203.0.113.1' }),
  'POST projects/*/regions/*/addresses/*/setLabels': ({ store, name, body }) => {
    store.get(name.replace('/setLabels', '')).labels = body.labels;
    return done(name);
  },
};
