// Reads one queue's settings and consumers from the management API.
import * as z from 'zod';
import { about, type Finding, shell } from '../../config/findings.ts';
import { describe } from '../../errors.ts';
import { CONSUMER_TAG_PREFIX } from '../consumer-channel.ts';
import { type Management, table } from '../management.ts';
import { foresee, listPolicies, merge, type Policy, STATISTICS_MS } from '../policies.ts';
import { deletesOnRequeue } from '../requeue-safety.ts';
import { companionArguments, queueArguments } from '../topology.ts';
import { deadLetterFault, notFound } from './dead-letters.ts';
import { findLosses, type Settings } from './losses.ts';
import type { QueueStatus } from './queue-status.ts';

const POLL_MS = 250;

const consumer = z.object({
  consumer_tag: z.string(),
  channel_details: z.object({ connection_name: z.string() }).optional().catch(undefined),
});
const details = z.object({
  type: z.string(),
  durable: z.boolean(),
  auto_delete: z.boolean(),
  arguments: table,
  policy: z.string().optional().catch(undefined),
  operator_policy: z.string().optional().catch(undefined),
  effective_policy_definition: table.optional().catch(undefined),
  messages_dlx: z.number().optional().catch(undefined),
  consumer_details: z.array(consumer).catch([]),
});
type Details = z.infer<typeof details>;

const asAWorkerCreatesIt = ({ name, role }: QueueStatus, major: number): Details => ({
  type: 'quorum',
  durable: true,
  auto_delete: false,
  arguments: { ...queueArguments(major), ...(role !== 'source' && companionArguments(name)) },
  consumer_details: [],
});

export async function settingsOf(queue: QueueStatus, api: Management | undefined, major: number): Promise<Finding[]> {
  const say = about(`queue ${queue.name}`);
  if (queue.state === 'unusable') return [];
  if (api) {
    return checkSettings(api, queue, major).catch((error) => [
      say.warning(`Could not check its settings. ${describe(error)}`),
    ]);
  }
  if (!queue.consumers || queue.role === 'parked') return [];
  return [
    say.warning(
      `It has consumers (${queue.consumers}). Could not check that they are all Millrace workers.`,
      'Stop any other, since the messages that it takes never reach the sinks.',
    ),
  ];
}

async function checkSettings(api: Management, queue: QueueStatus, major: number): Promise<Finding[]> {
  const { name, role, state } = queue;
  const say = about(`queue ${name}`);
  const [seen, policies, operatorPolicies] = await Promise.all([
    state === 'not-declared' ? asAWorkerCreatesIt(queue, major) : awaitStatistics(api, queue),
    listPolicies(api, 'policies'),
    listPolicies(api, 'operator-policies'),
  ]);
  if (!seen && state === 'hidden') return [say.warning('The management API has no such queue.')];
  if (!seen) {
    return [say.error('The management API has no such queue.', 'Point management_url at the same broker as url.')];
  }

  const effective = seen.effective_policy_definition;
  const pick = (all: Policy[] | undefined, applied: string | undefined) =>
    effective ? all?.find((each) => each.name === applied) : foresee(all, name, seen.type);
  const picked = [pick(policies, seen.policy), pick(operatorPolicies, seen.operator_policy)];
  const [policy, operatorPolicy] = picked.map((each) => (each === 'unknown' ? undefined : each));
  const settings: Settings = {
    ...seen,
    name,
    role,
    vhost: api.vhost,
    major,
    policy,
    operatorPolicy,
    effective: effective ?? merge(policy?.definition, operatorPolicy?.definition),
  };

  const twin = role !== 'source' && companionArguments(name)['x-dead-letter-routing-key'];
  const unkept =
    seen.arguments['x-dead-letter-routing-key'] === twin
      ? `its dead-letter queue ${twin} saves them only if a worker runs in time`
      : await deadLetterFault(api, settings);
  const findings = findLosses(settings, unkept);
  if (seen.messages_dlx && role !== 'source') {
    const stranded = `It holds ${seen.messages_dlx} dead letters. If that lasts, they have expired twice, and RabbitMQ will not give them out.`;
    findings.push(say.warning(stranded, 'Have them sent again, and take the TTL off this queue.'));
  }
  if (!effective && state !== 'not-declared') {
    findings.push(
      say.warning(
        'Could not check which policy applies, since the broker has no statistics for it yet.',
        'Check again in a minute. If this stays, turn the management metrics collector on.',
      ),
    );
  } else if (picked.includes('unknown')) {
    findings.push(say.warning('Could not check which policy will apply.', 'Check again once a worker has created it.'));
  }
  const safe = findings.length === 0 && !deletesOnRequeue(major, seen.arguments);
  if (safe && state !== 'not-declared') findings.push(say.ok('None of its settings drops messages.'));
  return [...findings, ...(role === 'parked' ? [] : checkConsumers(queue, seen, api.vhost))];
}

async function awaitStatistics(api: Management, { name, consumers }: QueueStatus): Promise<Details | undefined> {
  const end = api.clock.monotonic() + STATISTICS_MS;
  for (;;) {
    const seen = await api.get(api.path('queues', name), z.union([details, notFound]));
    if (!seen) return undefined;
    const complete = seen.effective_policy_definition && seen.consumer_details.length >= (consumers ?? 0);
    if (complete || api.clock.monotonic() > end) return seen;
    await api.clock.pause(POLL_MS);
  }
}

function checkConsumers(
  { name, consumers }: QueueStatus,
  { consumer_details: listed }: Details,
  vhost: string,
): Finding[] {
  // The live count overrules a list that may be some seconds old.
  if (consumers === 0) return [];
  const say = about(`queue ${name}`);
  const command = shell('rabbitmqctl', 'list_consumers', '-p', vhost);
  const others = listed.filter(({ consumer_tag: tag }) => !tag.startsWith(CONSUMER_TAG_PREFIX));
  const [first] = others;
  if (first) {
    const example = first.channel_details?.connection_name ?? first.consumer_tag;
    return [
      say.error(
        `It has other consumers (${others.length}, such as ${example}). What they take never reaches the sinks.`,
        'Stop them, or give Millrace its own copy of the traffic: another `queue`, with `bind`. To list them:',
        command,
      ),
    ];
  }
  if (listed.length < (consumers ?? 0)) {
    return [say.warning('Could not check that all its consumers are Millrace workers.', 'To list them:', command)];
  }
  return listed.length > 0 ? [say.ok(`Its consumers (${listed.length}) are all Millrace workers.`)] : [];
}
