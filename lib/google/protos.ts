// The protos that Google's packages ship. Building a whole package's takes 80 ms, so only the types in use are built.
import { createRequire } from 'node:module';
import protobuf from 'protobufjs';
import { shared } from '../shared.ts';

type Package = 'bigquery-storage' | 'functions' | 'monitoring' | 'run' | 'scheduler';

interface Namespace {
  nested?: Record<string, Namespace>;
  fields?: object;
  values?: object;
  methods?: Record<string, { requestType: string; responseType: string }>;
}

export interface Method<Request, Response> {
  path: string;
  encode(request: Request): Buffer;
  decode(response: Buffer): Response;
}

/** As Google's generated clients decode. */
const AS_OBJECT = { longs: String, enums: String, defaults: true, oneofs: true };

const require = createRequire(import.meta.url);
const indexes = new Map<string, Map<string, Definition[]>>();

interface Definition {
  namespace: string;
  name: string;
  json: Namespace;
}

function* definitionsIn({ nested = {} }: Namespace, path: string[]): Generator<Definition> {
  for (const [name, json] of Object.entries(nested)) {
    if (json.fields || json.values || json.methods) yield { namespace: path.join('.'), name, json };
    else yield* definitionsIn(json, [...path, name]);
  }
}

/** By their names without the namespace. */
function definitionsOf(name: Package): Map<string, Definition[]> {
  return shared(indexes, [name], () => {
    const json: Namespace = require(`@google-cloud/${name}/build/protos/protos.json`);
    const index = new Map<string, Definition[]>();
    for (const each of definitionsIn(json, [])) index.set(each.name, [...(index.get(each.name) ?? []), each]);
    return index;
  });
}

/** A root with these types, and all that they refer to. */
export function typesOf(from: Package, ...types: string[]): protobuf.Root {
  const root = new protobuf.Root();
  const names = new Set(types.flatMap((type) => type.split('.')));
  for (const wanted of names) {
    for (const { namespace, name, json } of definitionsOf(from).get(wanted) ?? []) {
      root.define(namespace).addJSON({ [name]: json as protobuf.AnyNestedObject });
      for (const [, type = ''] of JSON.stringify(json).matchAll(/[tT]ype":"([\w.]+)"/g)) {
        for (const part of type.split('.')) names.add(part);
      }
    }
  }
  return root;
}

/** Its types are built on first use. */
export function methodOf<Request extends object, Response>(
  from: Package,
  service: string,
  name: string,
): () => Method<Request, Response> {
  function build(): Method<Request, Response> {
    const { namespace = '', json } = definitionsOf(from).get(service)?.[0] ?? {};
    const { requestType = '', responseType = '' } = json?.methods?.[name] ?? {};
    const scope = typesOf(from, requestType, responseType).define(namespace);
    const [request, response] = [scope.lookupType(requestType), scope.lookupType(responseType)];
    return {
      path: `/${namespace}.${service}/${name}`,
      encode: (value) => request.encode(request.fromObject(value)).finish() as Buffer,
      decode: (bytes) => response.toObject(response.decode(bytes), AS_OBJECT) as Response,
    };
  }
  let method: Method<Request, Response> | undefined;
  return () => (method ??= build());
}
