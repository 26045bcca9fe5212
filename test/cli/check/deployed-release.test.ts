import assert from 'node:assert/strict';
import { test } from 'node:test';
import { checkDeployed } from '../../../cli/check/deployed/index.ts';
import { configOf, PLACE, POOL } from '../../functions/autoscaler/rig.ts';
import { setUpWorld } from '../../support/worker.ts';

const FUNCTION = `projects/${PLACE.project}/locations/${PLACE.region}/functions/millrace-autoscaler`;
const IMAGE = 'europe-west1-docker.pkg.dev/test-project/millrace/worker';
const given = (release, config = 'configs/a.json') => ({ MILLRACE_DEPLOYMENT: JSON.stringify({ release, config }) });
const DIGEST = { image: `${IMAGE}@sha256:${'a'.repeat(64)}` };

test('the workers and the autoscaler must run one release and one config', async (t) => {
  const { google, pipeline } = await setUpWorld(t);
  const config = configOf({ pipelines: { events: pipeline('events') } });
  for (const [pool, { state = 'ACTIVE', bundle = 'bundles/new.zip', env = given('new') }, said] of [
    [{}, {}, /^ok /],
    [DIGEST, { bundle: 'bundles/v1.zip' }, /^ok /],
    [{}, { bundle: 'bundles/old.zip', env: given('old') }, /^error .*releases: new and old\. Run terraform apply/],
    [{}, { bundle: 'bundles/old.zip' }, /^error .*releases: new and old/],
    [{ image: `${IMAGE}:old` }, {}, /^error .*releases: old and new/],
    [DIGEST, { env: given('old') }, /^error .*releases: new and old/],
    [{}, { bundle: '', env: { MILLRACE_CONFIG: '{}' } }, /^error .*releases: new and unknown/],
    [{ env: { MILLRACE_DEPLOYMENT: '{' } }, {}, /^error .*releases: unknown and new/],
    [{}, { env: given('new', 'configs/b.json') }, /^error .*different configs\. Run terraform apply/],
    [{}, { state: 'DEPLOYING', env: given('old') }, /^$/],
  ]) {
    google.cloudRun.createPool(...POOL, { image: `${IMAGE}:new`, env: given('new'), ...pool });
    google.cloudRun.resources.set(FUNCTION, {
      state,
      buildConfig: {
        source: { storageSource: { object: 'millrace-autoscaler/function-source.zip' } },
        environmentVariables: { MILLRACE_BUNDLE: bundle },
      },
      serviceConfig: { environmentVariables: env },
    });
    const findings = (await checkDeployed(config, {}, google.env)).filter(({ subject }) => subject === 'release');
    assert.match(findings.map(({ level, message, fix }) => `${level} ${message} ${fix}`).join('\n'), said);
  }
});
