// A gRPC channel to one of Google's APIs, signed in as its generated client would be. Workers and the autoscaler use no
// generated client: loading them takes over a second of CPU, and their methods copy each request twice.
import * as grpc from '@grpc/grpc-js';
import type { ClientOptions } from 'google-gax';
import type { GeneratedClient } from './client.ts';
import type { Method } from './protos.ts';

const SCOPE = 'https://www.googleapis.com/auth/cloud-platform';

export const asIs = (bytes: Buffer): Buffer => bytes;

/** Google finds a resource's region by this header. */
export function routeTo(field: string, resource: string): grpc.Metadata {
  const metadata = new grpc.Metadata();
  metadata.set('x-goog-request-params', `${field}=${encodeURIComponent(resource)}`);
  return metadata;
}

export class Channel implements GeneratedClient {
  readonly host: string;
  readonly #options: ClientOptions;
  #client: grpc.Client | undefined;

  /** `api` is the first part of Google's host name, such as `pubsub`. */
  constructor(api: string, options: ClientOptions) {
    this.host = options.apiEndpoint ?? `${api}.${process.env.GOOGLE_CLOUD_UNIVERSE_DOMAIN || 'googleapis.com'}`;
    this.#options = options;
  }

  async initialize(): Promise<void> {
    const { port = 443, sslCreds = await this.#signIn() } = this.#options;
    this.#client = new grpc.Client(`${this.host}:${port}`, sslCreds as grpc.ChannelCredentials, {
      'grpc.max_receive_message_length': -1,
      'grpc.max_send_message_length': -1,
      'grpc.enable_channelz': 0,
      ...Object.fromEntries(Object.entries(this.#options).filter(([key]) => key.startsWith('grpc'))),
    });
  }

  async #signIn(): Promise<grpc.ChannelCredentials> {
    const { GoogleAuth } = await import('google-auth-library');
    const auth = new GoogleAuth({ projectId: this.#options.projectId ?? '', scopes: [SCOPE] });
    // A service account's key then signs its own token, which spares a call.
    auth.useJWTAccessWithScope = true;
    const client = await auth.getClient();
    const getRequestHeaders = async (url?: string) => Object.fromEntries(await client.getRequestHeaders(url));
    return grpc.credentials.combineChannelCredentials(
      grpc.credentials.createSsl(),
      grpc.credentials.createFromGoogleCredential({ getRequestHeaders }),
    );
  }

  get #open(): grpc.Client {
    if (!this.#client) throw new Error('The channel has not been initialised');
    return this.#client;
  }

  /** One attempt. */
  call<Request, Response>(
    { path, encode, decode }: Method<Request, Response>,
    request: Request,
    route: grpc.Metadata,
    timeoutMs: number,
  ): Promise<Response> {
    // By the system's clock, which is the one that gRPC reads.
    const deadline = Date.now() + timeoutMs;
    return new Promise((resolve, reject) => {
      this.#open.makeUnaryRequest(path, encode, decode, request, route, { deadline }, (error, response) =>
        error ? reject(error) : resolve(response as Response),
      );
    });
  }

  /** Its requests are already encoded. */
  stream<Response>({ path, decode }: Method<never, Response>, route: grpc.Metadata) {
    return this.#open.makeBidiStreamRequest(path, asIs, decode, route);
  }

  async close(): Promise<void> {
    this.#client?.close();
  }
}
