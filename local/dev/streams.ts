// What `dev` does with streams and no worker does: it reads them with no journal, and creates a super stream.
import type { ConsumeMessage } from 'amqplib';
import type { RabbitmqConfig } from '../../lib/amqp/config.ts';
import type { SharedConnection } from '../../lib/amqp/connection.ts';
import type { Original } from '../../lib/amqp/to-message.ts';
import { PartitionChannel } from '../../lib/sources/rabbitmq-stream/partition-channel.ts';
import { PartitionView } from '../../lib/sources/rabbitmq-stream/partition-view.ts';
import { partitionsOf } from '../../lib/sources/rabbitmq-stream/partitions.ts';
import { offsetOf, SILENCE_MS } from '../../lib/sources/rabbitmq-stream/peek.ts';
import { withReplica } from '../../lib/sources/rabbitmq-stream/replicas.ts';
import type { LocalBroker } from '../rabbitmq/broker.ts';
import { addSuperStream } from '../rabbitmq/super-stream.ts';

const LOCAL_PARTITIONS = 3;

/** Reads a partition. No journal is touched, so the real sinks keep their offsets. */
export interface Tail {
  name: string;
  /** A later call goes on after the last message that it gave. A failure is the channel's `error`, and closes it. */
  consume(
    prefetch: number,
    take: (channel: PartitionChannel, raw: (ConsumeMessage & Original) | null) => void,
  ): Promise<PartitionChannel>;
}

/** There are none if the config names only queues. */
export async function tailsOf(connection: SharedConnection, config: RabbitmqConfig): Promise<Tail[]> {
  const names = await partitionsOf(connection, config);
  return Promise.all(names.map((name) => tailOf(new PartitionView(connection, config, name), config)));
}

async function tailOf(partition: PartitionView, { start = 'last' }: RabbitmqConfig): Promise<Tail> {
  const { name } = partition;
  let from = await partition.resolveStart(start, await partition.extent(SILENCE_MS));
  return {
    name,
    async consume(prefetch, take) {
      const failed = (error: unknown) => {
        channel.emit('error', error);
        void channel.close();
      };
      const replica = await withReplica(partition.connection, name);
      const channel = new PartitionChannel({ partition, replica, from: () => from, failed });
      await channel.prefetch(prefetch);
      await channel.consume(name, (raw) => {
        if (raw) from = offsetOf(raw) + 1;
        take(channel, raw && { ...raw, stream: { name, offset: offsetOf(raw) } });
      });
      return channel;
    },
  };
}

/** Creates the config's super stream, which a worker cannot declare. Resolves to whether it has one. */
export async function addPartitions(api: LocalBroker['api'], { super_stream: name }: RabbitmqConfig): Promise<boolean> {
  if (name) await addSuperStream(api, name, LOCAL_PARTITIONS);
  return name !== undefined;
}
