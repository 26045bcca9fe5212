import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { test } from 'node:test';
import { rootCertificates } from 'node:tls';
import { loadConfig } from '../../lib/config/load.ts';
import { ROOT } from '../../local/tools/folders.js';
import { plannedConfig, plannedEnvironment } from './planned.ts';
import { copyOf, planOf, resourcesOf, sharedCopy, terraformTest, valuesOf } from './support.ts';

const EXAMPLES = join(ROOT, 'terraform/examples');

const SECRETS = {
  RABBITMQ_URL: 'amqps://user:password@broker',
  HOSTED_PASSWORD: 'one',
  PRIVATE_PASSWORD: 'two',
  PRIVATE_CA: rootCertificates[0],
  ENV: 'production',
};

const succeeds = ({ code, output }) => assert.equal(code, 0, output);

test('the module is formatted, valid and free of lint', async () => {
  const { run } = await sharedCopy();
  const source = join(ROOT, 'terraform');
  succeeds(await run('terraform', ['fmt', '-check', '-diff', '-recursive', source]));
  succeeds(await run('terraform', ['validate']));
  succeeds(await run('tflint', [`--chdir=${source}`, '--no-color']));
});

test('the module keeps its promises on a mock provider', async () => {
  const outcome = await terraformTest();
  succeeds(outcome);
  assert.match(outcome.output, /Success! [1-9]\d* passed/);
});

test('OpenTofu plans each example as Terraform does', async () => {
  for (const example of ['minimal', 'company']) {
    const plans = [
      await planOf({ example }),
      await planOf({ example, copy: await copyOf(example, { openTofu: true }) }),
    ];
    const [theirs, ours] = plans.map((plan) => ({
      pool: valuesOf(plan, 'google_cloud_run_v2_worker_pool').template[0].containers,
      table: valuesOf(plan, 'google_bigquery_table.this').schema,
      addresses: plan.resources.map(({ address }) => address).sort(),
    }));
    assert.deepEqual(ours, theirs);
  }
});

for (const example of readdirSync(EXAMPLES)) {
  test(`the ${example} example plans one config and the same secrets for both programs, and reads no secret`, async (t) => {
    const plan = await planOf({ example });
    const { env } = valuesOf(plan, 'google_cloud_run_v2_worker_pool').template[0].containers[0];
    const [service] = valuesOf(plan, 'google_cloudfunctions2_function').service_config;

    assert.equal(service.environment_variables.MILLRACE_DEPLOYMENT, plannedEnvironment(plan).MILLRACE_DEPLOYMENT);
    const { folder } = await sharedCopy(example);
    const withFileNames = (config) =>
      JSON.stringify(config, (key, value) => (key === 'transform' ? basename(value) : value));
    assert.equal(
      withFileNames(await plannedConfig(t, plan, SECRETS, (source) => readFileSync(join(folder, source)))),
      withFileNames(loadConfig(join(EXAMPLES, example, 'millrace.yaml'), SECRETS)),
    );
    const text = valuesOf(plan, 'google_storage_bucket_object.config').content.replaceAll('${ENV}', '');
    const named = [...new Set(text.match(/(?<=\$\{)\w+/g))].sort();
    const referenced = env.filter(({ value_source }) => value_source.length > 0);
    assert.deepEqual(referenced.map(({ name }) => name).sort(), named);
    assert.deepEqual(service.secret_environment_variables.map(({ key }) => key).sort(), named);

    assert.equal(resourcesOf(plan, 'google_secret_manager_secret_iam_member').length, 2 * named.length);
    assert.doesNotMatch(plan.text, /google_secret_manager_secret_version|allUsers|allAuthenticatedUsers/);
  });
}
