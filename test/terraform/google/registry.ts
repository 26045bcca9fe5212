// Artifact Registry's repositories, and the images in them.
import { operation } from './operations.ts';
import { patched } from './store.ts';

/** Where the store keeps an image of Artifact Registry. Undefined for another registry's. */
export function imageName(address) {
  const [, location, project, repository, image] =
    /^(.+)-docker\.pkg\.dev\/([^/]+)\/([^/]+)\/(.+)$/.exec(address) ?? [];
  return image && `projects/${project}/locations/${location}/repositories/${repository}/dockerImages/${image}`;
}

export function pushImage(store, address) {
  store.get(imageName(address).split('/dockerImages/')[0]);
  store.set(imageName(address), { uri: address });
}

export const registry = {
  'POST projects/*/locations/*/repositories': ({ store, name: parent, body, query }) => {
    const name = `${parent}/${query.repository_id}`;
    return operation(name, () => store.create(name, { mode: 'STANDARD_REPOSITORY', ...body, name }));
  },
  'GET projects/*/locations/*/repositories/*': ({ store, name }) => store.get(name),
  'PATCH projects/*/locations/*/repositories/*': ({ store, name, body, query }) =>
    store.set(name, patched(store.get(name), body, query.updateMask)),
  'DELETE projects/*/locations/*/repositories/*': ({ store, name }) => operation(name, () => store.delete(name)),
};
