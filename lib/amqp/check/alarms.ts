import { about, type Finding } from '../../config/findings.ts';
import { hasAlarm, type Management } from '../management.ts';

export async function checkAlarms(api: Management): Promise<Finding[]> {
  const say = about('alarms');
  const alarm = await hasAlarm(api);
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
