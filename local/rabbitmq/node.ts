// One RabbitMQ node. The port mapper and the folder are its caller's, since the nodes of a cluster share them.
import { closeSync, openSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { accepts, freePort, LOOPBACK, type OwnedProcess, spawnOwned, untilReady } from '../processes.ts';
import type { Tool } from '../tools/tools.js';
import { type ManagementApi, managementApi } from './management.ts';
import { type BrokerOptions, configureNode } from './node-config.ts';

export interface BrokerNode {
  readonly url: string;
  readonly port: number;
  /** Only with the `tls` option. */
  readonly tlsPort: number | undefined;
  /** Only with the `mqtt` option. */
  readonly mqttUrl: string | undefined;
  /** Only with the `stream` option, and the second only with `tls` too. */
  readonly streamPort: number | undefined;
  readonly streamTlsPort: number | undefined;
  /** With credentials, and without `/api`. */
  readonly managementUrl: string;
  readonly api: ManagementApi;
  /** Runs rabbitmqctl against this node and returns what it printed. */
  ctl(...args: string[]): Promise<string>;
  /** Starts the node, with the data and ports that it had before, and waits until it is ready. */
  start(): Promise<void>;
  /** Has the next start run another version of RabbitMQ. */
  install(rabbitmq: Tool): Promise<void>;
  /** An orderly shutdown, by SIGTERM. */
  stop(): Promise<void>;
  /** A crash, by SIGKILL. */
  kill(): Promise<void>;
}

interface NodeHost {
  rabbitmq: Tool;
  name: string;
  folder: string;
  epmdPort: number;
}

const EXCERPT_CHARACTERS = 2000;

/** From the first error, which names the cause: pages of Erlang crash reports follow it. */
function excerpt(log: string): string {
  const firstError = log.search(/^.*(\[error\]|BOOT FAILED)/m);
  return log.slice(firstError < 0 ? -EXCERPT_CHARACTERS : firstError).slice(0, EXCERPT_CHARACTERS);
}

/** Prepares a node without starting it. */
export async function createNode(host: NodeHost, options: BrokerOptions): Promise<BrokerNode> {
  const { name, folder } = host;
  let { rabbitmq } = host;
  const ports = {
    epmd: host.epmdPort,
    amqp: await freePort(),
    management: await freePort(),
    distribution: await freePort(),
    tls: options.tls && (await freePort()),
    mqtt: options.mqtt ? await freePort() : undefined,
    stream: options.stream ? await freePort() : undefined,
    streamTls: options.stream && options.tls ? await freePort() : undefined,
  };
  const configure = ({ program, bin }: Tool) =>
    configureNode({ name, folder, erlangBin: bin, pluginsFolder: join(program, '../../plugins'), ports }, options);
  let env = await configure(rabbitmq);
  const managementUrl = `http://guest:guest@${LOOPBACK}:${ports.management}`;
  const api = managementApi(managementUrl);
  const logFile = join(folder, 'broker.log');
  let server: OwnedProcess | undefined;

  function launch(): OwnedProcess {
    const log = openSync(logFile, 'w');
    try {
      return spawnOwned(rabbitmq.program, [], { cwd: folder, env, stdio: ['ignore', log, log] });
    } finally {
      closeSync(log);
    }
  }

  // The AMQP listeners open last, after the plugins.
  const ready = async () =>
    (await accepts(ports.amqp)) && (!ports.tls || (await accepts(ports.tls))) && api('GET', '/whoami');

  return {
    url: `amqp://guest:guest@${LOOPBACK}:${ports.amqp}`,
    port: ports.amqp,
    tlsPort: ports.tls,
    streamPort: ports.stream,
    streamTlsPort: ports.streamTls,
    mqttUrl: ports.mqtt ? `mqtt://guest:guest@${LOOPBACK}:${ports.mqtt}` : undefined,
    managementUrl,
    api,
    async ctl(...args) {
      // rabbitmqctl is an Erlang node too, and needs a port of its own.
      const port = String(await freePort());
      const { child, exited } = spawnOwned(join(dirname(rabbitmq.program), 'rabbitmqctl'), args, {
        cwd: folder,
        env: { ...env, RABBITMQ_CTL_DIST_PORT_MIN: port, RABBITMQ_CTL_DIST_PORT_MAX: port },
        stdio: ['ignore', 'pipe', 'pipe'],
      });
      const printed = { stdout: '', stderr: '' };
      for (const stream of ['stdout', 'stderr'] as const) {
        child[stream]?.setEncoding('utf8').on('data', (text: string) => {
          printed[stream] += text;
        });
      }
      const { code, error } = await exited;
      if (code === 0) return printed.stdout;
      throw new Error(`rabbitmqctl ${args.join(' ')} failed: ${error?.message ?? (printed.stderr || printed.stdout)}`);
    },
    async start() {
      if (!server?.running) server = launch();
      try {
        await untilReady('RabbitMQ', server, ready);
      } catch (cause) {
        await server.kill();
        const log = excerpt(await readFile(logFile, 'utf8'));
        throw new Error(`${cause instanceof Error ? cause.message : cause}. From its log:\n${log}`);
      }
    },
    async install(other) {
      rabbitmq = other;
      env = await configure(other);
    },
    async stop() {
      await server?.stop(30_000);
    },
    async kill() {
      await server?.kill();
    },
  };
}
