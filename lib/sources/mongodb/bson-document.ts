// Reads BSON as it is stored. The driver's own reader moves numeric keys to the front, rewrites a document that has
// `$ref` and `$id`, drops a date beyond JavaScript's range, and cannot write back a `_bsontype` key. That would alter
// a payload, and leave an `_id` matching nothing. So documents become Maps, and only scalars are left to the driver.
import { isUtf8 } from 'node:buffer';
import type { BSON } from 'mongodb';
import { compact } from '../../compact.ts';
import { driver } from './driver.ts';
import { jsonText } from './json.ts';

type Element = BSON.OnDemand['BSONElement'];

const [DOUBLE, STRING, DOCUMENT, ARRAY, OBJECT_ID, BOOLEAN, DATE, NULL] = [1, 2, 3, 4, 7, 8, 9, 10];
const [BINARY, INT32, INT64] = [5, 16, 18];
/** `undefined` and DBPointer, which the driver reads as other types. */
const OBSOLETE = [6, 12];

const NOT_UTF8 = 'The document has a string that is not UTF-8. Store bytes as binary.';
const REPEATED = 'The document has the same key twice in one object.';
const MALFORMED = 'The document has a value that cannot be decoded, such as a regular expression with an unknown flag.';

/** A field is decoded each time that it is asked for, and is not kept. Nothing here throws. */
export class BsonDocument {
  /** Why some part of what has been read so far is missing. */
  loss: string | undefined;
  /** Some value read so far would not equal the stored one if it were sent back. */
  inexact = false;
  readonly #raw: Buffer;
  readonly #fields: Map<string, Element>;

  constructor(raw: Uint8Array) {
    this.#raw = Buffer.from(raw.buffer, raw.byteOffset, raw.length);
    this.#fields = this.#attempt(() => this.#members(0, (element) => element)) ?? new Map();
  }

  get size(): number {
    return this.#raw.length;
  }

  names(): Iterable<string> {
    return this.#fields.keys();
  }

  /** The field's type and bytes, which tell any two values apart. */
  fingerprint(name: string): string {
    const [type, , , at = 0, length = 0] = this.#fields.get(name) ?? [];
    return `${type} ${this.#raw.toString('latin1', at, at + length)}`;
  }

  /** Undefined if there is no such field, and null if it cannot be decoded. */
  get(name: string): unknown {
    const element = this.#fields.get(name);
    return element && (this.#attempt(() => this.#value(element)) ?? null);
  }

  /** Undefined unless it is an object or an array. It builds no tree, which would take ten times the document's size. */
  json(name: string): string | undefined {
    const element = this.#fields.get(name);
    if (element?.[0] !== DOCUMENT && element?.[0] !== ARRAY) return undefined;
    return this.#attempt(() => this.#json(element)) ?? 'null';
  }

  #json(element: Element): string {
    const [type, , , at] = element;
    if (type === ARRAY) return `[${Array.from(this.#elements(at), (each) => this.#json(each)).join()}]`;
    if (type !== DOCUMENT) return jsonText(this.#value(element));
    const members = this.#members(at, (each, key) => `${JSON.stringify(key)}:${this.#json(each)}`);
    return `{${[...members.values()].join()}}`;
  }

  #elements(start: number): Iterable<Element> {
    return driver().BSON.onDemand.parseToElements(this.#raw, start);
  }

  #members<Member>(start: number, read: (element: Element, key: string) => Member): Map<string, Member> {
    const members = new Map<string, Member>();
    for (const element of this.#elements(start)) {
      const key = this.#text(element[1], element[1] + element[2]);
      if (members.has(key)) this.#differs(REPEATED);
      else members.set(key, read(element, key));
    }
    return members;
  }

  #value([type, , , at, length]: Element): unknown {
    const raw = this.#raw;
    if (type === STRING) return this.#text(at + 4, at + length - 1);
    if (type === DOCUMENT) return this.#members(at, (each) => this.#value(each));
    if (type === ARRAY) return Array.from(this.#elements(at), (each) => this.#value(each));
    if (type === OBJECT_ID) return new (driver().ObjectId)(raw.subarray(at, at + length));
    // Plain bytes, and a copy, since a view would keep the server's whole reply in memory.
    if (type === BINARY && raw[at + 4] === 0) return new (driver().Binary)(compact(raw.subarray(at + 5, at + length)));
    if (type === DOUBLE) return raw.readDoubleLE(at);
    if (type === INT32) return raw.readInt32LE(at);
    if (type === INT64) return raw.readBigInt64LE(at);
    if (type === BOOLEAN) return raw[at] === 1;
    if (type === NULL) return null;
    if (type === DATE) return this.#date(raw.readBigInt64LE(at));
    if (OBSOLETE.includes(type)) this.#differs();
    return this.#attempt(() => this.#other(type, raw.subarray(at, at + length))) ?? null;
  }

  #text(from: number, to: number): string {
    const text = this.#raw.toString('utf8', from, to);
    if (text.includes('\ufffd') && !isUtf8(this.#raw.subarray(from, to))) this.#differs(NOT_UTF8);
    return text;
  }

  #date(ms: bigint): unknown {
    const date = new Date(Number(ms));
    if (!Number.isNaN(date.getTime())) return date;
    this.#differs();
    return new Map([['$date', new Map([['$numberLong', `${ms}`]])]]);
  }

  /** Wraps a rare type in a document of its own, for the driver to read. */
  #other(type: number, value: Buffer): unknown {
    const alone = Buffer.concat([Buffer.of(0, 0, 0, 0, type, 0), value, Buffer.of(0)]);
    alone.writeInt32LE(alone.length);
    // JavaScript cannot compile every regular expression that MongoDB can store.
    const read = driver().BSON.deserialize(compact(alone), { bsonRegExp: true })[''];
    // Code with a scope can hold a value that the driver reads but cannot write as JSON. Find that out here.
    jsonText(read);
    return read;
  }

  #attempt<Value>(read: () => Value): Value | undefined {
    try {
      return read();
    } catch {
      this.#differs(MALFORMED);
      return undefined;
    }
  }

  #differs(loss?: string): void {
    this.inexact = true;
    this.loss ??= loss;
  }
}
