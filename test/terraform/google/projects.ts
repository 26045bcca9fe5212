// Resource Manager and Service Usage.
import { operation } from './operations.ts';
import { PROJECT_NUMBER, projectOf, Refusal } from './store.ts';

export function addProject(store, projectId) {
  store.set(`projects/${projectId}`, { projectId, projectNumber: PROJECT_NUMBER, lifecycleState: 'ACTIVE' });
}

function enable(store, project, services) {
  store.get(`projects/${project}`);
  const refused = services.find((service) => store.takeFailure(service));
  if (refused) throw new Refusal('INVALID_ARGUMENT', `The test refused ${refused}.`);
  return operation(`projects/${project}`, () => ({
    services: services.map((service) =>
      store.set(`projects/${project}/services/${service}`, {
        name: `projects/${PROJECT_NUMBER}/services/${service}`,
        config: { name: service },
        state: 'ENABLED',
      }),
    ),
  }));
}

export const resourceManager = { 'GET projects/*': ({ store, name }) => store.get(name) };

export const serviceUsage = {
  'GET projects/*/services': ({ store, name }) => ({ services: store.namesIn(name).map((each) => store.get(each)) }),
  'POST projects/*/services:batchEnable': ({ store, name, body }) => enable(store, projectOf(name), body.serviceIds),
  'POST projects/*/services/*:enable': ({ store, name }) => enable(store, projectOf(name), [name.split('/')[3]]),
};
