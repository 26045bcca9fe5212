// Reads a gRPC status, with the typed details in which Google says more than its code does.
import * as grpc from '@grpc/grpc-js';
import type protobuf from 'protobufjs';
import { codeOf } from '../errors.ts';
import { typesOf } from './protos.ts';

export interface Status {
  code: grpc.status;
  /** The server's text, or the client library's. It can quote the request. */
  details: string;
  /** A StorageError's code, such as SCHEMA_MISMATCH_EXTRA_FIELDS, or an ErrorInfo's reason. */
  reason?: string;
  /** Who gave the reason: an ErrorInfo's domain, or STORAGE_ERROR. */
  domain?: string;
}

/** A `google.rpc.Status`, as an answer to an append holds it. */
interface RpcStatus {
  code?: number | null;
  message?: string | null;
  details?: { type_url?: string | null; value?: Uint8Array | string | null }[] | null;
}

export const STORAGE_ERROR = 'google.cloud.bigquery.storage.v1.StorageError';
const ERROR_INFO = 'google.rpc.ErrorInfo';
/** The form that error_details.proto prescribes. */
const REASON = /^[A-Z][A-Z\d_]{1,62}$/;

let protos: protobuf.Root | undefined;

function decode(name: string, bytes: Uint8Array): Record<string, unknown> {
  protos ??= typesOf('bigquery-storage', STORAGE_ERROR, 'google.rpc.Status').addJSON({
    ErrorInfo: { fields: { reason: { id: 1, type: 'string' }, domain: { id: 2, type: 'string' } } },
  }) as protobuf.Root;
  const type = protos.lookupType(name === ERROR_INFO ? 'ErrorInfo' : name);
  try {
    return type.toObject(type.decode(bytes), { enums: String });
  } catch {
    // The code and the text are still worth reporting.
    return {};
  }
}

/** The status that a call failed with. Anything else that was thrown is UNKNOWN. */
export function statusOf(error: unknown): Status {
  if (codeOf(error) === 'timeout') return { code: grpc.status.DEADLINE_EXCEEDED, details: '' };
  const { code, details, metadata } = (error ?? {}) as Partial<grpc.ServiceError>;
  const [trailer] = metadata?.get?.('grpc-status-details-bin') ?? [];
  const typed: RpcStatus = Buffer.isBuffer(trailer) ? decode('google.rpc.Status', trailer) : {};
  return readStatus({ ...typed, code: code ?? null, message: details ?? null });
}

export function readStatus({ code, message, details }: RpcStatus): Status {
  const status = {
    code: typeof code === 'number' && code in grpc.status ? code : grpc.status.UNKNOWN,
    details: typeof message === 'string' ? message : '',
  };
  for (const { type_url: url, value } of details ?? []) {
    const name = url?.split('/').at(-1);
    if ((name !== STORAGE_ERROR && name !== ERROR_INFO) || !(value instanceof Uint8Array)) continue;
    const { code: storageCode, reason = storageCode, domain = name } = decode(name, value);
    if (typeof reason === 'string' && REASON.test(reason) && !reason.endsWith('_UNSPECIFIED')) {
      return { ...status, reason, domain: String(domain) };
    }
  }
  return status;
}
