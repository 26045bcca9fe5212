// What reading needs to know of each message type. It is worked out once, since the library's reflection is slow.
import protobuf from 'protobufjs';
import { CodedNumber, type Value } from '../value.ts';
import { defaultOf } from './defaults.ts';
import { allMessages, nameOf } from './names.ts';

export const [LENGTH_DELIMITED, START_GROUP, END_GROUP] = [2, 3, 4];
const WIRE_TYPES: Record<string, number | undefined> = protobuf.types.basic;

export interface FieldPlan {
  field: protobuf.Field;
  /** Its name in the value. */
  key: string;
  /** Of one element, or of a map's value. */
  wireType: number;
  message: MessagePlan | undefined;
  names: Map<number, Value> | undefined;
  required: boolean;
  /** What it is read as when it is not sent. A field that can tell unset from zero has none, unless it declares one. */
  unsent: unknown;
}

export interface MessagePlan {
  type: protobuf.Type;
  name: string;
  fields: FieldPlan[];
  byNumber: Map<number, FieldPlan>;
  /** How many values it has when it is empty. */
  filled: number;
}

/** By their full names. */
export function planMessages(root: protobuf.Root): Map<string, MessagePlan> {
  const plans = new Map<string, MessagePlan>();
  for (const type of allMessages(root)) {
    plans.set(nameOf(type), { type, name: nameOf(type), fields: [], byNumber: new Map(), filled: 0 });
  }
  const enums = new Map<protobuf.Enum, Map<number, Value>>();
  for (const plan of plans.values()) {
    for (const field of plan.type.fieldsArray) {
      const { resolvedType } = field;
      const message = resolvedType instanceof protobuf.Type ? plans.get(nameOf(resolvedType)) : undefined;
      const names =
        resolvedType instanceof protobuf.Enum ? (enums.get(resolvedType) ?? planEnum(resolvedType)) : undefined;
      if (names) enums.set(resolvedType as protobuf.Enum, names);
      const { required } = field;
      // The library would look for it in each part of a message that comes in parts.
      if (required) setFeatures(field, { field_presence: 'EXPLICIT' });
      const unsent = required ? undefined : unsentOf(field);
      const planned = {
        field,
        key: keyOf(field, plan.type),
        wireType: wireTypeOf(field),
        message,
        names,
        required,
        unsent,
      };
      plan.fields.push(planned);
      plan.byNumber.set(field.id, planned);
      if (planned.unsent !== undefined) plan.filled++;
    }
  }
  return plans;
}

function planEnum(type: protobuf.Enum): Map<number, Value> {
  // The library would drop a number that a proto2 enum has no name for. The field would then seem unset, or get its default.
  setFeatures(type, { enum_type: 'OPEN' });
  if (nameOf(type) === 'google.protobuf.NullValue') return new Map([[0, null]]);
  return new Map(Object.entries(type.valuesById).map(([id, name]) => [Number(id), new CodedNumber(name, Number(id))]));
}

/** An extension goes by its own name if no other field has it, and otherwise by its full one, as in Protobuf's JSON. */
function keyOf(field: protobuf.Field, { fieldsArray }: protobuf.Type): string {
  const own = field.declaringField;
  if (!own) return field.name;
  const isShared = fieldsArray.some((other) => other !== field && (other.declaringField ?? other).name === own.name);
  return isShared ? `[${nameOf(own)}]` : own.name;
}

function unsentOf(field: protobuf.Field): unknown {
  const isDeclared = field.options?.default !== undefined && !field.partOf;
  const isSingle = !field.repeated && !field.map;
  const tellsUnset = field.hasPresence || (isSingle && field.resolvedType instanceof protobuf.Type);
  return tellsUnset && !isDeclared ? undefined : defaultOf(field);
}

function wireTypeOf({ resolvedType, delimited, map, type }: protobuf.Field): number {
  if (resolvedType instanceof protobuf.Type) return delimited && !map ? START_GROUP : LENGTH_DELIMITED;
  return WIRE_TYPES[type] ?? 0;
}

/** The library reads these when it first decodes a message. They have no public way in once a schema is loaded. */
function setFeatures(object: protobuf.ReflectionObject, features: object): void {
  Object.assign((object as unknown as { _features: object })._features, features);
}
