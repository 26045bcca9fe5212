// Cloud Monitoring's metric descriptors, alert policies and dashboards. It checks no query.
import { randomInt } from 'node:crypto';
import { newEtag, patched } from './store.ts';

const newName = (parent) => `${parent}/${randomInt(2 ** 47)}`;
const read = ({ store, name }) => store.get(name);
const remove = ({ store, name }) => store.delete(name);

const withConditionNames = (policy) => ({
  ...policy,
  conditions: policy.conditions.map((each) => ({ ...each, name: each.name || newName(`${policy.name}/conditions`) })),
});

export const monitoring = {
  // Creating a descriptor that exists updates it.
  'POST projects/*/metricDescriptors': ({ store, name, body }) =>
    store.set(`${name}/${body.type}`, { ...body, name: `${name}/${body.type}` }),
  'GET projects/*/metricDescriptors/**': read,
  'DELETE projects/*/metricDescriptors/**': remove,

  'POST projects/*/alertPolicies': ({ store, name, body }) => {
    const policy = withConditionNames({ enabled: true, ...body, name: newName(name) });
    return store.create(policy.name, policy);
  },
  'GET projects/*/alertPolicies/*': read,
  'PATCH projects/*/alertPolicies/*': ({ store, name, body, query }) =>
    store.set(name, withConditionNames(patched(store.get(name), body, query.updateMask))),
  'DELETE projects/*/alertPolicies/*': remove,

  'POST projects/*/dashboards': ({ store, name, body }) => {
    const dashboard = { ...body, name: newName(name), etag: newEtag() };
    return store.create(dashboard.name, dashboard);
  },
  'GET projects/*/dashboards/*': read,
  'PATCH projects/*/dashboards/*': ({ store, name, body }) =>
    store.set(name, { ...body, name: store.get(name).name, etag: newEtag() }),
  'DELETE projects/*/dashboards/*': remove,
};
