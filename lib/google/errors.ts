// Puts a sink's failure into words that are safe to log: Google's own, unless they could quote a message or a key.
import * as grpc from '@grpc/grpc-js';
import type { Retry, Suspicion } from '../sinks/sink.ts';
import { SetUpError } from './client.ts';
import { STORAGE_ERROR, type Status, statusOf } from './status.ts';

const { status } = grpc;

export interface Destination {
  service: 'Pub/Sub' | 'BigQuery' | 'Google Cloud';
  /** The topic or table, as the config names it. */
  resource: string;
  /** The host name by which a project enables the API. */
  api: string;
  fixes: Partial<Record<keyof typeof status, string>>;
  /** What an INVALID_ARGUMENT that may be about a message means from this service. */
  invalid?: Omit<Suspicion, 'detail'>;
}

/** What the failed request held, and so what its answer could quote. */
type Sent = 'messages' | 'names';

const MAX_DETAILS = 500;
const WITHHELD = 'left out, as they may quote a message.';

const CREDENTIALS_FIX =
  'Attach a service account, set GOOGLE_APPLICATION_CREDENTIALS, or run "gcloud auth application-default login".';
const KEY_FIX = "Check the table's encryption key, and that BigQuery's service account may use it.";

/** These come as PERMISSION_DENIED and the like, but no grant on the topic or table would help. */
const REASON_FIXES: Record<string, string> = {
  BILLING_DISABLED: 'Enable billing for the project.',
  CONSUMER_INVALID: 'Correct the name of the project.',
  USER_PROJECT_DENIED:
    "Correct the credentials' quota project, or grant roles/serviceusage.serviceUsageConsumer on it.",
  ACCESS_TOKEN_SCOPE_INSUFFICIENT: 'Give the credentials the cloud-platform scope.',
  SECURITY_POLICY_VIOLATED: 'Allow the call in the VPC Service Controls perimeter.',
  KMS_PERMISSION_DENIED: KEY_FIX,
  CMEK_ENCRYPTION_ERROR: KEY_FIX,
};

// grpc-js reports a token that could not be fetched under whichever code it likes.
const NO_TOKEN = /^Getting metadata from plugin failed/;
/** The rest of such a text comes from a key file or a token server, so only OAuth's or Node's code is repeated. */
const TOKEN_FAULT =
  /\b(invalid_(grant|client|scope|request|rapt)|(unauthorized|disabled|deleted)_client|access_denied|ENOTFOUND|ENOENT|EAI_AGAIN|ECONN(REFUSED|RESET)|ETIMEDOUT)\b/;
const API_DISABLED = /has not been used in project|it is disabled/;

const REFUSALS = new Set([
  status.INVALID_ARGUMENT,
  status.NOT_FOUND,
  status.PERMISSION_DENIED,
  status.RESOURCE_EXHAUSTED,
  status.FAILED_PRECONDITION,
]);

/** Codes about the caller, the resource or the network. The others can come from a parser that quotes what it read. */
const NOT_ABOUT_DATA = new Set([
  status.CANCELLED,
  status.DEADLINE_EXCEEDED,
  status.NOT_FOUND,
  status.PERMISSION_DENIED,
  status.RESOURCE_EXHAUSTED,
  status.FAILED_PRECONDITION,
  status.ABORTED,
  status.UNIMPLEMENTED,
  status.UNAVAILABLE,
  status.UNAUTHENTICATED,
]);
/** A StorageError is about a table, a stream or a key. The other is Google's front end, which reads no message. */
const DOMAINS_NOT_ABOUT_DATA = new Set<unknown>([STORAGE_ERROR, 'googleapis.com']);
/** Texts that hold only the names of resources, columns and types. */
const TEXTS_NOT_ABOUT_DATA = [
  /^Input schema has more fields than BigQuery schema/,
  /^The proto field mismatched with BigQuery field/,
  /^Invalid proto schema/,
  /^Invalid (resource (name given|field value)|\[\w+\] name)/,
  /^Internal error encountered\.$/,
  /^Received RST_STREAM with code/,
];

/** One line of bounded length. */
export function excerpt(text: string): string {
  const line = text.replace(/[\s\p{Cc}]+/gu, ' ').trim();
  return line.length > MAX_DETAILS ? `${line.slice(0, MAX_DETAILS).toWellFormed()}…` : line;
}

function mayBeAboutData({ code, details, domain }: Status, sent: Sent): boolean {
  if (sent === 'names' || NOT_ABOUT_DATA.has(code) || DOMAINS_NOT_ABOUT_DATA.has(domain)) return false;
  return !TEXTS_NOT_ABOUT_DATA.some((form) => form.test(details));
}

function safeDetails(answer: Status, sent: Sent): string | undefined {
  const { details } = answer;
  if (!details) return undefined;
  if (NO_TOKEN.test(details)) return TOKEN_FAULT.exec(details)?.[0];
  return mayBeAboutData(answer, sent) ? WITHHELD : excerpt(details);
}

/** Set if one of the messages may have caused the failure. */
function suspicionOf(answer: Status, { invalid }: Destination, sent: Sent): Suspicion | undefined {
  const { code, details: detail } = answer;
  if (sent === 'names' || NO_TOKEN.test(detail)) return undefined;
  if (code === status.DEADLINE_EXCEEDED)
    return { odds: 'unlikely', reason: 'timeout', detail: 'Writing it always timed out.' };
  if (code === status.INVALID_ARGUMENT)
    return invalid && mayBeAboutData(answer, sent) ? { ...invalid, detail } : undefined;
  return NOT_ABOUT_DATA.has(code)
    ? undefined
    : { odds: 'unlikely', reason: 'sink_error', detail: `${status[code]}: ${detail}` };
}

export function explain(error: unknown, destination: Destination, sent: Sent): Retry {
  if (!(error instanceof SetUpError)) return explainStatus(statusOf(error), destination, sent);
  // What follows the first clause can quote a key file.
  const [clause] = error.message.split(/[.:,]\s|["\n]/);
  return { kind: 'retry', problem: `Cannot sign in to ${destination.service} (${clause})`, fix: CREDENTIALS_FIX };
}

export function explainStatus(answer: Status, destination: Destination, sent: Sent): Retry {
  const { service, resource, api, fixes } = destination;
  const suspicion = suspicionOf(answer, destination, sent);
  const { code, details, reason } = answer;
  const name = status[code] as keyof typeof status;
  const retry = (problem: string, fix?: string): Retry => ({
    kind: 'retry',
    problem: `${problem} (${reason ? `${name}, ${reason}` : name})`,
    fix,
    details: safeDetails(answer, sent),
    ...(suspicion && { suspicion }),
    ...(code === status.INVALID_ARGUMENT && sent === 'messages' && { invalid: true }),
  });
  if (code === status.UNAUTHENTICATED || NO_TOKEN.test(details)) {
    return retry(`Cannot sign in to ${service}`, CREDENTIALS_FIX);
  }
  if (code === status.DEADLINE_EXCEEDED) return retry(`${service} did not answer in time for ${resource}`);
  if (!REFUSALS.has(code)) return retry(`${service} failed to write to ${resource}`, fixes[name]);
  const disabled = reason
    ? reason === 'SERVICE_DISABLED'
    : code === status.PERMISSION_DENIED && API_DISABLED.test(details);
  const fix = disabled ? `Enable ${api} in the project.` : (REASON_FIXES[reason ?? ''] ?? fixes[name]);
  return retry(`${service} refuses ${resource}`, fix);
}
