import { brokerSection, brokerStarter, type rabbitmq } from '../../amqp/config.ts';
import type { SourceKind } from '../kind.ts';
import { companionOf } from './names.ts';

export const rabbitmqStreamKind: SourceKind<'rabbitmq', typeof rabbitmq> = {
  ...brokerSection,
  queueKeys: ['stream', 'super_stream'],
  keepsOrder: true,
  hasOffsets: true,
  companionOf,
  load: async () => (await import('./index.ts')).Streams,
  starter: {
    ...brokerStarter,
    lines: (stream, bind) => [
      '# Reading takes nothing from a stream. For one with partitions, write super_stream in place of stream.',
      `stream: ${stream}`,
      ...(bind ?? [
        "# To have it created as a copy of an exchange's traffic, which leaves producers and other consumers alone:",
        '# bind:',
        '#   - { exchange: app, routing_key: "order.#" }',
      ]),
      '# Where a new sink starts: first, last, next, an offset or a time.',
      'start: first',
    ],
  },
};
