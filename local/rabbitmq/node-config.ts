// The files and environment that keep one RabbitMQ node inside its folder and on loopback.
import { mkdir, readdir, rm, symlink, writeFile } from 'node:fs/promises';
import { delimiter, join, resolve } from 'node:path';
import { LOOPBACK } from '../processes.ts';

export interface BrokerOptions {
  /** An older RabbitMQ than 4. */
  series?: '3.12' | '3.13' | undefined;
  /** Extra lines for rabbitmq.conf. */
  config?: readonly string[];
  /** The whole of advanced.config, such as `[{rabbit, [{channel_tick_interval, 500}]}].` */
  advancedConfig?: string;
  /** Plugins to enable besides rabbitmq_management. */
  plugins?: readonly string[];
  /** Enables the MQTT plugin, on a port of its own. */
  mqtt?: boolean;
  /** Enables the stream plugin, on a port of its own, and with `tls` on a second. */
  stream?: boolean;
  /** Adds a TLS listener that demands a client certificate signed by this CA, unless that is optional. */
  tls?: { caFile: string; certFile: string; keyFile: string; clientOptional?: boolean };
}

export interface NodePlan {
  /** The part of the node's name before `@localhost`. */
  name: string;
  folder: string;
  /** Where `erl` is. */
  erlangBin: string;
  /** The installation's plugins and libraries. */
  pluginsFolder: string;
  ports: {
    amqp: number;
    management: number;
    distribution: number;
    epmd: number;
    tls?: number;
    mqtt?: number;
    stream?: number;
    streamTls?: number;
  };
}

function configLines({ ports }: NodePlan, { tls, config = [] }: BrokerOptions): string[] {
  const tlsLines = tls && [
    `listeners.ssl.1 = ${LOOPBACK}:${ports.tls}`,
    `ssl_options.cacertfile = ${resolve(tls.caFile)}`,
    `ssl_options.certfile = ${resolve(tls.certFile)}`,
    `ssl_options.keyfile = ${resolve(tls.keyFile)}`,
    'ssl_options.verify = verify_peer',
    `ssl_options.fail_if_no_peer_cert = ${!tls.clientOptional}`,
  ];
  return [
    `listeners.tcp.1 = ${LOOPBACK}:${ports.amqp}`,
    `management.tcp.ip = ${LOOPBACK}`,
    `management.tcp.port = ${ports.management}`,
    `distribution.listener.interface = ${LOOPBACK}`,
    `distribution.listener.port_range.min = ${ports.distribution}`,
    `distribution.listener.port_range.max = ${ports.distribution}`,
    ...(tlsLines ?? []),
    ...(ports.mqtt ? [`mqtt.listeners.tcp.1 = ${LOOPBACK}:${ports.mqtt}`] : []),
    ...(ports.stream
      ? [`stream.listeners.tcp.1 = ${LOOPBACK}:${ports.stream}`, `stream.advertised_host = ${LOOPBACK}`]
      : []),
    ...(ports.streamTls ? [`stream.listeners.ssl.1 = ${LOOPBACK}:${ports.streamTls}`] : []),
    ...config,
  ];
}

/** RabbitMQ loads every plugin that it can see, enabled or not, which is a third of the work of starting. */
async function linkPlugins({ folder, pluginsFolder }: NodePlan, enabled: string[]): Promise<string> {
  const needed = [
    ...enabled,
    'rabbitmq_prelaunch',
    'rabbitmq_management_agent',
    'rabbitmq_web_dispatch',
    'rabbitmq_stream_common',
  ];
  const wanted = (file: string) => !file.startsWith('rabbitmq_') || needed.some((name) => file.startsWith(`${name}-`));
  const own = join(folder, 'plugins');
  await rm(own, { recursive: true, force: true });
  await mkdir(own);
  for (const file of (await readdir(pluginsFolder)).filter(wanted))
    await symlink(join(pluginsFolder, file), join(own, file));
  return own;
}

/** Writes the node's files, and returns the whole environment for its server and its command-line tools. */
export async function configureNode(plan: NodePlan, options: BrokerOptions): Promise<NodeJS.ProcessEnv> {
  const { name, folder, erlangBin, ports } = plan;
  const write = async (file: string, text: string) => {
    await writeFile(join(folder, file), `${text}\n`);
    return join(folder, file);
  };
  const plugins = [
    'rabbitmq_management',
    ...(options.mqtt ? ['rabbitmq_mqtt'] : []),
    ...(options.stream ? ['rabbitmq_stream'] : []),
    ...(options.plugins ?? []),
  ];
  return {
    PATH: [erlangBin, process.env.PATH].filter(Boolean).join(delimiter),
    // Erlang keeps its cookie here.
    HOME: folder,
    LANG: 'C.UTF-8',
    ERL_EPMD_PORT: String(ports.epmd),
    ERL_EPMD_ADDRESS: LOOPBACK,
    ERL_CRASH_DUMP: join(folder, 'erl_crash.dump'),
    // For every Erlang VM, helpers included: each would otherwise start an epmd daemon and listen on all interfaces.
    ERL_AFLAGS: '-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}',
    RABBITMQ_NODENAME: `${name}@localhost`,
    RABBITMQ_DIST_PORT: String(ports.distribution),
    // Every file is named, even if empty, so that the machine's own RabbitMQ settings are never read.
    RABBITMQ_CONF_ENV_FILE: await write('env.conf', ''),
    RABBITMQ_CONFIG_FILE: await write('rabbitmq.conf', configLines(plan, options).join('\n')),
    RABBITMQ_ADVANCED_CONFIG_FILE: await write('advanced.config', options.advancedConfig ?? '[].'),
    RABBITMQ_ENABLED_PLUGINS_FILE: await write('enabled_plugins', `[${plugins.join(',')}].`),
    RABBITMQ_PLUGINS_DIR: await linkPlugins(plan, plugins),
    RABBITMQ_MNESIA_BASE: join(folder, 'data'),
    RABBITMQ_LOG_BASE: join(folder, 'log'),
    RABBITMQ_LOGS: '-',
    // Two schedulers are plenty. Unbound, or all local nodes would be pinned to the same two cores.
    RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS: '+S 2:2',
    RABBITMQ_SCHEDULER_BIND_TYPE: 'u',
    // Makes the start script exec the VM, so that the process we spawn is the broker itself.
    RUNNING_UNDER_SYSTEMD: 'true',
  };
}
