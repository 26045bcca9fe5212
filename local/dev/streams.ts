// What `dev` does with streams and no worker does: it reads them with no journal, and creates a super stream.
import type { Channel, ConsumeMessage } from 'amqplib';
import type { RabbitmqConfig } from '../../lib/amqp/config.ts';
import type { SharedConnection } from '../../lib/amqp/connection.ts';
import type { Original } from '../../lib/amqp/to-message.ts';
import { partitionsOf } from '../../lib/sources/rabbitmq-stream/partitions.ts';
import { consumeFrom, offsetOf } from '../../lib/sources/rabbitmq-stream/peek.ts';
import type { LocalBroker } from '../rabbitmq/broker.ts';
import { addSuperStream } from '../rabbitmq/super-stream.ts';

const LOCAL_PARTITIONS = 3;

/** Reads a partition. No journal is touched, so the real sinks keep their offsets. */
export interface Tail {
  name: string;
  /** On a later channel, it goes on after the last message that it gave. */
  consume(
    channel: Channel,
    prefetch: number,
    take: (raw: (ConsumeMessage & Original) | null) => void,
  ): Promise<unknown>;
}

/** There are none if the config names only queues. */
export async function tailsOf(connection: SharedConnection, config: RabbitmqConfig): Promise<Tail[]> {
  return (await partitionsOf(connection, config)).map((name) => {
    let from = config.start ?? 'last';
    return {
      name,
      consume: (channel, prefetch, take) =>
        consumeFrom(channel, name, from, prefetch, (raw) => {
          if (raw) from = offsetOf(raw) + 1;
          take(raw && { ...raw, stream: { name, offset: offsetOf(raw) } });
        }),
    };
  });
}

/** Creates the config's super stream, which a worker cannot declare. Resolves to whether it has one. */
export async function addPartitions(api: LocalBroker['api'], { super_stream: name }: RabbitmqConfig): Promise<boolean> {
  if (name) await addSuperStream(api, name, LOCAL_PARTITIONS);
  return name !== undefined;
}
