// Calls a transform with one message, and checks what it returns.
import { basename } from 'node:path';
import { inspect } from 'node:util';
import type { Decodable } from '../decode/format.ts';
import { MAX_BODY_BYTES } from '../decode/limits.ts';
import type { Format } from '../decode/value.ts';
import { whereIn, withFix } from './evaluate.ts';
import { nameOutputs, type Unnamed } from './ids.ts';
import { checkOutputKeys, checkStrayKeys } from './keys.ts';
import { withBigInts } from './numbers.ts';
import { kindOf, toJson } from './output-json.ts';
import type { Input, Result, Spec } from './protocol.ts';
import { invalid, Refused } from './refused.ts';
import type { TransformMessage } from './types.ts';

export const MAX_OUTPUTS = 50_000;
export const MAX_TOTAL_BYTES = 20_000_000;
/** The worker parses outputs' headers, where an object of two characters becomes 64 bytes. */
const MAX_HEADER_OBJECTS = 1_000_000;
/** AMQP's, for an id, a routing key and a content type. */
const MAX_SHORT_TEXT_BYTES = 255;

export interface Loaded {
  spec: Spec;
  transform(message: unknown): unknown;
  format: Format<Decodable>;
}

export const sizeOf = ({ body, headers, orderingKey }: Unnamed): number =>
  Buffer.byteLength(body ?? '') + (headers?.length ?? 0) + (orderingKey?.length ?? 0);

/** Arrays too. A regular expression would run out of stack on a long string. */
function objectsIn(json: string): number {
  let count = 0;
  for (let at = 0, isInString = false; at < json.length; at++) {
    const character = json[at];
    if (character === '\\') at++;
    else if (character === '"') isInString = !isInString;
    else if (!isInString && (character === '{' || character === '[')) count++;
  }
  return count;
}

/** Headers that equal those of the output before are parsed only once. */
function checkHeaderObjects(outputs: readonly Unnamed[]): void {
  let objects = 0;
  for (const [place, { headers }] of outputs.entries()) {
    if (headers === outputs[place - 1]?.headers) continue;
    objects += objectsIn(headers ?? '');
    if (objects <= MAX_HEADER_OBJECTS) continue;
    throw new Refused('too_large', `The outputs' headers hold more than ${MAX_HEADER_OBJECTS} objects and arrays.`);
  }
}

/** Never throws. */
export function call({ spec, transform, format }: Loaded, input: Input): Result {
  const given = new Given(input, format);
  try {
    const returned = transform(given.message);
    const list: unknown[] = Array.isArray(returned) ? returned : [returned];
    if (list.length > MAX_OUTPUTS) {
      throw new Refused('too_large', `The transform returned ${list.length} outputs, and the most is ${MAX_OUTPUTS}.`);
    }
    const outputs: Unnamed[] = [];
    let total = 0;
    for (const each of list) {
      const output = each === null ? undefined : given.check(each, spec);
      if (!output || output.to?.length === 0) continue;
      const bytes = sizeOf(output);
      total += bytes;
      if (bytes > MAX_BODY_BYTES || total > MAX_TOTAL_BYTES) {
        const limits = `${MAX_BODY_BYTES} bytes in one, or ${MAX_TOTAL_BYTES} in all`;
        throw new Refused('too_large', `The transform returned outputs of more than ${limits}.`);
      }
      outputs.push(output);
    }
    if (total > MAX_HEADER_OBJECTS) checkHeaderObjects(outputs);
    checkStrayKeys(given.message, list, input);
    return nameOutputs(outputs, input.id);
  } catch (error) {
    const where = whereIn(error) ?? basename(spec.file);
    const isOurs = error instanceof Refused;
    const text =
      error instanceof Error ? `${isOurs ? '' : `${error.name}: `}${withFix(error)}` : `Threw ${inspect(error)}`;
    return {
      reason: isOurs ? error.reason : 'transform_error',
      detail: `${where}: ${text.slice(0, 2000)}`,
      stack: where,
    };
  }
}

type Writable<T> = { -readonly [Key in keyof T]: T[Key] };

const UNREAD = Symbol('unread');
const GIVEN = Symbol('given');

/** A message as the transform sees it. What the transform does to it is the default for its outputs. */
class Given {
  /**
   * All messages share this accessor. V8 puts each new one in its old generation, from where it would keep the message
   * and its value alive until the whole heap is collected.
   */
  static readonly #VALUE: PropertyDescriptor & ThisType<{ [GIVEN](): Given }> = {
    enumerable: true,
    configurable: true,
    get() {
      return this[GIVEN]().#read();
    },
    set(value) {
      this[GIVEN]().#value = value;
      this[GIVEN]().#isValueSet = true;
    },
  };

  readonly message: TransformMessage<unknown>;
  readonly #input: Input;
  readonly #format: Format<Decodable>;
  #value: unknown = UNREAD;
  #isValueSet = false;

  constructor(input: Input, format: Format<Decodable>) {
    this.#input = input;
    this.#format = format;
    // An own property, since a spread that left it behind would send the body with all that was deleted from the value.
    const message = Object.defineProperty({} as Writable<TransformMessage<unknown>>, 'value', Given.#VALUE);
    message.body = input.body;
    message.id = input.id;
    message.queue = input.queue;
    message.exchange = input.exchange;
    message.routingKey = input.routingKey;
    message.contentType = input.contentType;
    message.headers = { ...input.headers };
    message.publishedAt = input.publishedAt;
    // A function, so that code which copies, freezes or wraps all that a message holds stops there.
    this.message = Object.defineProperty(message, GIVEN, { value: () => this, configurable: true });
  }

  #read(): unknown {
    if (this.#value !== UNREAD) return this.#value;
    const decoded = this.#format.decode(this.#input);
    if ('error' in decoded.body) throw new Refused('undecodable', decoded.body.error);
    this.#value = decoded.hasSpecialNumber ? withBigInts(decoded.body.value) : decoded.body.value;
    return this.#value;
  }

  check(returned: unknown, { sinks, ordered }: Spec): Unnamed {
    if (returned === undefined)
      throw invalid('undefined. Return an output, a list of them, or null to drop the message');
    if (returned instanceof Promise) throw invalid('a promise. It must not be asynchronous');
    if (typeof returned !== 'object' || returned === null || Array.isArray(returned)) {
      throw invalid(`${Array.isArray(returned) ? 'a list in a list' : `a ${typeof returned}`} in place of an output`);
    }
    if (Symbol.iterator in returned || Symbol.asyncIterator in returned) {
      throw invalid(`${kindOf(returned)} in place of an output. Return several outputs as an array`);
    }
    const output = returned as Record<string, unknown>;
    checkOutputKeys(output, this.#input);
    const body = this.#bodyOf(output);
    if (output.delete !== undefined && typeof output.delete !== 'boolean') throw invalid('a delete that is no boolean');
    const { orderingKey } = output;
    if (orderingKey !== undefined && typeof orderingKey !== 'string') throw invalid('an orderingKey that is not text');
    if (orderingKey !== undefined && !ordered) {
      throw invalid(
        'an orderingKey, but this pipeline keeps no order. Read a stream, or give the topic an ordering_key',
      );
    }

    const isValue = typeof body === 'object' && !(body instanceof Uint8Array);
    // A spread of the message carries its content type, which is not a choice.
    const isSpread = 'queue' in output && output.contentType === this.#input.contentType;
    const contentType = isSpread ? undefined : shortText(output.contentType, 'contentType');
    const routingKey = output.routingKey ?? this.message.routingKey;
    return {
      id: this.#idOf(output.id === undefined ? this.message.id : output.id),
      body: isValue ? body.json : body,
      to: checkSinks(output.to, sinks),
      headers: this.#headersOf(output.headers === undefined ? this.message.headers : output.headers),
      // The message's own may be longer, as the base64 of a binary key.
      routingKey: routingKey === this.#input.routingKey ? routingKey : (shortText(routingKey, 'routingKey') ?? ''),
      contentType: contentType ?? (isValue ? 'application/json' : undefined),
      isDelete: output.delete === true,
      orderingKey: orderingKey && wellFormed(orderingKey, 'orderingKey'),
    };
  }

  /** A spread of the message has both a value and a body, and the one that was replaced is the one that is meant. */
  #bodyOf(output: Record<string, unknown>): { json: string } | string | Uint8Array {
    const { body } = output;
    const hasNewBody = body !== undefined && body !== this.#input.body;
    const value = Object.is(output, this.message) && hasNewBody && !this.#isValueSet ? undefined : output.value;
    if (value !== undefined && hasNewBody && (value !== this.#value || this.#isValueSet)) {
      throw invalid('an output with both a new value and a new body. Give it one');
    }
    if (value !== undefined && !hasNewBody) return { json: toJson(value, 'value') };
    // An undefined value must not let the original body through.
    if (hasNewBody || !('value' in output)) {
      if (typeof body === 'string') return wellFormed(body, 'body');
      if (body instanceof Uint8Array) return body;
      if (body !== undefined) throw invalid('a body that is neither text nor bytes. For JSON, use value');
    }
    throw invalid('an output with neither a value nor a body. Return { value: … }');
  }

  /** The message's own id, as in a spread of it, is not a choice. */
  #idOf(id: unknown): string | undefined {
    if (id === this.#input.id) return undefined;
    if (id === '') throw invalid('an empty id');
    return shortText(typeof id === 'bigint' || Number.isSafeInteger(id) ? String(id) : id, 'id');
  }

  #headersOf(headers: unknown): string | undefined {
    const isPlain = [Object.prototype, null].includes(Object.getPrototypeOf(headers ?? {}));
    if (!isPlain || typeof Object(headers).toJSON === 'function') throw invalid('headers that are not a plain object');
    if (!this.#input.headers && Object.keys(headers ?? {}).length === 0) return undefined;
    return toJson(headers ?? {}, 'headers');
  }
}

function shortText(text: unknown, key: string): string | undefined {
  if (text === undefined) return undefined;
  if (typeof text === 'string' && Buffer.byteLength(text) <= MAX_SHORT_TEXT_BYTES) return wellFormed(text, key);
  throw invalid(`an output whose ${key} is not text of at most ${MAX_SHORT_TEXT_BYTES} bytes`);
}

/** UTF-8 has no form for half of a surrogate pair, and Node would write U+FFFD in its place. */
function wellFormed(text: string, key: string): string {
  if (text.isWellFormed()) return text;
  throw invalid(`an output whose ${key} has half of a character, as when slice cuts an emoji. Call toWellFormed on it`);
}

function checkSinks(to: unknown, sinks: readonly string[]): string[] | undefined {
  if (to === undefined) return undefined;
  const names: unknown[] = Array.isArray(to) ? to : [to];
  for (const name of names) {
    if (typeof name === 'string' && sinks.includes(name)) continue;
    throw invalid(`an output to ${inspect(name, { maxStringLength: 200 })}, but the sinks are ${sinks.join(', ')}`);
  }
  return sinks.filter((name) => names.includes(name));
}
