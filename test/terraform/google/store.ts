// What the stand-in holds, and the answers that all of Google's APIs share.
import { randomUUID } from 'node:crypto';

const HTTP_CODES = {
  INVALID_ARGUMENT: 400,
  FAILED_PRECONDITION: 400,
  PERMISSION_DENIED: 403,
  NOT_FOUND: 404,
  ALREADY_EXISTS: 409,
  ABORTED: 409,
};

export class Refusal extends Error {
  constructor(status, message, code = HTTP_CODES[status]) {
    super(message);
    Object.assign(this, { status, code });
  }
}

export const PROJECT_NUMBER = '123456789012';
export const newEtag = () => Buffer.from(randomUUID().slice(0, 8)).toString('base64');
export const projectOf = (name) => name.split('/')[1];

/** Copies the fields that `updateMask` names, or all that were sent. One that is named and not sent is cleared. */
export function patched(old, sent, mask) {
  const result = structuredClone(old);
  for (const path of mask ? mask.split(',') : Object.keys(sent)) {
    const keys = path.replace(/_(.)/g, (_, letter) => letter.toUpperCase()).split('.');
    const value = keys.reduce((parent, key) => parent?.[key], sent);
    const last = keys.pop();
    const parent = keys.reduce((each, key) => (each[key] ??= {}), result);
    if (value === undefined || value === null) delete parent[last];
    else parent[last] = value;
  }
  return result;
}

export class Store {
  /** By resource name, such as `projects/p/topics/t`, `projects/p/datasets/d/tables/t` or `buckets/b/objects/o`. */
  resources = new Map();
  /** IAM policies, by the name of their resource. */
  policies = new Map();
  /** Each request that could change something, as `{ method, name, body }`, whether or not it was refused. */
  writes = [];
  #failures = [];

  get(name) {
    if (!this.resources.has(name)) throw new Refusal('NOT_FOUND', `Not found: ${name}`);
    return this.resources.get(name);
  }

  set(name, resource) {
    this.resources.set(name, resource);
    return resource;
  }

  create(name, resource) {
    if (this.resources.has(name)) throw new Refusal('ALREADY_EXISTS', `Already exists: ${name}`);
    return this.set(name, resource);
  }

  /** Takes its children and their policies too: a resource that comes back under the same name has no grants. */
  delete(name) {
    this.get(name);
    for (const each of [name, ...this.namesIn(name)]) {
      this.resources.delete(each);
      this.policies.delete(each);
    }
    return {};
  }

  namesIn(parent) {
    return [...this.resources.keys()].filter((name) => name.startsWith(`${parent}/`));
  }

  /** Makes the next `function build` or `pool rollout` fail, or the next creation of the BigQuery table of this name. */
  failNext(what) {
    this.#failures.push(what);
  }

  takeFailure(what) {
    const index = this.#failures.indexOf(what);
    if (index !== -1) this.#failures.splice(index, 1);
    return index !== -1;
  }

  toJSON() {
    return { resources: Object.fromEntries(this.resources), policies: Object.fromEntries(this.policies) };
  }

  /** Adds what `toJSON` gave. */
  load({ resources, policies }) {
    for (const [name, resource] of Object.entries(resources)) this.resources.set(name, resource);
    for (const [name, policy] of Object.entries(policies)) this.policies.set(name, policy);
  }
}
