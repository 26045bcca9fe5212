// Calls the management API, on whichever of its URLs answers.

import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import https from 'node:https';
import { unescape as percentDecode } from 'node:querystring';
import * as z from 'zod';
import type { Clock } from '../clock.ts';
import { codeOf, describe } from '../errors.ts';
import { http } from '../net/http.ts';
import { whyTlsFailed } from '../net/tls-errors.ts';
import type { RabbitmqConfig } from './config.ts';
import type { Tls } from './connect.ts';
import { allFailed, BrokerError, NO_ROUTE_FIX, type Why, whyNotConnected } from './errors.ts';

const DEADLINE_MS = 4000;
const MAX_ANSWER_MIB = 8;
const CHECK_URL = "Check that management_url has the management plugin's scheme, port (usually 15672) and path prefix";

/** An answer that is of no use, as opposed to no answer. */
class Refusal extends Error {
  readonly why: Why;

  constructor(why: Why) {
    super(why.join('. '));
    this.why = why;
  }
}

export interface Call {
  method: 'GET' | 'PUT' | 'DELETE';
  path: string;
  body?: object;
  deadlineMs?: number;
}

interface Answer {
  status: number;
  body: unknown;
}

/** The API writes an empty table as an empty list. */
export const table = z.preprocess((value) => (Array.isArray(value) ? {} : value), z.record(z.string(), z.unknown()));

/** For the broker's regular expressions. */
export const literally = (name: string) => name.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');

export const managementOf = ({ management_url: urls, url, tls }: RabbitmqConfig, clock: Clock) =>
  urls && new Management(urls, url[0] ?? '', tls, clock);

const health = z.object({ status: z.enum(['ok', 'failed']) });

/** Undefined if the API will not say. Unlike the list of nodes, this is open to a user with only the management tag. */
export const hasAlarm = (api: Management): Promise<boolean | undefined> =>
  api.get('/health/checks/alarms', health).then(
    ({ status }) => status === 'failed',
    () => undefined,
  );

export class Management {
  readonly vhost: string;
  readonly clock: Clock;
  readonly #amqpUrl: URL;
  readonly #tls: Tls;
  /** The one that answered last comes first. */
  #urls: URL[];

  constructor(urls: readonly string[], amqpUrl: string, tls: Tls, clock: Clock) {
    this.clock = clock;
    this.#urls = urls.map((url) => new URL(url));
    this.#amqpUrl = new URL(amqpUrl);
    this.#tls = tls;
    this.vhost = percentDecode(this.#amqpUrl.pathname.slice(1)) || '/';
  }

  /** The path of this virtual host's things of one kind, such as `queues`, or of the one that is named. */
  path(kind: string, ...names: string[]): string {
    return `/${kind}/${[this.vhost, ...names].map(encodeURIComponent).join('/')}`;
  }

  /** `path` is what follows `/api`. An answer of the right shape is taken whatever its status. */
  get<T>(path: string, shape: z.ZodType<T>): Promise<T> {
    return this.#ask({ method: 'GET', path }, ({ status, body }) => {
      const answer = shape.safeParse(body);
      if (!answer.success) throw new Refusal(whyRefused(status, body, this.vhost));
      return answer.data;
    });
  }

  /** For a call that is safe to repeat. Any answer is returned; `refusal` explains one that the caller cannot. */
  send(call: Call): Promise<Answer & { refusal: string }> {
    return this.#ask(call, (answer) => ({
      ...answer,
      refusal: whyRefused(answer.status, answer.body, this.vhost).join('. '),
    }));
  }

  async #ask<T>(call: Call, read: (answer: Answer) => T): Promise<T> {
    const urls = this.#urls;
    const end = this.clock.monotonic() + (call.deadlineMs ?? DEADLINE_MS);
    const problems: BrokerError[] = [];
    for (const [index, url] of urls.entries()) {
      // A silent node must leave time for those after it.
      const ms = Math.max(1, Math.round((end - this.clock.monotonic()) / (urls.length - index)));
      try {
        const answer = read(await this.clock.deadline(ms, (expired) => this.#request(url, call, expired)));
        this.#urls = [url, ...urls.filter((other) => other !== url)];
        return answer;
      } catch (error) {
        const address = `${url.hostname}:${url.port || (url.protocol === 'https:' ? 443 : 80)}`;
        const [cause, fix] = whyFailed(url, error);
        problems.push(
          new BrokerError(
            'connection_failed',
            `Cannot read RabbitMQ's management API at ${address}: ${cause}.`,
            `${fix}.`,
          ),
        );
      }
    }
    throw allFailed(problems);
  }

  async #request(url: URL, { method, path, body }: Call, signal: AbortSignal): Promise<Answer> {
    const login = [url, this.#amqpUrl].find(({ username, password }) => username || password);
    const secure = url.protocol === 'https:';
    const request = (secure ? https : http).request(url.origin, {
      ...(secure && this.#tls),
      method,
      path: `${url.pathname.replace(/\/+$/, '').replace(/\/api$/, '')}/api${path}`,
      // With no login in its URL, an AMQP client is the guest.
      auth: login ? `${percentDecode(login.username)}:${percentDecode(login.password)}` : 'guest:guest',
      headers: { accept: 'application/json', ...(body && { 'content-type': 'application/json' }) },
      // A kept connection may have died while the function was frozen between runs.
      agent: false,
      signal,
    });
    // A later error also ends the response, which is where it is noticed.
    request.on('error', () => {}).end(body && JSON.stringify(body));
    const [response] = (await once(request, 'response')) as [IncomingMessage];
    return { status: response.statusCode ?? 0, body: await readJson(response) };
  }
}

async function readJson(response: AsyncIterable<Buffer>): Promise<unknown> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of response) {
    bytes += chunk.length;
    if (bytes > MAX_ANSWER_MIB * 2 ** 20) throw new Refusal([`its answer is over ${MAX_ANSWER_MIB} MiB`, CHECK_URL]);
    chunks.push(chunk);
  }
  try {
    return JSON.parse(Buffer.concat(chunks).toString());
  } catch {
    return undefined;
  }
}

/** Quotes nothing from the answer, since a proxy's error page may repeat the request's headers. */
function whyRefused(status: number, body: unknown, vhost: string): Why {
  const reason = typeof body === 'object' && body !== null && 'reason' in body ? String(body.reason) : '';
  if (status === 401 || status === 403) {
    if (/management user/i.test(reason)) {
      return ['the user lacks the management tag', 'Add it with `rabbitmqctl set_user_tags USER management`'];
    }
    if (/virtual host/i.test(reason)) {
      return [`the user may not use the virtual host "${vhost}"`, 'Grant it permissions there'];
    }
    return [
      `it refuses the login (${status})`,
      'Check the user and password in management_url, or in url if that has none',
    ];
  }
  if (status === 404 && reason) {
    return [`it knows no virtual host "${vhost}"`, 'Check the end of url, and any path prefix in management_url'];
  }
  if (status >= 300 && status < 400) {
    return [`it redirects (${status}), and the login is not sent on`, 'Put the final address in management_url'];
  }
  if (status >= 500)
    return [`it answers with status ${status}`, 'See the log of the broker, or of any proxy before it'];
  return [`its answer (status ${status}) is not that of a management API`, CHECK_URL];
}

function whyFailed(url: URL, error: unknown): Why {
  if (error instanceof Refusal) return error.why;
  if (codeOf(error) === 'timeout') return ['no answer in time', NO_ROUTE_FIX];
  const code = String(codeOf(error));
  // These have the same causes and fixes as on an AMQP connection.
  if (whyTlsFailed(error) || /REFUSED|ENOTFOUND|EAI_AGAIN|UNREACH/.test(code)) return whyNotConnected(url, error);
  return [code === 'EPROTO' ? 'the TLS handshake failed' : describe(error).trim(), CHECK_URL];
}
