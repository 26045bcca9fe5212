// Today's module, on what each release's module left.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { deploymentOf } from '../release/deployed.ts';
import { RELEASES } from '../release/product.ts';
import { setUpDeployment, summary } from './deployment.ts';
import { assertWorking, harmful } from './running.ts';
import { planOf } from './support.ts';

const grantsIn = ({ bindings = [] } = {}) =>
  bindings.flatMap(({ role, members }) => members.map((member) => `${member} ${role}`));

/** Those that any write left out, even if a later one put them back: workers run all through an upgrade. */
const revoked = (policies, writes) =>
  writes
    .flatMap(({ method, name, body }) => {
      if (method === 'setIamPolicy') return [[name, body.policy]];
      // Cloud Storage has a path of its own for a policy.
      return name.endsWith('/iam') ? [[`buckets/${name.split('/')[1]}`, body]] : [];
    })
    .flatMap(([name, policy]) => grantsIn(policies[name]).filter((grant) => !grantsIn(policy).includes(grant)));

async function deployedBy(t, release, options) {
  const deployment = await setUpDeployment(t, options);
  const { state, google } = release.read('applied.json');
  deployment.store.load(google);
  writeFileSync(join(deployment.folder, 'terraform.tfstate'), JSON.stringify(state));
  return deployment;
}

const LAST = RELEASES.at(-1);

// Side by side, because the provider spends much of the time asleep.
describe('an upgrade', { concurrency: 3, timeout: 600_000 }, () => {
  for (const [release, openTofu] of [...RELEASES.map((each) => [each, false]), [LAST, true]]) {
    test(`from ${release.name}${openTofu ? ' with OpenTofu' : ''} deletes nothing, keeps every grant, and settles`, async (t) => {
      const deployment = await deployedBy(t, release, { openTofu });
      const { store, configure, apply, plan } = deployment;
      const { policies } = structuredClone(store.toJSON());

      // These allow deleting data, so that a replacement would really delete it.
      const { config, variables } = deploymentOf(release.name);
      await configure(config.pipelines, variables);
      const writes = await apply();
      assert.deepEqual(harmful(writes), []);
      // A release may retire an alert.
      assert.deepEqual(
        summary(writes).filter((write) => /^DELETE (?!alertPolicies)/.test(write)),
        [],
      );
      assert.deepEqual(revoked(policies, writes), []);
      await assertWorking(deployment);
      assert.deepEqual(await plan(), []);
    });
  }

  const key = { kms_key: 'projects/keys/locations/europe-west1/keyRings/r/cryptoKeys/k', grant_outside: false };
  const prebuilt = { image: `example.com/worker@sha256:${'a'.repeat(64)}`, function_bundle: 'gs://releases/v1.zip' };

  // The state remembers each create_before_destroy, with which a replacement can form a cycle.
  test(`from ${LAST.name} can add a key, or move to a prebuilt release, and lose no data`, async (t) => {
    const { configure, plan } = await deployedBy(t, LAST);
    const { config, variables } = deploymentOf(LAST.name);
    for (const more of [key, prebuilt]) {
      await configure(config.pipelines, { ...variables, ...more });
      const losses = (await plan()).filter((change) =>
        /^google_(bigquery|pubsub)_.* be (destroyed|replaced)/.test(change),
      );
      assert.deepEqual(losses, []);
    }
  });

  for (const release of RELEASES) {
    test(`from ${release.name} to a key replaces the registry, and not the bucket, an account or a program`, async () => {
      const { config, variables } = deploymentOf(release.name);
      const deployed = release.read('deployed.json');
      const plan = await planOf({ config, variables: { ...variables, ...key }, deployed });
      assert.equal(plan.error, undefined);
      const changes = JSON.parse(plan.text).resource_changes.filter(({ change }) => change.before);
      assert.equal(changes.length, deployed.length);
      assert.deepEqual(
        changes.filter(({ change }) => change.actions.includes('delete')).map(({ address }) => address),
        ['google_artifact_registry_repository.images'],
      );
    });
  }
});
