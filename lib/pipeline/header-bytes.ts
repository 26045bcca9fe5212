// What headers take in memory. Their encoded size says little of it: an empty table is 5 bytes in AMQP, and 2 in JSON.

/** An empty object and its place in its parent. Numbers take less, and a Buffer takes more. */
const VALUE_BYTES = 64;

/** Without recursion, since headers may have tens of thousands of levels. */
export function headerBytes(headers: object | undefined): number {
  let bytes = 0;
  const todo: unknown[] = [headers];
  while (todo.length > 0) {
    const value = todo.pop();
    if (typeof value === 'string' || Buffer.isBuffer(value)) bytes += Buffer.byteLength(value);
    else if (Array.isArray(value)) {
      bytes += VALUE_BYTES * value.length;
      for (const member of value) todo.push(member);
    } else if (typeof value === 'object' && value !== null) {
      for (const [key, member] of Object.entries(value)) {
        bytes += VALUE_BYTES + key.length;
        todo.push(member);
      }
    }
  }
  return bytes;
}
