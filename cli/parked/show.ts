import { isUtf8 } from 'node:buffer';
import { UserError } from '../../lib/errors.ts';
import type { ParkedMessage } from '../../lib/sources/parked.ts';
import { toEnvelope } from '../../terminal/envelopes.ts';
import { printable } from '../../terminal/terminal.ts';
import { cut, messages, print, write } from './output.ts';
import { fail, inScope, type ParkedOptions, type Scope } from './scope.ts';

export interface ShowOptions extends ParkedOptions {
  limit?: number | undefined;
  raw?: boolean | undefined;
  envelopes?: boolean | undefined;
}

const DEFAULT_LIMIT = 10;
const TERMINAL_CHARACTERS = 2000;
const MAX_UTF8_BYTES = 4;

function metadata(pipeline: string, { message, reason, detail, sinks, parkedAt }: ParkedMessage) {
  return {
    id: message.id,
    pipeline,
    queue: message.queue,
    reason,
    detail: detail ?? null,
    sinks: sinks ?? null,
    parked_at: parkedAt ?? null,
    published_at: message.publishedAt === undefined ? null : new Date(message.publishedAt).toISOString(),
    exchange: message.exchange,
    routing_key: message.routingKey,
    content_type: message.contentType ?? null,
    content_encoding: message.contentEncoding ?? null,
    headers: message.headers ?? null,
    bytes: message.body.length,
  };
}

function toJson(pipeline: string, parked: ParkedMessage): string {
  const { body } = parked.message;
  const encoding = isUtf8(body) ? 'utf8' : 'base64';
  return JSON.stringify({ ...metadata(pipeline, parked), body_encoding: encoding, body: body.toString(encoding) });
}

function toText(pipeline: string, parked: ParkedMessage): string {
  const most = process.stdout.isTTY ? TERMINAL_CHARACTERS : Number.POSITIVE_INFINITY;
  const { body } = parked.message;
  const binary = !isUtf8(body);
  const text = body.subarray(0, (most + 1) * MAX_UTF8_BYTES).toString(binary ? 'base64' : 'utf8');
  const { sinks: _sinks, ...fields } = metadata(pipeline, parked);
  const lines = Object.entries({
    ...fields,
    lacking: parked.sinks?.join() ?? 'all',
    [binary ? 'body (base64)' : 'body']: text,
  })
    .filter(([, value]) => value !== null && value !== '')
    .map(
      ([name, value]) =>
        name.padEnd(18) + printable(cut(typeof value === 'string' ? value : JSON.stringify(value), most)),
    );
  if (text.length > most) lines.push('The body is cut short here. --raw and --json give all of it.');
  return `${lines.join('\n')}\n`;
}

/** Returns how many match. It scans past the limit, to count the rest, and since stopping early can reorder the queue. */
async function each(scope: Scope, limit: number, show: (pipeline: string, parked: ParkedMessage) => void) {
  let matched = 0;
  for (const place of scope.places) {
    const pick = (parked: ParkedMessage) => {
      if (matched++ < limit) show(place.pipeline, parked);
      return true;
    };
    // A bar would be drawn between the messages.
    await scope.scan(place, { action: 'peek', pick }, Boolean(process.stdout.isTTY));
  }
  return matched;
}

async function showRaw(scope: Scope, limit = Number.POSITIVE_INFINITY): Promise<void> {
  let body: Buffer | undefined;
  let differ = false;
  const matched = await each(scope, limit, (_, { message }) => {
    body ??= message.body;
    differ ||= !body.equals(message.body);
  });
  if (!body) return fail('No parked message matches, so there is no body to write. `millrace parked show` gives ids.');
  if (differ)
    return fail(`--raw writes one body, but ${messages(matched)} match. Give an id, or --limit 1 for the first.`);
  if (process.stdout.isTTY && (!isUtf8(body) || /[^\P{Cc}\n\t]/u.test(body.toString()))) {
    return fail('This body has bytes that a terminal would act on. Redirect the output to a file.');
  }
  write(body);
}

export function showParked(id: string | undefined, options: ShowOptions): Promise<void> {
  if (id !== undefined && options.id !== undefined && id !== options.id) {
    throw new UserError('Two ids were given. Give one, either as the argument or with --id.');
  }
  return inScope({ ...options, id: id ?? options.id }, async (scope) => {
    if (options.raw) return showRaw(scope, options.limit);
    if (options.envelopes) {
      const show = (pipeline: string, { message }: ParkedMessage) => print(toEnvelope({ ...message, pipeline }));
      const matched = await each(scope, options.limit ?? Number.POSITIVE_INFINITY, show);
      return matched === 0 && scope.options.id !== undefined ? scope.foundNothing() : undefined;
    }
    const limit = options.limit ?? DEFAULT_LIMIT;
    let shown = 0;
    // Written a message at a time, so that the bodies are never all in memory.
    if (options.json) write('{"messages":[');
    const matched = await each(scope, limit, (pipeline, parked) => {
      if (options.json) write(`${shown++ > 0 ? ',' : ''}\n${toJson(pipeline, parked)}`);
      else print(toText(pipeline, parked));
    });
    // A count of what could be read would look like the total.
    const whole = scope.errors.length === 0;
    if (options.json) print(`\n],"matched":${whole ? matched : null},"errors":${JSON.stringify(scope.errors)}}`);
    else if (matched > limit)
      print(`Showed ${whole ? `${limit} of ${messages(matched)}` : messages(limit)}. Raise --limit for more.`);
    if (matched === 0) scope.foundNothing();
  });
}
