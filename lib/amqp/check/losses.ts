// The settings under which a broker deletes messages that no one has acked.

import { about, type Finding, shell } from '../../config/findings.ts';
import { deliveryLimitOf, dropsHead, exactly, lowest, type Policy, type Table } from '../policies.ts';
import { noDeliveryLimit, UNREACHABLE_LIMIT } from '../topology.ts';
import type { QueueStatus } from './queue-status.ts';

/** A worker moves a message at half the limit, so a lower one leaves it no second try. */
const LEAST_GUARDED_LIMIT = 2;
const POLICY_FIX = "Give it a policy of its own, which keeps the present one's other keys:";

export interface Settings extends Pick<QueueStatus, 'name' | 'role'> {
  vhost: string;
  /** The first number of the broker's version. */
  major: number;
  type: string;
  durable: boolean;
  auto_delete: boolean;
  arguments: Table;
  /** What the two policies come to. */
  effective: Table;
  policy: Policy | undefined;
  operatorPolicy: Policy | undefined;
}

interface Loss {
  level: Finding['level'];
  message: string;
  /** The setting to blame, as a policy spells it. */
  key: string;
  /** What a policy should set it to. Undefined leaves it out. */
  safe?: unknown;
}

/** `unkept` says why the queue's dead letters are lost, if they are. */
export function findLosses(queue: Settings, unkept: string | undefined): Finding[] {
  const say = about(`queue ${queue.name}`);
  const recreate = 'Drain it, delete it and create it again as a durable quorum queue, which `declare: true` does.';
  const findings: Finding[] = [];
  if (!queue.durable) findings.push(say.error('It is not durable, so a broker restart deletes it.', recreate));
  if (queue.auto_delete) {
    findings.push(say.error('It is auto-delete, so it is deleted when the last worker stops.', recreate));
  }

  const losses = lossesOf(queue, unkept);
  // A queue has one policy at a time, so every fix gives the same one, lest each undo the last.
  const fixable = losses.filter((loss) => loss.level !== 'ok' && !beyondPolicy(queue, loss));
  const command = policyCommand(queue, fixable);
  for (const loss of losses) {
    const fix = loss.level === 'ok' ? [] : fixable.includes(loss) ? [POLICY_FIX, command] : [beyondPolicy(queue, loss)];
    findings.push(say[loss.level](loss.message, ...fix));
  }
  return findings;
}

function lossesOf(queue: Settings, unkept: string | undefined): Loss[] {
  const limitOf = (key: string) => lowest(queue.arguments[`x-${key}`], queue.effective[key]);
  const dropped = (what: string): Pick<Loss, 'level' | 'message'> =>
    unkept
      ? { level: 'error', message: `${what}, and ${unkept}, so they are lost.` }
      : { level: 'warning', message: `${what}. They go to its dead-letter exchange, and not to the sinks.` };
  const losses: Loss[] = [];

  const limit = deliveryLimitOf(queue, queue.major);
  if (limit !== undefined) {
    const loss = { key: 'delivery-limit', safe: noDeliveryLimit(queue.major) };
    const guarded = queue.role === 'source' && limit >= LEAST_GUARDED_LIMIT;
    const has = `It has a delivery limit of ${limit}`;
    if (!guarded) losses.push({ ...loss, ...dropped(`${has}, which drops messages that keep coming back`) });
    else if (!unkept) losses.push({ ...loss, level: 'ok', message: `${has}, and a dead-letter exchange.` });
    else {
      const guard = `Workers move messages to ${queue.name}.retry in time, and take none while they could neither write nor move them.`;
      losses.push({ ...loss, level: 'warning', message: `${has}, and ${unkept}. ${guard}` });
    }
  }

  const ttl = limitOf('message-ttl');
  if (ttl !== undefined) {
    losses.push({ key: 'message-ttl', ...dropped(`Its message TTL drops messages that wait for ${ttl} ms`) });
  }

  const expires = limitOf('expires');
  if (expires !== undefined) {
    const message = `It expires, with all its messages, after ${expires} ms without a consumer.`;
    losses.push({ key: 'expires', level: 'error', message });
  }

  const caps = ['max-length', 'max-length-bytes'].filter((key) => limitOf(key) !== undefined);
  if (caps.length > 0 && dropsHead(queue)) {
    const cap = caps.map((key) => `${key} ${limitOf(key)}`).join(', ');
    const what = `When it is full (${cap}), drop-head drops its oldest messages`;
    losses.push({ key: 'overflow', safe: 'reject-publish', ...dropped(what) });
  }
  return losses;
}

/** The fix, if a policy cannot be it. */
function beyondPolicy({ type, arguments: given, operatorPolicy }: Settings, { key }: Loss): string | undefined {
  if (operatorPolicy && key in operatorPolicy.definition) {
    return `Take ${key} out of the operator policy "${operatorPolicy.name}", or narrow its pattern.`;
  }
  const argument = given[`x-${key}`];
  const unlimited = key === 'delivery-limit' && (Number(argument) < 0 || Number(argument) >= UNREACHABLE_LIMIT);
  if (argument === undefined || unlimited || (key === 'overflow' && type === 'quorum')) return undefined;
  const otherwise = key === 'expires' ? '' : ', or give it a dead-letter exchange that leads to a queue';
  const change = key === 'overflow' ? 'with x-overflow reject-publish' : `without x-${key}`;
  return `No policy can lift an argument. Drain it and create it again ${change}${otherwise}.`;
}

function policyCommand({ name, vhost, policy, effective }: Settings, losses: readonly Loss[]): string {
  const definition = { ...(policy?.definition ?? effective) };
  for (const { key, safe } of losses) definition[key] = safe;
  // The broker refuses an empty policy, and this key does nothing without a length limit.
  if (JSON.stringify(definition) === '{}') definition.overflow = 'reject-publish';
  return shell(
    ...['rabbitmqctl', 'set_policy', '-p', vhost, `millrace-${name}`, exactly(name), JSON.stringify(definition)],
    ...['--apply-to', 'queues', '--priority', String((policy?.priority ?? 0) + 1)],
  );
}
