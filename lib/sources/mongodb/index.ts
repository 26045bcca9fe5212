import type { MongoClient } from 'mongodb';
import { type Clock, systemClock } from '../../clock.ts';
import { isPattern, matcher } from '../../pipeline/routing-keys.ts';
import { Semaphore } from '../../pipeline/semaphore.ts';
import { type Log, throttle } from '../../telemetry/log.ts';
import { ignore } from '../../waiting.ts';
import type { Queue, Source } from '../source.ts';
import type { MongodbConfig } from './config.ts';
import { MongoConsumer } from './consumer.ts';
import { parkedCollection } from './document.ts';
import { createClient, explain } from './driver.ts';
import { InsertWatcher } from './insert-watcher.ts';
import { Store } from './store.ts';
import { WorkerHeartbeat } from './worker-heartbeat.ts';

/** The driver would wait half a minute for a primary, and for ever on a silent connection. We retry by ourselves. */
const DEADLINES = { serverSelectionTimeoutMS: 3000, connectTimeoutMS: 10_000, socketTimeoutMS: 15_000 };
const CLOSE_MS = 500;

interface Server {
  client: MongoClient;
  /** Change streams may occupy half of the client's pool. With more, claims and deletes would queue behind them. */
  streamSlots: Semaphore;
  /** By collection. */
  watchers: Map<string, InsertWatcher>;
}

/** One for each process, so that pipelines with the same URL and TLS settings share their connections. */
export class MongoDb {
  readonly #clock: Clock;
  readonly #servers = new Map<string, Server>();
  readonly #consumers: MongoConsumer[] = [];
  readonly #heartbeats: WorkerHeartbeat[] = [];

  constructor(clock: Clock = systemClock) {
    this.#clock = clock;
  }

  /** What only commands and the autoscaler need is loaded when they ask for it. */
  source(config: MongodbConfig, log: Log): Source {
    const server = this.#serverFor(config);
    const store = new Store(server.client, config, this.#clock);
    const watcher = server.watchers.get(store.messages.namespace) ?? new InsertWatcher(server.streamSlots);
    server.watchers.set(store.messages.namespace, watcher);
    return {
      queues: this.#queues(store, watcher, log),
      measure: async () => (await import('./measure.ts')).measure(store),
      check: async () => (await import('./check.ts')).checkStore(store),
      sender: async (envelope) => (await import('./sender.ts')).openSender(store, envelope),
      parkingPlaces: () => [
        {
          name: parkedCollection(config.collection),
          scan: async (scan) => (await import('./parked.ts')).scanParked(store, scan),
        },
      ],
    };
  }

  /** Closes any consumer that is still open, and then the connections. Never rejects. */
  async close(): Promise<void> {
    await Promise.all(this.#consumers.map((consumer) => consumer.close()));
    await this.#clock.within(CLOSE_MS, Promise.all(this.#heartbeats.map((heartbeat) => heartbeat.close())));
    const closing = [...this.#servers.values()].map(({ client }) => client.close().catch(ignore));
    await this.#clock.within(CLOSE_MS, Promise.all(closing));
  }

  #queues(store: Store, watcher: InsertWatcher, log: Log): Queue[] {
    const heartbeat = new WorkerHeartbeat(store);
    this.#heartbeats.push(heartbeat);
    const mayWarn = throttle(300_000, this.#clock);
    const missedBeat = (error: unknown) =>
      mayWarn() && log.warn(`Cannot tell the autoscaler that this worker consumes. ${explain(error)}`);
    return store.config.queue.map((queue) => ({
      name: queue,
      matches: isPattern(queue) ? matcher([queue]) : undefined,
      consume: (handler) => {
        const consumer = new MongoConsumer({ store, queue, handler, watcher, heartbeat, log });
        this.#consumers.push(consumer);
        heartbeat.start(missedBeat);
        consumer.start();
        return consumer;
      },
    }));
  }

  #serverFor({ url, tls }: MongodbConfig): Server {
    const key = JSON.stringify([url, tls]);
    let server = this.#servers.get(key);
    if (!server) {
      const client = createClient(url, { ...DEADLINES, appName: 'millrace', ...(tls && { tls: true, ...tls }) });
      const poolSize = client.options.maxPoolSize || Number.POSITIVE_INFINITY;
      server = { client, streamSlots: new Semaphore(poolSize / 2), watchers: new Map() };
      this.#servers.set(key, server);
    }
    return server;
  }
}
