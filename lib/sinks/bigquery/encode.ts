// Encodes a batch in two passes. The first writes all but the bodies, and so learns every size. The second builds the
// request, and is the only one to copy a body, as bytes.

import { borrow } from '../../google/spare-buffers.ts';
import { contentRoom, fieldBytes, WIRE_SLACK, Wire } from '../../google/wire.ts';
import type { Message } from '../../message.ts';
import type { TimeSlice } from '../../pipeline/time-slice.ts';
import type { Outcome, Refusal, Refused } from '../sink.ts';
import type { FailedColumns } from './error-counts.ts';
import type { RowGaps } from './evolve/gaps.ts';
import type { Layout } from './layout.ts';
import { payloadColumn, planRow, type Row } from './row.ts';
import { writeTyped } from './typed.ts';

// storage.proto wants an AppendRowsRequest to be under 10 MB. The docs allow more, but the lower limit is the safe one.
const MAX_REQUEST_BYTES = 9_999_999;
/** The most that a committed stream's offset takes. */
const OFFSET_BYTES = 13;
const USUAL_METADATA_BYTES = 200;

/** Creates the AppendRowsRequest. A table's first on a connection, or after another table's, also carries the descriptor. */
export type CreateRequest = (first: boolean, offset?: number) => Buffer;

export interface EncodedRows {
  kind: 'rows';
  request: CreateRequest;
  /** How many rows fit only without their headers. */
  trimmed: number;
  /** Some value did not fit, and the table has no column in which to say so. */
  unexplained: boolean;
  /** Undefined if the table has no typed columns. */
  failed: FailedColumns | undefined;
  /** Of the rows with fields that no column took. */
  gaps: ReadonlyMap<Message, RowGaps>;
  /** Whether this row has typed values that it could be stored without. */
  canRetryUntyped(index: number): boolean;
}

export type Encoded = EncodedRows | Extract<Outcome, { kind: 'refused' | 'split' }>;

export function encodeRows(stream: string, layout: Layout, batch: readonly Message[]): Encoded {
  const encoder = new BatchEncoder(stream, layout, batch.length);
  let index = 0;
  for (const message of batch) encoder.add(index++, message);
  return encoder.finish();
}

/** Converting typed values can be slow, so heartbeats and other pipelines get to run between messages. */
export async function encodePaced(
  encoder: BatchEncoder,
  batch: readonly Message[],
  slice: TimeSlice,
): Promise<Encoded> {
  for (const [index, message] of batch.entries()) {
    if (index > 0 && encoder.overfull) return { kind: 'split' };
    while (slice.spent) await slice.spent;
    slice.run(() => encoder.add(index, message));
  }
  return encoder.finish();
}

export class BatchEncoder {
  readonly #stream: string;
  readonly #layout: Layout;
  readonly #refusedBefore: WeakMap<Message, string> | undefined;
  readonly #schemaBytes: number;
  readonly #room: number;
  readonly #rowRoom: number;
  readonly #fields: Wire;
  readonly #rows: Row[] = [];
  readonly #refusals: Refusal[] = [];
  readonly #failed = new Map<Message, ReadonlySet<string>>();
  readonly #gaps = new Map<Message, RowGaps>();
  #bytes = 0;
  #trimmed = 0;

  /** `refusedBefore` has what BigQuery said of the messages that now go without their typed values. */
  constructor(stream: string, layout: Layout, rows: number, refusedBefore?: WeakMap<Message, string>) {
    this.#stream = stream;
    this.#layout = layout;
    this.#refusedBefore = refusedBefore;
    this.#schemaBytes = fieldBytes(fieldBytes(layout.descriptor.length));
    // Any request may turn out to be a first.
    const outside =
      fieldBytes(Buffer.byteLength(stream)) +
      layout.defaults.length +
      (stream.endsWith('/_default') ? 0 : OFFSET_BYTES);
    this.#room = contentRoom(contentRoom(MAX_REQUEST_BYTES - outside) - this.#schemaBytes);
    this.#rowRoom = contentRoom(this.#room);
    this.#fields = new Wire(rows * USUAL_METADATA_BYTES * (layout.typed ? 2 : 1));
  }

  get overfull(): boolean {
    return this.#bytes > this.#room;
  }

  add(index: number, message: Message): void {
    const start = this.#fields.length;
    const row = this.#plan(message);
    if ('reason' in row) {
      this.#refusals.push({ index, ...row });
      this.#fields.length = start;
    } else {
      this.#bytes += fieldBytes(row.bytes);
      this.#rows.push(row);
    }
  }

  finish(): Encoded {
    if (this.#refusals.length > 0) return { kind: 'refused', refusals: this.#refusals };
    if (this.overfull) return { kind: 'split' };
    return {
      kind: 'rows',
      request: (first, offset) => this.#request(first, offset),
      trimmed: this.#trimmed,
      unexplained: this.#failed.size > 0 && !this.#layout.typed?.errors,
      failed: this.#layout.typed && this.#failed,
      gaps: this.#gaps,
      canRetryUntyped: (index) => this.#rows[index]?.canRetryUntyped ?? false,
    };
  }

  #plan(message: Message): Row | Refused {
    const layout = this.#layout;
    const wire = this.#fields;
    const room = this.#rowRoom;
    const target = payloadColumn(layout, message);
    if (!target && layout.payload) {
      const detail = 'The body is not valid UTF-8, and the table has no BYTES column named source_payload_bytes.';
      return { reason: 'binary_body', detail };
    }
    let row = planRow(wire, layout, target, message);
    if (row.bytes > room && (message.headers || message.contentEncoding)) {
      row = planRow(wire, layout, target, { ...message, headers: undefined, contentEncoding: undefined });
      this.#trimmed++;
    }
    if (row.bytes > room) {
      return { reason: 'too_large', detail: `The row is ${row.bytes} bytes, and this table takes at most ${room}.` };
    }
    if (!layout.typed) return row;

    // Last in line for room, since they can be had again from the body.
    const typed = writeTyped(wire, layout.typed, message, room - row.bytes, this.#refusedBefore?.get(message));
    if ('reason' in typed) return typed;
    if (typed.failed) this.#failed.set(message, typed.failed);
    if (typed.gaps) this.#gaps.set(message, typed.gaps);
    row.canRetryUntyped = typed.canRetryUntyped;
    row.bytes += wire.length - row.end;
    row.end = wire.length;
    return row;
  }

  // AppendRowsRequest { 1 write_stream, 2 offset { 1 value }, 4 proto_rows { 1 writer_schema { 1 proto_descriptor }, 2 rows { 1 row } } }
  #request(first: boolean, offset?: number): Buffer {
    const { descriptor, defaults } = this.#layout;
    const protoRows = fieldBytes(this.#bytes) + (first ? this.#schemaBytes : 0);
    const size = fieldBytes(Buffer.byteLength(this.#stream)) + fieldBytes(protoRows) + defaults.length;
    const wire = new Wire(borrow(size + OFFSET_BYTES + WIRE_SLACK));
    // BigQuery needs it only in the first request, but emulators want it in all.
    wire.text(1, this.#stream);
    if (offset !== undefined) wire.bytes(2, new Wire(OFFSET_BYTES + WIRE_SLACK).integer(1, offset).finish());
    wire.open(4, protoRows);
    if (first) wire.open(1, fieldBytes(descriptor.length)).bytes(1, descriptor);
    wire.open(2, this.#bytes);
    for (const row of this.#rows) {
      wire.open(1, row.bytes);
      if (row.field > 0) wire.bytes(row.field, row.message.body);
      wire.raw(this.#fields.buffer, row.start, row.end);
    }
    return wire.raw(defaults).finish();
  }
}
