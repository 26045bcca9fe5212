// The publisher role may not get a topic or list its subscriptions, but anyone may test their own permissions.
import { isDeepStrictEqual } from 'node:util';
import type { protos } from '@google-cloud/pubsub';
import { PublisherClient } from '@google-cloud/pubsub/build/src/v1/publisher_client.js';
import { grpc, IamProtos } from 'google-gax';
import { about, type Finding, shell } from '../../config/findings.ts';
import type { Section } from '../../config/kind.ts';
import type { SharedKeys } from '../../config/sinks.ts';
import { type GoogleAccess, grantFinding, once, type Target, withDetails } from '../../google/access.ts';
import { explain } from '../../google/errors.ts';
import { statusOf } from '../../google/status.ts';
import { takesOrderingKeys } from '../../sources/index.ts';
import { type PubsubConfig, subscriptionsOf } from './config.ts';

const { NOT_FOUND, UNIMPLEMENTED, PERMISSION_DENIED } = grpc.status;
const PUBLISH = 'pubsub.topics.publish';

const codeOf = (answer: PromiseSettledResult<unknown>) =>
  answer.status === 'rejected' ? statusOf(answer.reason).code : grpc.status.OK;

function describeTopic(google: GoogleAccess, config: PubsubConfig & SharedKeys) {
  const { topic, project = google.project } = config;
  const target: Target = {
    subject: `topic ${topic}${config.project ? ` in ${project}` : ''}`,
    variable: 'PUBSUB_EMULATOR_HOST',
    service: 'Pub/Sub',
    resource: topic,
    api: 'pubsub.googleapis.com',
    fixes: {
      INVALID_ARGUMENT: 'Correct the name of the project or the topic.',
      PERMISSION_DENIED: 'Check the project, and grant roles/pubsub.publisher on the topic.',
    },
  };
  const name = `projects/${project}/topics/${topic}`;
  const gcloud = (...words: string[]) => shell('gcloud', 'pubsub', ...words, `--project=${project}`);
  const grant = (member: string) =>
    gcloud('topics', 'add-iam-policy-binding', topic, `--member=${member}`, '--role=roles/pubsub.publisher');
  return { target, name, project, gcloud, grant };
}

/** What all the sinks of a topic ask of its subscriptions. Where none lists any, whichever it has will do. */
function askedOf(
  google: GoogleAccess,
  { topic, project = google.project }: PubsubConfig & SharedKeys,
  sections: readonly Section[],
) {
  const sharing = sections.filter(({ data }) => data.topic === topic && (data.project ?? google.project) === project);
  const listing = sharing.map(({ data }) => data).filter(({ subscriptions }) => subscriptions !== undefined);
  return {
    listed: listing.length === 0 ? undefined : subscriptionsOf(topic, listing),
    ordered: sharing.some(({ data, pipeline }) => data.ordering_key !== undefined || takesOrderingKeys(pipeline)),
  };
}

/** `retained` is the seconds for which the topic itself keeps messages. Before an apply, that may be enough. */
function subscriptionFindings(
  google: GoogleAccess,
  config: PubsubConfig & SharedKeys,
  sections: readonly Section[],
  found: readonly string[],
  { retained, deployed }: { retained: number; deployed: boolean },
): Finding[] {
  const { topic } = config;
  const { listed, ordered } = askedOf(google, config, sections);
  const { target, project, gcloud } = describeTopic(google, config);
  const say = about(target.subject);
  const fix = 'Run terraform apply. For a subscription that Terraform does not create:';
  const subscribe = (name: string) =>
    gcloud(
      'subscriptions',
      'create',
      name,
      `--topic=${topic}`,
      '--expiration-period=never',
      '--message-retention-duration=31d',
      ...(ordered ? ['--enable-message-ordering'] : []),
    );
  const report = deployed && listed?.length !== 0 ? say.error : say.warning;
  if (found.length === 0) {
    const command = subscribe(listed?.[0] ?? topic);
    const advice = listed?.length === 0 ? 'Name one in `subscriptions`, or create your own:' : fix;
    return retained
      ? [report(`It has no subscription, and keeps each message for ${retained} s.`, advice, command)]
      : [say.error('It has no subscription and no retention, so it discards every message.', advice, command)];
  }
  const missing = listed?.filter((name) => !found.includes(`projects/${project}/subscriptions/${name}`)) ?? [];
  if (missing.length === 0) return [say.ok('It has a subscription.')];
  return missing.map((name) => report(`It lacks the subscription ${name}.`, fix, subscribe(name)));
}

const retentionOf = (topic: protos.google.pubsub.v1.ITopic) => Number(topic.messageRetentionDuration?.seconds ?? 0);

/** The workers' grant, and the subscriptions that keep what they publish. */
export async function checkDeployedTopic(
  google: GoogleAccess,
  config: PubsubConfig & SharedKeys,
  member: string,
  sections: readonly Section[],
) {
  const { target, name, grant } = describeTopic(google, config);
  const visit = (role: string, work: (client: PublisherClient) => Promise<Finding[]>) => {
    const fixes = { NOT_FOUND: 'Apply again.', PERMISSION_DENIED: `To check it, get roles/${role}.` };
    return google.visit({ ...target, fixes }, (options) => new PublisherClient(options), work);
  };
  const [granted, subscribed] = await Promise.all([
    visit('iam.securityReviewer', async (client) => {
      const question = new IamProtos.google.iam.v1.GetIamPolicyRequest({ resource: name });
      const [policy] = await client.getIamPolicy(question, once());
      const roles = ['publisher', 'editor', 'admin'].map((role) => `roles/pubsub.${role}`);
      return [grantFinding(target.subject, policy, member, roles, grant(member))];
    }),
    visit('pubsub.viewer', async (client) => {
      const [[topic], [found]] = await Promise.all([
        client.getTopic({ topic: name }, once()),
        client.listTopicSubscriptions({ topic: name }, once()),
      ]);
      return subscriptionFindings(google, config, sections, found, { retained: retentionOf(topic), deployed: true });
    }),
  ]);
  // A topic that is missing, or out of reach, is reported once.
  return isDeepStrictEqual(granted, subscribed) ? granted : [...granted, ...subscribed];
}

export function checkTopic(
  google: GoogleAccess,
  config: PubsubConfig & SharedKeys,
  sections: readonly Section[],
): Promise<Finding[]> {
  const { topic } = config;
  const { target, name, gcloud, grant } = describeTopic(google, config);
  const say = about(target.subject);

  async function inspect(client: PublisherClient, member: string): Promise<Finding[]> {
    const question = new IamProtos.google.iam.v1.TestIamPermissionsRequest({ resource: name, permissions: [PUBLISH] });
    const [allowed, got, listed] = await Promise.allSettled([
      client.testIamPermissions(question, once()),
      client.getTopic({ topic: name }, once()),
      client.listTopicSubscriptions({ topic: name }, once()),
    ]);
    const detailsOf = (answer: PromiseSettledResult<unknown>) =>
      answer.status === 'rejected' ? explain(answer.reason, target, 'names').details : undefined;
    const notFound = [allowed, got].find((answer) => codeOf(answer) === NOT_FOUND);
    if (notFound) {
      const message = withDetails('It does not exist.', detailsOf(notFound));
      return [say.error(message, 'Correct its name, or create it:', gcloud('topics', 'create', topic))];
    }

    const findings: Finding[] = [];
    const exists = got.status === 'fulfilled';
    if (allowed.status === 'rejected') {
      if (codeOf(allowed) !== UNIMPLEMENTED) throw allowed.reason;
      if (!exists && codeOf(got) !== PERMISSION_DENIED) throw got.reason;
      if (exists) findings.push(say.ok('It exists.'));
      findings.push(say.warning('Could not check the permission to publish: the server does not test permissions.'));
    } else if (allowed.value[0].permissions.includes(PUBLISH)) {
      // This speaks only of IAM. The topic's schema, transforms or encryption key could still refuse a message.
      findings.push(say.ok(`${exists ? 'It exists, and ' : ''}IAM lets these credentials publish to it.`));
    } else {
      const message = `These credentials may not publish to it${exists ? '' : ', or it does not exist'}.`;
      findings.push(
        say.error(
          message,
          exists ? 'Grant the role:' : 'Correct its name, or create it. If it exists, grant the role:',
          grant(member),
        ),
      );
    }

    if (listed.status === 'rejected' || !exists) {
      const message = withDetails(
        `Could not check that it ${exists ? '' : 'exists, or that it '}has a subscription or retention. With neither, it discards messages.`,
        detailsOf(listed) ?? detailsOf(got),
      );
      return [...findings, say.warning(message, 'As a viewer, run:', gcloud('topics', 'list-subscriptions', topic))];
    }
    const retained = retentionOf(got.value[0]);
    return [
      ...findings,
      ...subscriptionFindings(google, config, sections, listed.value[0], { retained, deployed: false }),
    ];
  }

  return google.visit(target, (options) => new PublisherClient(options), inspect);
}
