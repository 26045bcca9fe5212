// Consumes `<queue>.retry`, for queues and streams alike. Its messages are stored copies, and have no order.
import type { DeliveryHandler } from '../sources/source.ts';
import type { RabbitmqConfig } from './config.ts';
import type { SharedConnection } from './connection.ts';
import { BrokerError } from './errors.ts';
import { managementOf } from './management.ts';
import type { ParkingQueue } from './parking-queue.ts';
import { whyUnsafeToRead } from './requeue-safety.ts';
import { Subscription, type SubscriptionPlan } from './subscription.ts';
import { ensureCompanion } from './topology.ts';

export interface RetryPlan {
  connection: SharedConnection;
  config: RabbitmqConfig;
  /** The retry queue's own name. */
  name: string;
  /** The queue or stream that its messages came from. */
  source: string;
  handler: Pick<DeliveryHandler, 'sinks' | 'memory'> & SubscriptionPlan['handler'];
  /** Its part of the handler's memory. */
  fraction: number;
  parking: ParkingQueue;
  mayCreate(): boolean;
  started(): void;
  failed(code: unknown, problem: string): void;
}

const retryPrefetch = ({ prefetch }: RabbitmqConfig) => Math.max(1, Math.floor(prefetch / 10));

export function retrySubscription(plan: RetryPlan): Subscription {
  const { connection, config, name, source, handler, parking } = plan;
  const subscription: Subscription = new Subscription({
    connection,
    queue: name,
    maxPrefetch: retryPrefetch(config),
    memory: handler.memory.part(plan.fraction),
    handler,
    context: { queue: source, sinks: handler.sinks, copies: true, parked: parking.publisher },
    mayRequeue: () => true,
    async prepare() {
      if (plan.mayCreate()) await ensureCompanion(connection, name);
      else await connection.withChannel((channel) => channel.checkQueue(name));
      const unsafe = await whyUnsafeToRead(connection, name, managementOf(config, connection.clock));
      if (unsafe) throw new BrokerError('unsafe_queue', unsafe);
      return 'competing';
    },
    receive: (held) => parking.takesBack(held) || subscription.deliver(held),
    started: plan.started,
    failed: (code, problem) => plan.failed(code, `Not consuming ${name}. ${problem}`),
  });
  return subscription;
}
