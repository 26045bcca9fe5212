// Loaded ahead of each consumer under test, so that all are measured alike: at the acks that they hand to amqplib.
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { childrenCpuMicros, peakMibOf } from './family.js';

// The consumer may be in another checkout, with an amqplib of its own.
const require = createRequire(process.argv[1] ?? import.meta.url);
const { Channel } = require(join(dirname(require.resolve('amqplib')), 'lib/channel_model.js'));

// Emulators speak plain text, so this is the only way to give a local sink TLS. A bundled grpc-js is out of reach.
if (process.env.NODE_EXTRA_CA_CERTS) {
  const [http2, tls] = [require('node:http2'), require('node:tls')];
  const { connect } = http2;
  /** @type {(authority: string, options: { createConnection(): object }) => unknown} */
  http2.connect = (authority, options) => {
    const secure = { socket: options.createConnection(), host: new URL(authority).hostname, ALPNProtocols: ['h2'] };
    return connect(authority, { ...options, createConnection: () => tls.connect(secure) });
  };
}

const snapshot = () => {
  const { user, system } = process.cpuUsage();
  const thread = process.threadCpuUsage();
  const time = Number(process.hrtime.bigint()) / 1e6;
  return { acked: usage.acked, time, cpuMicros: user + system, threadMicros: thread.user + thread.system };
};

/** @type {{ delivered: number, acked: number, firstAck?: object, warm?: object, lastAck?: object }} */
const usage = { delivered: 0, acked: 0 };
let warmAfter = Number.POSITIVE_INFINITY;
let until = Number.POSITIVE_INFINITY;
const { handleDelivery, ack } = Channel.prototype;

/** @param {unknown} message */
Channel.prototype.handleDelivery = function (message) {
  usage.delivered++;
  return handleDelivery.call(this, message);
};

/** @type {(message: { fields: { deliveryTag: number } }, multiple: boolean) => void} */
Channel.prototype.ack = function (message, multiple) {
  const isTimed = usage.acked < until;
  usage.acked = Math.max(usage.acked, message.fields.deliveryTag);
  if (isTimed) usage.lastAck = snapshot();
  usage.firstAck ??= usage.lastAck;
  if (usage.acked >= warmAfter) usage.warm ??= usage.lastAck;
  ack.call(this, message, multiple);
};

process.on('message', (/** @type {{ warmAfter?: number, until?: number }} */ asked) => {
  warmAfter = asked.warmAfter ?? warmAfter;
  until = asked.until ?? until;
  const peakMib = peakMibOf(process.pid) || process.resourceUsage().maxRSS / 1024;
  process.send?.({ ...usage, peakMib, childrenMicros: childrenCpuMicros(process.pid) });
});
