import { brokerSection, brokerStarter, type rabbitmq } from '../../amqp/config.ts';
import type { SourceKind } from '../kind.ts';

export const rabbitmqQueueKind: SourceKind<'rabbitmq', typeof rabbitmq> = {
  ...brokerSection,
  queueKeys: ['queue'],
  keepsOrder: false,
  hasOffsets: false,
  load: async () => (await import('./index.ts')).RabbitMq,
  starter: {
    ...brokerStarter,
    lines: (queue, bind) => [
      '# With the management API, the autoscaler also sees rates and unacknowledged messages.',
      '# management_url: ${RABBITMQ_MANAGEMENT_URL}',
      `queue: ${queue}`,
      ...(bind ?? [
        '# Workers take messages off this queue. To have it created if it is missing:',
        '# declare: true',
        "# Or, to have it created as a copy of an exchange's traffic, which leaves other consumers alone:",
        '# bind:',
        '#   - { exchange: app, routing_key: "order.#" }',
      ]),
    ],
  },
};
