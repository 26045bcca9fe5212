// Tries a pipeline's broker settings without changing anything there.

import { checkArguments } from '../../amqp/check/arguments.ts';
import { checkPermissions } from '../../amqp/check/permissions.ts';
import { checkExchange, checkMigrations, probeQueues, type QueueStatus } from '../../amqp/check/queue-status.ts';
import { reachBroker, reachManagement } from '../../amqp/check/reach.ts';
import { checkSettings } from '../../amqp/check/settings.ts';
import type { RabbitmqConfig } from '../../amqp/config.ts';
import { SharedConnection } from '../../amqp/connection.ts';
import type { Management } from '../../amqp/management.ts';
import { createsSource, verifyConsumable } from '../../amqp/topology.ts';
import type { Clock } from '../../clock.ts';
import { about, type Finding } from '../../config/findings.ts';
import { describe } from '../../errors.ts';
import { PRIORITY_FIX, whyUnordered } from './order.ts';
import { Statistics } from './statistics.ts';

export async function checkBroker(config: RabbitmqConfig, clock: Clock): Promise<Finding[]> {
  const [broker, management] = await Promise.all([reachBroker(config, clock), reachManagement(config, clock)]);
  const { api } = management;
  const findings = [...broker.findings, ...management.findings];
  if (broker.urls.length === 0) {
    return [...findings, about('queues').warning('Could not check them without a connection to the broker.')];
  }

  const connection = new SharedConnection({ urls: broker.urls, tls: config.tls, first: 0 }, 'consuming', clock);
  const withArguments = async (queue: QueueStatus) => {
    const more = await checkArguments(connection, api, queue, broker.major, createsSource(config));
    if (config.ordered && queue.role === 'source') more.push(...(await checkOrder(connection, queue, config)));
    return { ...queue, findings: [...queue.findings, ...more] };
  };
  const [queues, exchanges, alarms, migrations] = await Promise.all([
    probeQueues(connection, config).then((found) => Promise.all(found.map(withArguments))),
    Promise.all(
      [...new Set(config.bind.map(({ exchange }) => exchange))].map((name) => checkExchange(connection, name)),
    ),
    api ? checkAlarms(api) : [],
    checkMigrations(connection, config.queue),
  ]).finally(() => connection.close());

  const [permissions, settings] = await Promise.all([
    checkPermissions(broker.urls[0] ?? '', config, queues, api),
    Promise.all(queues.map((queue) => settingsOf(queue, api, broker.major))),
  ]);
  const perQueue = queues.flatMap((queue, index) => [...queue.findings, ...(settings[index] ?? [])]);
  return [...findings, ...alarms, ...exchanges, ...permissions, ...perQueue, ...migrations];
}

async function checkOrder(connection: SharedConnection, { name, state }: QueueStatus, config: RabbitmqConfig) {
  const say = about(`queue ${name}`);
  if (state !== 'present' && state !== 'not-declared') return [];
  const fault = state === 'present' && (await whyUnordered(connection, name, config));
  if (fault) return [say.error(fault.problem, fault.fix)];
  const isClassic = state === 'present' && (await verifyConsumable(connection, name).catch(() => false));
  if (isClassic || (await connection.majorVersion()) < 4) return [];
  const risk =
    'A quorum queue lets a message of higher priority overtake, which breaks ordering_key. Workers report it.';
  return [say.warning(risk, PRIORITY_FIX)];
}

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

export async function checkAlarms(api: Management): Promise<Finding[]> {
  const say = about('alarms');
  const alarm = await new Statistics(api).alarm();
  if (alarm === undefined) return [say.warning('Could not check them: the management API did not say.')];
  if (!alarm) return [say.ok('The broker has no memory or disk alarm.')];
  return [
    say.error(
      'A memory or disk alarm blocks producers, and workers can neither park messages nor save them from a delivery limit.',
      'Free memory or disk on the node that this names:',
      'rabbitmq-diagnostics alarms',
    ),
  ];
}
