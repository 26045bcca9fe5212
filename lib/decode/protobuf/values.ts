// A message as values like those of Protobuf's JSON, but with field names as written and integers as numbers.
// https://protobuf.dev/programming-guides/json/
import protobuf from 'protobufjs';
import { MAX_VALUES, TOO_MANY, Unreadable } from '../limits.ts';
import { fromBytes, fromFloat, fromFloat32, fromInteger } from '../scalars.ts';
import { ExactNumber, type Fields, UNREAD_BYTES, type Value } from '../value.ts';
import { nameOf } from './names.ts';
import type { FieldPlan, MessagePlan } from './plan.ts';
import { refuse, Survey } from './survey.ts';
import { WELL_KNOWN } from './well-known.ts';

const { MapField, Reader, types, util } = protobuf;
const ANY = 'google.protobuf.Any';

type Raw = Record<string, unknown>;

/** The decoding of one body. */
export class Reading {
  values = 0;
  hasSpecialNumber = false;
  readonly #plans: ReadonlyMap<string, MessagePlan>;
  readonly #survey = new Survey();

  constructor(plans: ReadonlyMap<string, MessagePlan>) {
    this.#plans = plans;
  }

  /** Throws `Unreadable`. */
  read(plan: MessagePlan, bytes: Uint8Array, depth = 0): Value {
    let raw: Raw;
    try {
      this.#survey.message(plan, Reader.create(bytes), depth);
      raw = plan.type.decode(bytes) as unknown as Raw;
    } catch (error) {
      if (error instanceof Unreadable) throw error;
      refuse({ error: `The body ${depth > 0 ? 'has an Any that ' : ''}is not a valid ${plan.name}.` });
    }
    return this.#message(plan, raw, depth);
  }

  #message(plan: MessagePlan, raw: Raw, depth: number): Value {
    if (plan.name === ANY) return this.#any(String(raw.type_url), raw.value as Uint8Array, depth);
    const fields: Fields = {};
    for (const each of plan.fields) {
      const member = Object.hasOwn(raw, each.field.name) ? raw[each.field.name] : each.unsent;
      if (member !== undefined) fields[each.key] = this.#field(each, member, depth + 1);
      else if (each.required) refuse({ error: `The body lacks ${nameOf(each.field)}, which is required.` });
    }
    if (this.values > MAX_VALUES) refuse(TOO_MANY);
    const rewrite = WELL_KNOWN.get(plan.name);
    return rewrite ? rewrite(fields) : fields;
  }

  #field(plan: FieldPlan, raw: unknown, depth: number): Value {
    const { field } = plan;
    if (!field.repeated && !field.map) return this.#single(plan, raw, depth);
    this.values++;
    if (!(field instanceof MapField)) return (raw as unknown[]).map((each) => this.#single(plan, each, depth));
    const entries = Object.entries(raw as Raw).map(([key, each]) => [
      mapKey(field, key),
      this.#single(plan, each, depth),
    ]);
    const map: Fields = Object.fromEntries(entries);
    // A 64-bit key of 0 that is once sent and once left out. The library keeps both, and not which came last.
    if (Object.keys(map).length < entries.length) refuse({ error: `The body has one key twice in ${nameOf(field)}.` });
    return map;
  }

  #single({ field, message, names }: FieldPlan, raw: unknown, depth: number): Value {
    this.values++;
    if (message) return this.#message(message, raw as Raw, depth);
    if (names) {
      this.hasSpecialNumber = true;
      const named = names.get(Number(raw));
      // A producer with a newer schema may send a value that has no name here.
      return named === undefined ? Number(raw) : named;
    }
    if (field.bytes) return fromBytes(raw as Uint8Array);
    if (field.type === 'float') return fromFloat32(Math.fround(Number(raw)));
    if (field.type === 'double') return fromFloat(Number(raw));
    if (!field.long) return raw as Value;
    const integer = fromInteger(String(raw));
    this.hasSpecialNumber ||= integer instanceof ExactNumber;
    return integer;
  }

  #any(url: string, bytes: Uint8Array, depth: number): Value {
    if (url === '' && bytes.length === 0) return {};
    const plan = this.#plans.get(url.slice(url.lastIndexOf('/') + 1));
    if (!plan) return { '@type': url, [UNREAD_BYTES]: fromBytes(bytes) };
    const value = this.read(plan, bytes, depth + 1);
    return { '@type': url, ...(plan.name === ANY || WELL_KNOWN.has(plan.name) ? { value } : (value as Fields)) };
  }
}

/** The library keeps a 64-bit key as its eight bytes. */
function mapKey({ keyType }: protobuf.MapField, key: string): string {
  return keyType in types.long && key.length === 8 ? String(util.longFromHash(key, !/^s|^int/.test(keyType))) : key;
}
