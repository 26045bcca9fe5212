import type { SourceKind } from '../kind.ts';
import { mongodb, mongodbFaults } from './config.ts';

export const mongodbKind: SourceKind<'mongodb', typeof mongodb> = {
  key: 'mongodb',
  schema: mongodb,
  faults: mongodbFaults,
  scheme: 'mongodb',
  queueKeys: ['queue'],
  keepsOrder: false,
  hasOffsets: false,
  load: async () => (await import('./index.ts')).MongoDb,
  starter: {
    server: 'MongoDB',
    variable: 'MONGODB_URL',
    exampleUrl: 'mongodb://user:password@localhost:27017',
    queueName: mongodb.shape.queue,
    edits: ['Set database and collection in the file to where your producers write.'],
    lines: (queue) => [
      '# Where producers insert { queue, payload } documents. Workers delete each one once it is delivered.',
      'database: my-database',
      'collection: messages',
      '# The documents\' queue field: a name, a list, or a pattern such as "order.#".',
      `queue: ${queue}`,
    ],
  },
};
