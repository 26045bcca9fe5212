// What headers take in memory. Their encoded size says little of it: an empty table is 5 bytes in AMQP, and 2 in JSON.

/** An empty object and its place in its parent. Numbers take less, and a Buffer takes more. */
const VALUE_BYTES = 64;
/** Strings, numbers and the like. So many are part of a message's fixed cost. */
const USUAL_SCALARS = 32;

/** `copies` of them are held, which share their strings. It does not recurse, since there may be thousands of levels. */
export function headerBytes(headers: object | undefined, copies = 1): number {
  let [text, objects, scalars] = [0, 0, 0];
  const todo: object[] = headers ? [headers] : [];
  const count = (value: unknown) => {
    if (typeof value === 'string') text += Buffer.byteLength(value);
    if (typeof value !== 'object' || value === null) scalars++;
    else if (Buffer.isBuffer(value)) objects += VALUE_BYTES + value.length;
    else {
      objects += VALUE_BYTES;
      todo.push(value);
    }
  };
  for (let next = todo.pop(); next; next = todo.pop()) {
    if (Array.isArray(next)) next.forEach(count);
    else {
      for (const [key, value] of Object.entries(next)) {
        text += key.length;
        count(value);
      }
    }
  }
  return text + copies * (objects + VALUE_BYTES * Math.max(0, scalars - USUAL_SCALARS));
}
