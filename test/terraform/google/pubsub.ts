// Pub/Sub's topics and subscriptions. It carries no messages.
import { patched, Refusal } from './store.ts';

const FIXED = ['topic', 'enableMessageOrdering', 'filter'];
const SUBSCRIPTION_DEFAULTS = {
  pushConfig: {},
  ackDeadlineSeconds: 10,
  messageRetentionDuration: '604800s',
  expirationPolicy: { ttl: '2678400s' },
};

/** Its subscriptions stay, and a new topic of the same name does not feed them. */
export function deleteTopic(store, name) {
  for (const resource of store.resources.values()) if (resource.topic === name) resource.topic = '_deleted-topic_';
  return store.delete(name);
}

export const pubSub = {
  'PUT projects/*/topics/*': ({ store, name, body }) => store.create(name, { ...body, name }),
  'GET projects/*/topics/*': ({ store, name }) => store.get(name),
  'PATCH projects/*/topics/*': ({ store, name, body, query }) =>
    store.set(name, patched(store.get(name), body.topic, query.updateMask)),
  'DELETE projects/*/topics/*': ({ store, name }) => deleteTopic(store, name),

  'PUT projects/*/subscriptions/*': ({ store, name, body }) => {
    store.get(body.topic);
    return store.create(name, { ...SUBSCRIPTION_DEFAULTS, ...body, name });
  },
  'GET projects/*/subscriptions/*': ({ store, name }) => store.get(name),
  'PATCH projects/*/subscriptions/*': ({ store, name, body, query }) => {
    const fixed = query.updateMask.split(',').find((field) => FIXED.includes(field));
    if (fixed) throw new Refusal('INVALID_ARGUMENT', `The field ${fixed} of a subscription is not mutable.`);
    return store.set(name, patched(store.get(name), body.subscription, query.updateMask));
  },
  'DELETE projects/*/subscriptions/*': ({ store, name }) => store.delete(name),
};
