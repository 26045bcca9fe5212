// Finds a connection on which a stream can be read. Over AMQP, only a node that has a replica of a stream delivers it, and
// a node that joined the cluster after the stream was made has none.
import type { SharedConnection } from '../../amqp/connection.ts';
import { BrokerError, brokerSays } from '../../amqp/errors.ts';
import { ignore } from '../../waiting.ts';

/** Longer than a sibling stays connected, so that each try dials again. */
const RETRY_MS = 5000;

export class NoReplica extends BrokerError {
  readonly stream: string;

  constructor(stream: string) {
    super(
      'no_replica',
      `No node that \`url\` reaches has a running replica of ${stream}.`,
      `Add a node that has one to \`url\`, or run \`rabbitmq-streams add_replica --vhost VHOST ${stream} NODE\`.`,
    );
    this.stream = stream;
  }
}

const lacksReplica = (error: unknown) => /does not have a running replica/.test(brokerSays(error));

/** AMQP cannot ask where the replicas are, but a consumer that starts at the end costs little. */
function probe(connection: SharedConnection, stream: string): Promise<SharedConnection> {
  return connection.withChannel(async (channel) => {
    await channel.prefetch(1);
    await channel.consume(stream, ignore, { arguments: { 'x-stream-offset': 'next' } });
    return connection;
  });
}

/** They are all asked at once, since a node that is down may take seconds to fail. */
const siblingWithReplica = ({ siblings }: SharedConnection, stream: string) =>
  Promise.any(siblings.map((sibling) => probe(sibling, stream))).catch(() => Promise.reject(new NoReplica(stream)));

/**
 * `connection` itself, unless its node has no replica. Any other refusal is left for the caller's own consumer to meet
 * and explain.
 */
export function withReplica(connection: SharedConnection, stream: string): Promise<SharedConnection> {
  return probe(connection, stream).catch((error) =>
    lacksReplica(error) ? siblingWithReplica(connection, stream) : connection,
  );
}

/** For a short read, which is its own probe. `read` is called again, with another connection, if it is refused. */
export function onReplica<T>(
  connection: SharedConnection,
  stream: string,
  read: (connection: SharedConnection) => Promise<T>,
): Promise<T> {
  return read(connection).catch(async (error) =>
    lacksReplica(error) ? read(await siblingWithReplica(connection, stream)) : Promise.reject(error),
  );
}

/** Resolves once some node has a replica, or the signal fires. */
export async function untilReplica(connection: SharedConnection, stream: string, signal: AbortSignal): Promise<void> {
  do await connection.clock.pause(RETRY_MS, signal);
  while (!signal.aborted && !(await withReplica(connection, stream).catch(ignore)));
}
