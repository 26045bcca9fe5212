// How Debezium and Kafka Connect write decimals and log positions as JSON.
// https://debezium.io/documentation/reference/stable/connectors/postgresql.html#postgresql-decimal-types
import { CodedNumber } from '../../../decode/value.ts';
import { fromBase64 } from './base64.ts';
import { ConversionError, isFields, type Value } from './value.ts';

const DECIMAL_TYPE = 'org.apache.kafka.connect.data.Decimal';
/** Far more digits than any column holds. */
const MAX_BASE64_LENGTH = 400;
const SCALE = /^-?\d{1,10}$/;

export const AS_TEXT = 'set decimal.handling.mode=string';

/** The bytes are a signed big-endian integer: the digits, without their point. */
function decimalText(base64: string, scale: number): string | undefined {
  const bytes = base64.length <= MAX_BASE64_LENGTH && Number.isSafeInteger(scale) && fromBase64(base64);
  if (!bytes || bytes.length === 0) return undefined;
  return `${BigInt.asIntN(8 * bytes.length, BigInt(`0x${bytes.toString('hex')}`))}e${-scale}`;
}

/** A VariableScaleDecimal: `{"scale": 2, "value": "B88="}` is 19.99. */
export function scaledDecimal(value: Value): string | ConversionError | undefined {
  if (!isFields(value) || Object.keys(value).length !== 2) return undefined;
  const { scale, value: base64 } = value;
  if (typeof scale !== 'number' || typeof base64 !== 'string') return undefined;
  // Other producers write 19.99 as {"scale": 2, "value": "1999"}, which is base64 too.
  if (!/^-?\d+$/.test(base64)) return decimalText(base64, scale);
  return new ConversionError(`has a value that may be digits or base64; in Debezium, ${AS_TEXT}`);
}

/** In `{ schema, payload }` a decimal is bare base64, and the schema has its scale. The body itself is not changed. */
export function withStatedScales(body: Value): Value {
  if (!isFields(body) || body.payload === undefined || !isFields(body.schema)) return body;
  return { ...body, payload: readScales(body.payload, body.schema) };
}

function readScales(value: Value, schema: Value | undefined): Value {
  if (!isFields(schema)) return value;
  const { name, parameters, items, fields } = schema;
  if (typeof value === 'string' && name === DECIMAL_TYPE && isFields(parameters)) {
    const { scale } = parameters;
    const number = typeof scale === 'string' && SCALE.test(scale) ? decimalText(value, Number(scale)) : undefined;
    return number === undefined ? value : new CodedNumber(value, number);
  }
  if (Array.isArray(value)) return value.map((each) => readScales(each, items));
  if (!isFields(value) || !Array.isArray(fields)) return value;
  const schemas = schemasByField(fields);
  return Object.fromEntries(Object.entries(value).map(([key, each]) => [key, readScales(each, schemas.get(key))]));
}

/** Kept, or each element of a long array would go through a long list of fields. */
const indexes = new WeakMap<Value[], Map<Value | undefined, Value>>();

function schemasByField(fields: Value[]): Map<Value | undefined, Value> {
  const index = indexes.get(fields) ?? new Map(fields.filter(isFields).map((each) => [each.field, each]));
  indexes.set(fields, index);
  return index;
}

/** Each form of a log position, with the base of its parts and the bits that each part after the first takes. */
const POSITIONS: { form: RegExp; prefix: string; bits: bigint[] }[] = [
  // PostgreSQL's pg_lsn. Debezium's source.lsn is the same number.
  { form: /^([\da-f]{1,8})\/([\da-f]{1,8})$/i, prefix: '0x', bits: [32n] },
  // SQL Server's commit_lsn and change_lsn.
  { form: /^([\da-f]{8}):([\da-f]{8}):([\da-f]{4})$/i, prefix: '0x', bits: [32n, 16n] },
  // Debezium's source.sequence for PostgreSQL: the last commit, which is null until it has seen one, and the change.
  { form: /^\[(?:null|"(\d{1,18})"), ?"(\d{1,18})"\]$/, prefix: '', bits: [64n] },
  // Oracle's SCN, or any other count.
  { form: /^(\d{1,38})$/, prefix: '', bits: [] },
];

/** Debezium's source.snapshot. A change may have an earlier position than the snapshot's rows, and must still win. */
const PHASES = [/^(?:true|(?:first|last)(?:_in_data_collection)?)$/, /^(?:false|incremental)$/];

/** A position in a database's log as a number in the same order, below 2^127. */
export function logPosition(text: string): bigint | undefined {
  for (const { form, prefix, bits } of POSITIONS) {
    const parts = form.exec(text)?.slice(1);
    if (parts) return parts.reduce((sum, part = '0', at) => (sum << (bits[at - 1] ?? 0n)) + BigInt(prefix + part), 0n);
  }
  const phase = PHASES.findIndex((form) => form.test(text));
  return phase < 0 ? undefined : BigInt(phase);
}
