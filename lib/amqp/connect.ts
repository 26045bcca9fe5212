// One attempt to connect to one URL.

import { hostname } from 'node:os';
import amqp, { type ChannelModel } from 'amqplib';
import type { Clock } from '../clock.ts';
import { ignore } from '../waiting.ts';
import type { RabbitmqConfig } from './config.ts';
import { BrokerError, hostAndPort, NO_ROUTE_FIX, UnsupportedBroker, type Why, whyNotConnected } from './errors.ts';
import { useExactFrames } from './exact-frames.ts';
import { asksForExternal, passwordLogin } from './login.ts';

export type Tls = RabbitmqConfig['tls'];

/** A silent network is noticed after two or three of these. The broker's own default is a minute. */
const HEARTBEAT_SECONDS = 10;
const CONNECT_MS = 5000;

const failure = (url: URL, [cause, fix]: Why) =>
  new BrokerError('connection_failed', `Cannot connect to RabbitMQ at ${hostAndPort(url)}: ${cause}.`, `${fix}.`);

/**
 * Aborting `socket` destroys the socket, during the attempt or after it. amqplib only ever half-closes one, which on
 * a silent network leaves it open for good and lets a late handshake finish.
 */
export async function connect(
  address: string,
  tls: Tls,
  role: string,
  socket: AbortController,
  clock: Clock,
): Promise<ChannelModel> {
  const url = new URL(address);
  const login = passwordLogin(url, tls);
  if (login && asksForExternal(url) && !url.password) {
    throw failure(url, [
      'auth_mechanism=external asks for a login by client certificate, and there is none',
      'Use amqps:// with tls.cert and tls.key, or put a user and password in the URL',
    ]);
  }
  if (!url.searchParams.has('heartbeat')) url.searchParams.set('heartbeat', String(HEARTBEAT_SECONDS));
  const deadlineMs = Number(url.searchParams.get('connection_timeout')) || CONNECT_MS;
  const deadline = clock.after(deadlineMs, () => socket.abort());
  const options = {
    ...tls,
    signal: socket.signal,
    noDelay: true,
    credentials: login ? amqp.credentials.plain(login.user, login.password) : amqp.credentials.external(),
    clientProperties: { connection_name: `millrace ${role} (${hostname()}, pid ${process.pid})` },
  };
  try {
    const connection = await amqp.connect(url.href, options);
    // Every error is followed by a close event that carries it.
    connection.on('error', ignore).on('close', () => socket.abort());
    if (connection.connection.serverProperties.product === 'LavinMQ') throw new UnsupportedBroker();
    useExactFrames(connection);
    return connection;
  } catch (error) {
    const why: Why = socket.signal.aborted
      ? [`no answer within ${deadlineMs} ms`, NO_ROUTE_FIX]
      : whyNotConnected(url, error, login);
    socket.abort();
    throw failure(url, why);
  } finally {
    deadline.cancel();
  }
}
