// Cloud Functions of the second generation. Each has a Cloud Run service, on which callers are granted.
import { revisionFault } from './cloud-run.ts';
import { accountName } from './iam.ts';
import { OperationFailure, operation } from './operations.ts';
import { PROJECT_NUMBER, patched } from './store.ts';

const serviceOf = (name) => name.replace('/functions/', '/services/');

function buildFault(store, { serviceAccount, dockerRepository, source }) {
  if (store.takeFailure('function build')) return 'an internal error';
  const needs = [
    // Google makes its default account and repository itself.
    !serviceAccount.endsWith('@developer.gserviceaccount.com') && accountName(serviceAccount.split('/').at(-1)),
    !dockerRepository.endsWith('/gcf-artifacts') && dockerRepository,
    `buckets/${source.storageSource.bucket}/objects/${source.storageSource.object}`,
  ];
  const missing = needs.find((name) => name && !store.resources.has(name));
  return missing && `${missing} does not exist`;
}

/** Stores the function only if it builds and starts, so that a failed update leaves the old values. */
function deploy(store, sent) {
  const { name } = sent;
  const [, project, , location, , id] = name.split('/');
  const buildConfig = {
    ...sent.buildConfig,
    serviceAccount:
      sent.buildConfig.serviceAccount ||
      `projects/${project}/serviceAccounts/${PROJECT_NUMBER}-compute@developer.gserviceaccount.com`,
    dockerRepository:
      sent.buildConfig.dockerRepository || `projects/${project}/locations/${location}/repositories/gcf-artifacts`,
  };
  const failed = buildFault(store, buildConfig);
  if (failed) throw new OperationFailure(`Build failed: ${failed}.`);

  const { serviceAccountEmail, secretEnvironmentVariables = [], environmentVariables } = sent.serviceConfig;
  const secrets = secretEnvironmentVariables.map(({ projectId, secret }) => `projects/${projectId}/secrets/${secret}`);
  const refused = revisionFault(store, serviceAccountEmail, secrets);
  if (refused) throw new OperationFailure(refused);

  const serviceConfig = {
    ...sent.serviceConfig,
    environmentVariables: { ...environmentVariables, LOG_EXECUTION_ID: 'true' },
    service: serviceOf(name),
    uri: `https://${id}-${PROJECT_NUMBER}.${location}.run.app`,
  };
  store.set(serviceOf(name), { name: serviceOf(name) });
  return store.set(name, { ...sent, buildConfig, serviceConfig, environment: 'GEN_2', state: 'ACTIVE' });
}

export const functions = {
  'POST projects/*/locations/*/functions': ({ store, name: parent, body, query }) => {
    const name = `${parent}/${query.functionId}`;
    // A function whose first deployment fails still takes its name.
    return operation(name, () => deploy(store, store.create(name, { ...body, name, state: 'FAILED' })));
  },
  'GET projects/*/locations/*/functions/*': ({ store, name }) => store.get(name),
  'PATCH projects/*/locations/*/functions/*': ({ store, name, body, query }) =>
    operation(name, () => deploy(store, patched(store.get(name), body, query.updateMask))),
  'DELETE projects/*/locations/*/functions/*': ({ store, name }) =>
    operation(name, () => {
      if (store.resources.has(serviceOf(name))) store.delete(serviceOf(name));
      return store.delete(name);
    }),
};
