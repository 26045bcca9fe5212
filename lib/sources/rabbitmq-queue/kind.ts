import { rabbitmq, rabbitmqFaults } from '../../amqp/config.ts';
import { queueName } from '../../config/names.ts';
import type { SourceKind } from '../kind.ts';

export const rabbitmqKind: SourceKind<'rabbitmq', typeof rabbitmq> = {
  key: 'rabbitmq',
  schema: rabbitmq,
  faults: rabbitmqFaults,
  scheme: 'amqp',
  load: async () => (await import('./index.ts')).RabbitMq,
  starter: {
    server: 'broker',
    variable: 'RABBITMQ_URL',
    exampleUrl: 'amqp://user:password@localhost:5672',
    queueName,
    edits: [],
    lines: (queue) => [
      '# With the management API, the autoscaler also sees rates and unacknowledged messages.',
      '# management_url: ${RABBITMQ_MANAGEMENT_URL}',
      `queue: ${queue}`,
      '# Workers take messages off this queue. To have it created if it is missing:',
      '# declare: true',
      "# Or, to have it created as a copy of an exchange's traffic, which leaves other consumers alone:",
      '# bind:',
      '#   - { exchange: app, routing_key: "order.#" }',
    ],
  },
};
