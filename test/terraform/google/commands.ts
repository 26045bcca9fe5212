// What gcloud and bq do to the store, for the commands that the module's provisioners run. Each gives what it prints.
import { randomUUID } from 'node:crypto';
import { accountName } from './iam.ts';
import { imageName, pushImage } from './registry.ts';
import { putObject } from './storage.ts';
import { newEtag, Refusal } from './store.ts';

const objectName = (address) => address.replace(/^gs:\/\/([^/]+)\//, 'buckets/$1/objects/');

/** Runs no step. It leaves what cloudbuild.yaml leaves, or nothing for the build with which 436c57a validated. */
function submitBuild(store, _, flags) {
  store.get(accountName(flags['service-account'].split('/').at(-1)));
  const { _IMAGE, _BUCKET, _RELEASE } = Object.fromEntries(
    flags.substitutions.split(',').map((each) => each.split('=')),
  );
  if (_RELEASE) {
    pushImage(store, `${_IMAGE}:${_RELEASE}`);
    putObject(store, _BUCKET, { name: `bundles/${_RELEASE}.zip` }, Buffer.from(_RELEASE));
  }
  const id = randomUUID();
  store.set(`projects/${flags.project}/builds/${id}`, { status: 'SUCCESS' });
  return id;
}

function listObjects(store, [address]) {
  const objects = store.namesIn(objectName(address).replace(/\/$/, '')).map((name) => store.get(name));
  if (objects.length === 0) throw new Refusal('NOT_FOUND', 'One or more URLs matched no objects.');
  return objects
    .map(({ size, timeCreated, bucket, name }) => `${size}  ${timeCreated}  gs://${bucket}/${name}`)
    .join('\n');
}

function listTags(store, [image]) {
  const prefix = `${imageName(image)}:`;
  return [...store.resources.keys()]
    .flatMap((name) => (name.startsWith(prefix) ? name.slice(prefix.length) : []))
    .join('\n');
}

/** bq's help says that a negative number, or 0, means no expiry. */
function updateTable(store, [id], { project_id, time_partitioning_expiration }) {
  const [, project = project_id, dataset, name] = /^(?:(.+):)?(\w+)\.(.+)$/.exec(id);
  const table = store.get(`projects/${project}/datasets/${dataset}/tables/${name}`);
  const seconds = Number(time_partitioning_expiration);
  if (!table.timePartitioning || !Number.isInteger(seconds)) {
    throw new Refusal(
      'INVALID_ARGUMENT',
      `Cannot set the partition expiration of ${id} to ${time_partitioning_expiration}.`,
    );
  }
  if (seconds > 0) table.timePartitioning.expirationMs = String(seconds * 1000);
  else delete table.timePartitioning.expirationMs;
  table.etag = newEtag();
  return `Table '${id}' successfully updated.`;
}

/** Knows the one statement that the module runs. BigQuery gives an interval back as `YEARS-MONTHS DAYS H:M:S`. */
function setStaleness(store, [sql]) {
  const statement = /^ALTER TABLE `(.+)\.(\w+)\.(.+)` SET OPTIONS \(max_staleness = (?:NULL|INTERVAL (\d+) SECOND)\)$/;
  const [, project, dataset, name, seconds] = statement.exec(sql);
  const table = store.get(`projects/${project}/datasets/${dataset}/tables/${name}`);
  table.maxStaleness =
    seconds && `0-0 0 ${Math.floor(seconds / 3600)}:${Math.floor(seconds / 60) % 60}:${seconds % 60}`;
  table.etag = newEtag();
  return `Altered ${project}.${dataset}.${name}`;
}

const READS = {
  'gcloud builds describe': (store, [id], { project }) => store.get(`projects/${project}/builds/${id}`).status,
  'gcloud storage objects describe': (store, [address]) => `name: ${store.get(objectName(address)).name}`,
  'gcloud storage ls': listObjects,
  'gcloud artifacts docker tags list': listTags,
};
const WRITES = {
  'gcloud builds submit': submitBuild,
  'gcloud storage rm': (store, [address]) => store.delete(objectName(address)) && '',
  'bq update': updateTable,
  'bq query': setStaleness,
};

export function runCommand(store, args) {
  const [words, flags] = [[], {}];
  for (const arg of args) {
    const [, flag, value] = /^--?([\w-]+)(?:=(.*))?$/s.exec(arg) ?? [];
    if (flag) flags[flag] = value;
    else words.push(arg);
  }
  const found = Object.entries({ ...READS, ...WRITES }).find(([each]) => `${words.join(' ')} `.startsWith(`${each} `));
  if (!found) throw new Error(`The stand-in lacks the command ${args.join(' ')}`);
  const [command, run] = found;
  const operands = words.slice(command.split(' ').length);
  if (command in WRITES) store.writes.push({ method: command, name: operands[0], body: flags });
  return run(store, operands, flags);
}
