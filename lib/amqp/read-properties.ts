// Reads a content header's properties into the shapes that amqplib gives them, except for what amqplib would alter: an
// integer or a timestamp that a double cannot hold is a bigint, and a string that is not UTF-8 is a binary string.
// The field types are RabbitMQ's: https://www.rabbitmq.com/amqp-0-9-1-errata#section_3
import type { MessageProperties } from 'amqplib';
import { compact } from '../compact.ts';
import type { Table } from './headers.ts';
import { readString } from './strings.ts';

/** A table or an array that is being read. */
interface Container {
  members: Table | unknown[];
  end: number;
  /** Its name in its parent, if that is a table. */
  key: string;
  parent: Container | undefined;
}

function add({ members }: Container, key: string, value: unknown): void {
  if (Array.isArray(members)) members.push(value);
  else if (key !== '__proto__') members[key] = value;
  else Object.defineProperty(members, key, { value, enumerable: true, writable: true, configurable: true });
}

class Reader {
  readonly #bytes: Buffer;
  #at: number;
  #tableEnd = 0;
  /** The table from its first byte array on. */
  #copy: Buffer | undefined;

  constructor(bytes: Buffer, at: number) {
    this.#bytes = bytes;
    this.#at = at;
  }

  octet(): number {
    return this.#bytes.readUInt8(this.#take(1));
  }

  shortString(): string {
    return readString(this.#bytes, this.#take(this.octet()), this.#at);
  }

  int64(signed: boolean): number | bigint {
    const at = this.#take(8);
    const high = signed ? this.#bytes.readInt32BE(at) : this.#bytes.readUInt32BE(at);
    const low = this.#bytes.readUInt32BE(at + 4);
    const number = high * 2 ** 32 + low;
    return Number.isSafeInteger(number) ? number : (BigInt(high) << 32n) + BigInt(low);
  }

  /** Without recursion, since a frame has room for tens of thousands of levels. */
  table(): Table {
    const table: Table = {};
    let open = this.#open(table, '', undefined);
    this.#tableEnd = open.end;
    for (;;) {
      const { members, end, parent } = open;
      if (this.#at < end) {
        const key = Array.isArray(members) ? '' : this.shortString();
        const type = String.fromCharCode(this.octet());
        if (type === 'F' || type === 'A') open = this.#open(type === 'F' ? {} : [], key, open);
        else add(open, key, this.#scalar(type));
      } else if (parent) {
        // A "!" key would otherwise be taken to name a type.
        add(parent, open.key, Object.hasOwn(members, '!') ? { '!': 'table', value: members } : members);
        open = parent;
      } else return table;
    }
  }

  #open(members: Container['members'], key: string, parent: Container | undefined): Container {
    return { members, end: this.#uint32() + this.#at, key, parent };
  }

  #scalar(type: string): unknown {
    const bytes = this.#bytes;
    switch (type) {
      case 'S':
        return readString(bytes, this.#take(this.#uint32()), this.#at);
      // RabbitMQ has no unsigned integer of this width.
      case 'l':
      case 'L':
        return this.int64(true);
      case 'I':
        return bytes.readInt32BE(this.#take(4));
      case 'i':
        return this.#uint32();
      case 's':
        return bytes.readInt16BE(this.#take(2));
      case 'u':
        return bytes.readUInt16BE(this.#take(2));
      case 'b':
        return bytes.readInt8(this.#take(1));
      case 'B':
        return this.octet();
      case 't':
        return this.octet() !== 0;
      case 'd':
        return bytes.readDoubleBE(this.#take(8));
      case 'f':
        return bytes.readFloatBE(this.#take(4));
      case 'T':
        return { '!': 'timestamp', value: this.int64(false) };
      case 'D':
        return { '!': 'decimal', value: { places: this.octet(), digits: this.#uint32() } };
      case 'x':
        return this.#byteArray();
      case 'V':
        return null;
      default:
        throw new TypeError(`A header has the unknown type ${JSON.stringify(type)}`);
    }
  }

  /** A view of the frame would keep the socket's whole read in memory, and a copy of each value would cost far more than one. */
  #byteArray(): Buffer {
    const start = this.#take(this.#uint32());
    this.#copy ??= compact(this.#bytes.subarray(start, this.#tableEnd));
    const offset = this.#tableEnd - this.#copy.length;
    return this.#copy.subarray(start - offset, this.#at - offset);
  }

  #uint32(): number {
    return this.#bytes.readUInt32BE(this.#take(4));
  }

  /** Moves past so many bytes, and returns where they start. */
  #take(length: number): number {
    this.#at += length;
    return this.#at - length;
  }
}

/** `at` is where the flags are, which say which properties follow. */
export function readProperties(bytes: Buffer, at: number): MessageProperties {
  const flags = bytes.readUInt16BE(at);
  const reader = new Reader(bytes, at + 2);
  return {
    contentType: flags & 0x8000 ? reader.shortString() : undefined,
    contentEncoding: flags & 0x4000 ? reader.shortString() : undefined,
    headers: flags & 0x2000 ? reader.table() : undefined,
    deliveryMode: flags & 0x1000 ? reader.octet() : undefined,
    priority: flags & 0x800 ? reader.octet() : undefined,
    correlationId: flags & 0x400 ? reader.shortString() : undefined,
    replyTo: flags & 0x200 ? reader.shortString() : undefined,
    expiration: flags & 0x100 ? reader.shortString() : undefined,
    messageId: flags & 0x80 ? reader.shortString() : undefined,
    timestamp: flags & 0x40 ? reader.int64(false) : undefined,
    type: flags & 0x20 ? reader.shortString() : undefined,
    userId: flags & 0x10 ? reader.shortString() : undefined,
    appId: flags & 0x8 ? reader.shortString() : undefined,
    clusterId: flags & 0x4 ? reader.shortString() : undefined,
  };
}
