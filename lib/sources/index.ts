// The kinds of source. A new one is a folder with a kind.ts, and an entry here.
import { mongodbKind } from './mongodb/kind.ts';
import { rabbitmqKind } from './rabbitmq-queue/kind.ts';

export const SOURCE_KINDS = [rabbitmqKind, mongodbKind];
