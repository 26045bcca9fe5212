// The types of google.protobuf that have a form of their own in JSON. One that is out of its range keeps its fields.

import { fractionOf, fromTimestamp } from '../scalars.ts';
import type { Fields, Value } from '../value.ts';

type Rewrite = (fields: Fields) => Value;

const soleField: Rewrite = (fields) => Object.values(fields)[0] ?? null;
const WRAPPERS = ['Double', 'Float', 'Int32', 'Int64', 'UInt32', 'UInt64', 'Bool', 'String', 'Bytes', 'List', ''];

const REWRITES: Record<string, Rewrite> = {
  ...Object.fromEntries(WRAPPERS.map((name) => [`${name}Value`, soleField])),
  Struct: soleField,
  Timestamp: (fields) =>
    typeof fields.seconds === 'number' ? fromTimestamp(fields.seconds, Number(fields.nanos)) : fields,
  Duration(fields) {
    const { seconds } = fields;
    const nanos = Number(fields.nanos);
    if (typeof seconds !== 'number' || seconds * nanos < 0 || Math.abs(nanos) >= 1e9) return fields;
    return `${seconds < 0 || nanos < 0 ? '-' : ''}${Math.abs(seconds)}${fractionOf(Math.abs(nanos))}s`;
  },
  FieldMask: ({ paths }) => String(paths).replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase()),
};

export const WELL_KNOWN = new Map(Object.entries(REWRITES).map(([name, each]) => [`google.protobuf.${name}`, each]));
