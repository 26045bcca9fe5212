// How a pipeline's bodies are decoded and transformed. Loading a config never opens the files that these keys name,
// since the autoscaler does not have them.
import { resolve } from 'node:path';
import * as z from 'zod';
import { FRAMINGS } from '../decode/framing.ts';
import { type Fault, isMap, type Path } from './faults.ts';

export const transform = z
  .string()
  .regex(/\.([mc]?[jt]s|[jt]sx)$/, 'must be the path of a .ts, .mts, .cts, .tsx, .js, .mjs, .cjs or .jsx file')
  .describe(
    "A TypeScript or JavaScript file whose function changes, drops, splits or routes each message. The path starts at the config's folder.",
  );

export const decode = z
  .strictObject({
    format: z
      .enum(['json', 'msgpack', 'protobuf'], 'must be json, msgpack or protobuf')
      .default('json')
      .describe('`json`, `msgpack` or `protobuf`.'),
    schema: z
      .string()
      .min(1, 'must not be empty')
      .optional()
      .describe("For `protobuf`: the `.proto` file, or a descriptor set. The path starts at the config's folder."),
    message: z
      .string()
      .min(1, 'must not be empty')
      .optional()
      .describe("For `protobuf`: the message type's full name, such as `shop.Order`."),
    framing: z
      .enum(FRAMINGS, `must be ${FRAMINGS.join(' or ')}`)
      .optional()
      .describe("What comes before each message: `confluent` for a schema registry's header, or `length_prefix`."),
  })
  .describe('The format of the bodies, for typed columns and the transform.');

/** Once loaded, `schema` is an absolute path. It and `message` are set exactly when the format is `protobuf`. */
type DecodeConfig = z.output<typeof decode>;

const PROTOBUF_KEYS = {
  schema: 'the path of the .proto file or descriptor set',
  message: "the type's full name, such as shop.Order",
};

export function* decodeFaults(section: unknown, path: Path): Generator<Fault> {
  if (!isMap(section)) return;
  const format = decode.shape.format.safeParse(section.format).data;
  for (const [key, meaning] of Object.entries(PROTOBUF_KEYS)) {
    if (format === 'protobuf' && section[key] === undefined) {
      yield { path: [...path, key], message: `is required for protobuf; add ${meaning}` };
    } else if (format && format !== 'protobuf' && section[key] !== undefined) {
      yield { path: [...path, key], message: 'is only for protobuf; remove it, or set format: protobuf' };
    }
  }
}

/** Makes a checked pipeline's paths absolute, so that they hold in any working directory. */
export function resolvePaths(
  pipeline: { transform?: string | undefined; decode?: DecodeConfig | undefined },
  baseFolder: string,
): void {
  if (pipeline.transform) pipeline.transform = resolve(baseFolder, pipeline.transform);
  if (pipeline.decode?.schema) pipeline.decode.schema = resolve(baseFolder, pipeline.decode.schema);
}
